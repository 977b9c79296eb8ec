// Package shell runs commands in named, live shells, and checkpoints their
// state so that it outlasts the shell and the sandbox's restarts.
//
// A shell is `bash -s`. Each command sends it an eval whose standard descriptors are redirected to FIFOs, and then a status line
// with a nonce, so a command's output has no markers. A FIFO is reused only if the command left no writer on it, and is otherwise
// drained until the last writer exits.
//
// The status line also dumps the shell's state, which the guest parses, and writes to disk asynchronously. Dumping hundreds of
// functions takes longer than most commands, so a conservative scan of the command decides whether to dump nothing, variables or
// everything. An exiting shell dumps its state from a trap, through a separate FIFO.
//
// A shell loads while the guest finishes its boot, and its login runs while the host saves the record. The image's files are
// copied to the persistent directories first if the environment names those directories, or if bash is not in /bin or /usr/bin.
package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/gostack"
	"github.com/berth/berth/internal/guest/capture"
	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/wire"
)

const (
	// DefaultName is the shell of a caller that names none.
	DefaultName = "default"
	maxName     = 64
	// saveInterval lets a burst of commands share one write to disk.
	saveInterval = 20 * time.Millisecond
	// saveDelay lets a command's result be sent before its checkpoint is encoded, on the guest's one thread.
	saveDelay = time.Millisecond
)

// Config is what shells need from the guest.
type Config struct {
	Procs   *proc.Table
	Gate    proc.Gate
	Limits  *proc.Limits
	Vars    *environ.Store
	Outputs capture.Store
	// Scratch holds pipes. Dir holds checkpoints, and outlives the guest.
	Scratch, Dir string
	// Env and Cwd are what a new shell starts with.
	Env []string
	Cwd string
	// Bashrc and InitFiles are as in wire.BootRequest.
	Bashrc    bool
	InitFiles []string
}

// Manager holds a sandbox's shells.
type Manager struct {
	Config
	dialect dialect
	fifos   fifos

	mu     sync.Mutex
	shells map[string]*shell
	// isClosed stops the writes of saveUntilCurrent.
	isClosed atomic.Bool
}

// shell is a name, its checkpoint, and the live process that has that state.
type shell struct {
	path string
	// startLock is held while the first state is made.
	startLock chan struct{}
	// saveMu is held while the checkpoint is written.
	saveMu sync.Mutex

	mu             sync.Mutex
	state          *state
	saved          *state
	isSaverRunning bool
	saveErr        error
	busy           bool
	live           *process // nil while busy, or if none has been started
	lastCode       int
	// startNotices describe how the first state was made, until a caller takes them.
	startNotices []string
	// leaseCount counts the commands in progress. idleCopies are copies that wait for the next of them.
	leaseCount int
	idleCopies []*lease
}

// NewManager starts no shell until one is needed.
func NewManager(config Config) *Manager {
	return &Manager{Config: config, fifos: fifos{dir: config.Scratch, gate: config.Gate}, shells: map[string]*shell{}}
}

// openShell returns a shell that has a state, and the notices of its start if no caller has had them. expectsCommand is as in ensureState.
func (m *Manager) openShell(ctx context.Context, name string, expectsCommand bool) (_ *shell, notices []string, _ error) {
	sh, err := m.findShell(name)
	if err == nil {
		err = m.ensureState(ctx, sh, expectsCommand)
	}
	if err != nil {
		return nil, nil, err
	}
	sh.mu.Lock()
	defer sh.mu.Unlock()
	notices = sh.startNotices
	sh.startNotices = nil
	return sh, notices, nil
}

// ensureState gives sh a state, from disk or from a login. With expectsCommand, the command's process loads during the login.
// The login continues past the deadline of ctx, or callers with a short timeout could never get a shell.
func (m *Manager) ensureState(ctx context.Context, sh *shell, expectsCommand bool) error {
	if sh.getState() != nil {
		return nil
	}
	select {
	case sh.startLock <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if sh.getState() != nil {
		<-sh.startLock
		return nil
	}
	loginCtx, cancelLogin := context.WithCancel(context.WithoutCancel(ctx))
	result := make(chan error, 1)
	go func() {
		defer cancelLogin()
		defer func() { <-sh.startLock }()
		s, notices, err := m.loadOrLogIn(loginCtx, sh.path, func() error {
			if expectsCommand {
				m.ensureFirstProcess(sh)
			}
			return nil
		})
		if err == nil {
			sh.setFirstState(s, notices)
		}
		result <- err
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		cancelLogin()
		return <-result
	}
	return ctx.Err()
}

// setFirstState publishes the result of loadOrLogIn, for the holder of sh.startLock.
func (sh *shell) setFirstState(s *state, notices []string) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.state = s
	sh.startNotices = notices
}

// ensureFirstProcess starts the process of a shell that has no state yet. After a failure, the command tries again and reports it.
func (m *Manager) ensureFirstProcess(sh *shell) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.live == nil && sh.leaseCount == 0 {
		sh.live, _ = m.spawnForRestore()
	}
}

// dropFirstProcess undoes ensureFirstProcess.
func (sh *shell) dropFirstProcess() {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.live != nil {
		sh.live.close()
		sh.live = nil
	}
}

// loadOrLogIn returns the state in the checkpoint at path, or else that of a login, and notices. beforeLogin is as in createLoginState.
func (m *Manager) loadOrLogIn(ctx context.Context, path string, beforeLogin func() error) (*state, []string, error) {
	env := m.Vars.Current()
	s, err := loadCheckpoint(path, env)
	if errors.Is(err, wire.Unsupported) {
		return nil, nil, err
	}
	if err == nil && s != nil {
		return s, s.describeDeferred(env), nil
	}
	var notices []string
	if err != nil {
		_ = os.Rename(path, path+".damaged")
		const format = "the shell's state is reset, because its checkpoint is unreadable (%v); the file is kept as %s.damaged"
		notices = []string{fmt.Sprintf(format, err, path)}
	}
	s, loginNotices, err := m.createLoginState(ctx, env, beforeLogin)
	return s, append(notices, loginNotices...), err
}

func (m *Manager) findShell(name string) (sh *shell, err error) {
	name = cmp.Or(name, DefaultName)
	if len(name) > maxName || !shellword.IsName("_"+strings.ReplaceAll(strings.ReplaceAll(name, "-", ""), ".", "")) {
		return nil, wire.Errorf(wire.Invalid, "shell name %.80q must be at most %d letters, digits, dots, dashes and underscores", name, maxName)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.dialect == nil {
		if m.dialect, err = findDialect(m.getenv("PATH")); err != nil {
			return nil, err
		}
	}
	if m.shells[name] == nil {
		m.shells[name] = &shell{path: m.getCheckpointPath(name), startLock: make(chan struct{}, 1)}
	}
	return m.shells[name], nil
}

func (m *Manager) getCheckpointPath(name string) string { return filepath.Join(m.Dir, name+".json") }

func (sh *shell) getState() *state {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	return sh.state
}

// WorkingDir is a shell's working directory. It starts no process.
func (m *Manager) WorkingDir(name string) (string, error) {
	sh, err := m.findShell(name)
	if err != nil {
		return m.Cwd, err
	}
	s := sh.getState()
	if s == nil {
		if s, err = loadCheckpoint(sh.path, m.Vars.Current()); errors.Is(err, wire.Unsupported) {
			return m.Cwd, err
		}
	}
	if s == nil {
		return m.Cwd, nil
	}
	return s.Cwd, nil
}

// saveUntilCurrent writes the checkpoint off the caller's path until it is current.
func (m *Manager) saveUntilCurrent(sh *shell) {
	gostack.Grow() // growing it during the encoding would make up to 1 MiB more of the binary resident
	for {
		// A failed write is retried until the disk has free space again.
		backoff.Policy{Initial: time.Second}.WaitUntil(context.Background(), func() bool {
			return m.Gate.Do(context.Background(), func() error { return m.saveCheckpoint(sh, true) }) == nil
		})
		time.Sleep(saveInterval)
		sh.mu.Lock()
		sh.isSaverRunning = sh.state != sh.saved && !m.isClosed.Load()
		again := sh.isSaverRunning
		sh.mu.Unlock()
		if !again {
			return
		}
	}
}

func (m *Manager) saveCheckpoint(sh *shell, isBackground bool) error {
	sh.saveMu.Lock()
	defer sh.saveMu.Unlock()
	if isBackground && m.isClosed.Load() {
		return nil
	}
	sh.mu.Lock()
	s := sh.state
	saved := sh.saved
	sh.mu.Unlock()
	var err error
	if s != nil && (saved == nil || !s.equal(saved)) {
		err = saveCheckpoint(sh.path, s, m.Vars.Current())
	}
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.saveErr = err
	if err == nil {
		sh.saved = s
	}
	return err
}

// Close is a last SaveCheckpoints. No checkpoint is written in the background afterwards, so the caller may delete the state directory.
func (m *Manager) Close() error {
	m.isClosed.Store(true)
	return m.SaveCheckpoints()
}

// SaveCheckpoints writes every checkpoint that is not yet on disk.
func (m *Manager) SaveCheckpoints() (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, sh := range m.shells {
		err = cmp.Or(err, m.saveCheckpoint(sh, false))
	}
	return err
}
