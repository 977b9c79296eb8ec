package shell

import (
	"context"
	"os"
	"sync"
)

// Preload starts the default shell in the background if that has a checkpoint. It must return before any Exec.
func (m *Manager) Preload() {
	if _, err := os.Stat(m.getCheckpointPath(DefaultName)); err != nil {
		return
	}
	sh, err := m.findShell(DefaultName)
	if err != nil {
		return
	}
	sh.startLock <- struct{}{}
	m.ensureFirstProcess(sh)
	go func() {
		defer func() { <-sh.startLock }()
		s, err := loadCheckpoint(sh.path, m.Vars.Current())
		if err != nil || s == nil || !canRestoreEarly(s) {
			return
		}
		s = m.restoreFirstProcess(context.Background(), sh, s)
		sh.mu.Lock()
		defer sh.mu.Unlock()
		sh.state = s
		sh.saved = s
	}()
}

// canRestoreEarly is false if the first command may have something to report about s.
func canRestoreEarly(s *state) bool { return s.deferred.isEmpty() && isDir(s.Cwd) }

// restoreFirstProcess gives s to the process of a shell that has no state yet, for the holder of sh.startLock, and returns the result.
func (m *Manager) restoreFirstProcess(ctx context.Context, sh *shell, s *state) *state {
	sh.mu.Lock()
	l := &lease{state: s, live: sh.live}
	sh.mu.Unlock()
	_ = m.ensureProcess(ctx, l) // the first command tries again, and reports it
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.live = l.live
	return l.state
}

// Start gives the named shell its state and process in the background. The next command gets its notices, and reports a failure.
// A login reads no file until waitForFiles has returned, and does not run if that fails. It must return before any Exec.
func (m *Manager) Start(ctx context.Context, name string, waitForFiles func() error) {
	sh, err := m.findShell(name)
	if err != nil {
		return
	}
	sh.startLock <- struct{}{}
	isSpawned := make(chan struct{})
	reportSpawn := sync.OnceFunc(func() { close(isSpawned) })
	spawn := sync.OnceFunc(func() { m.ensureFirstProcess(sh) })
	go func() {
		defer func() { <-sh.startLock }()
		s, notices, err := m.loadOrLogIn(ctx, sh.path, func() error {
			reportSpawn()
			err := waitForFiles()
			go spawn() // once the login has its script
			return err
		})
		spawn()
		reportSpawn()
		if err != nil {
			sh.dropFirstProcess()
			return
		}
		if canRestoreEarly(s) {
			s = m.restoreFirstProcess(ctx, sh, s)
		}
		sh.setFirstState(s, notices)
	}()
	<-isSpawned
}

// Abort ends the processes of Start and Preload, for a Manager that will get no Exec.
func (m *Manager) Abort() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, sh := range m.shells {
		sh.startLock <- struct{}{}
		sh.dropFirstProcess()
		<-sh.startLock
	}
}
