// Package proc starts, reaps and kills the guest's processes.
package proc

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Table is the only waiter for children in a process, orphans included. So a
// guest has one, and never uses os/exec.
type Table struct {
	mu       sync.Mutex
	children map[int]*Child
	scopes   int // how many are open
	lastTag  uint64
}

// Child is a process that the guest started. It leads a session of its own.
type Child struct {
	Pid    int
	table  *Table
	done   chan struct{}
	status unix.WaitStatus
	// stopped means that TerminateAll found it running.
	stopped bool
	// initialTag is from Spec.IsTaggedAtStart, until a Scope takes it. The table guards it.
	initialTag uint64
	// hold is from Scope.SetExitHold, while that scope is open. The table guards it.
	hold ExitHold
}

// Spec describes a process to start.
type Spec struct {
	Path string
	// Args begins with the program's name.
	Args []string
	Env  []string
	Dir  string
	// Files become descriptors 0, 1, 2 and so on.
	Files []*os.File
	// Terminal makes descriptor 0 the controlling terminal.
	Terminal bool
	// Credential, if set, is the process's user and groups.
	Credential *syscall.Credential
	// IsTaggedAtStart is for a program that may fork at once. It starts with the tag of its first Scope.
	IsTaggedAtStart bool
	// WaitsForInput is for a shell, whose caller calls ReserveThreads later, and before it sends a user's command.
	WaitsForInput bool
}

// NewTable starts reaping, and has orphans handed to this process.
func NewTable() *Table {
	// Guests that share a PID namespace must not share tags.
	t := &Table{children: map[int]*Child{}, lastTag: firstTag + rand.Uint64N(firstTag/2)}
	becomeSubreaper()
	exited := make(chan os.Signal, 1)
	signal.Notify(exited, unix.SIGCHLD)
	go func() {
		for range exited {
			t.reapChildren()
		}
	}()
	return t
}

func (t *Table) reapChildren() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if pid <= 0 {
			return
		}
		if c := t.children[pid]; c != nil {
			delete(t.children, pid)
			c.status = status
			close(c.done)
		}
	}
}

// Start starts a process.
func (t *Table) Start(spec Spec) (*Child, error) {
	if !spec.WaitsForInput {
		ReserveThreads()
	}
	system := &syscall.SysProcAttr{Setsid: true, Setctty: spec.Terminal, Credential: spec.Credential}
	attr := &syscall.ProcAttr{Dir: spec.Dir, Env: spec.Env, Sys: system}
	for _, f := range spec.Files {
		attr.Files = append(attr.Files, f.Fd())
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	var initialTag uint64
	if spec.IsTaggedAtStart {
		t.lastTag++
		initialTag = t.lastTag
		defer setOwnTag(initialTag)() // t.mu keeps any other child from inheriting it
	}
	pid, err := syscall.ForkExec(spec.Path, spec.Args, attr)
	if errors.Is(err, unix.EAGAIN) {
		return nil, fmt.Errorf("cannot start %s: the sandbox is at its limit of processes (container_pids); `berth stop` ends them all", spec.Path)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", spec.Path, err)
	}
	raiseOOMScore(pid)
	c := &Child{Pid: pid, table: t, initialTag: initialTag, done: make(chan struct{})}
	t.children[pid] = c
	return c, nil
}

// Done is closed when the process has exited.
func (c *Child) Done() <-chan struct{} { return c.done }

// HasEnded reports whether the process has exited.
func (c *Child) HasEnded() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// ExitCode waits for the process, and gives its code as a shell would.
func (c *Child) ExitCode() int {
	<-c.done
	if c.status.Signaled() {
		return 128 + int(c.status.Signal())
	}
	return c.status.ExitStatus()
}

// GetExitSignal waits for the process, and returns the name of the signal that ended it, or "".
func (c *Child) GetExitSignal() string {
	<-c.done
	if !c.status.Signaled() {
		return ""
	}
	return unix.SignalName(c.status.Signal())
}

// WasStopped waits for the process, and reports whether TerminateAll ended it.
func (c *Child) WasStopped() bool {
	<-c.done
	return c.stopped
}

// IsStopping reports whether TerminateAll has begun on the process, which may still run.
func (c *Child) IsStopping() bool {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	return c.stopped
}

// Signal signals the process, and never another that was given its PID.
func (c *Child) Signal(sig unix.Signal) {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	if !c.HasEnded() {
		_ = unix.Kill(c.Pid, sig)
	}
}
