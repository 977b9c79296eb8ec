package proc

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/backoff"
)

// A bash with an EXIT trap handles SIGTERM. If a child has died or stopped by then, it reports that job on the command's stderr.
// If SIGCHLD follows SIGTERM, it runs the trap inside that handler, and so repeats a write that the signals interrupted.
// So such a shell gets SIGTERM while its children are unaffected, and its trap waits until they have had theirs.

// ExitHold sets whether a shell's EXIT trap stops the shell, which keeps its pipes open for the other processes.
type ExitHold func(isHeld bool)

// SetExitHold marks the scope's root as a shell that may handle SIGTERM, until the scope is closed.
func (s *Scope) SetExitHold(hold ExitHold) {
	t := s.root.table
	t.mu.Lock()
	defer t.mu.Unlock()
	s.root.hold = hold
}

type heldShell struct {
	child *Child
	hold  ExitHold
}

// appendIfHeld adds the child to shells if it has an ExitHold. It needs the table's lock.
func (c *Child) appendIfHeld(shells []heldShell) []heldShell {
	if c.hold == nil {
		return shells
	}
	return append(shells, heldShell{child: c, hold: c.hold})
}

// signaledShells are the shells that have had SIGTERM.
type signaledShells struct {
	pids []int
	// earlierMembers existed before that signal.
	earlierMembers ProcessSet
}

// signalShellsFirst sends SIGTERM to those of shells that handle it, and waits up to timeout until each has stopped, blocked or exited.
// It adds the processes that they had started by then to members.
func signalShellsFirst(shells []heldShell, members ProcessSet, find memberFinder, timeout time.Duration) signaledShells {
	shells = slices.DeleteFunc(shells, func(shell heldShell) bool { return !handlesSIGTERM(shell.child.Pid) })
	if len(shells) == 0 {
		return signaledShells{}
	}
	for _, shell := range shells {
		shell.child.Signal(unix.SIGSTOP)
	}
	maps.Copy(members, find(members))
	signaled := signaledShells{earlierMembers: maps.Clone(members)}
	for _, shell := range shells {
		shell.hold(true)
		shell.child.Signal(unix.SIGTERM)
		shell.child.Signal(unix.SIGCONT)
		signaled.pids = append(signaled.pids, shell.child.Pid)
	}
	policy := backoff.Policy{Initial: 100 * time.Microsecond, Max: 10 * time.Millisecond, Timeout: max(timeout, time.Millisecond)}
	policy.WaitUntil(context.Background(), func() bool { return !slices.ContainsFunc(signaled.pids, isRunnable) })
	for _, shell := range shells {
		shell.hold(false)
	}
	return signaled
}

// excludeHandlerProcesses returns find without the processes that the shells have started since the signal, which are their traps'.
func (s signaledShells) excludeHandlerProcesses(find memberFinder) memberFinder {
	if len(s.pids) == 0 {
		return find
	}
	return func(known ProcessSet) ProcessSet {
		members := find(known)
		handlerProcesses := withDescendants(listProcesses(), func(p process) (member, inherited bool) {
			_, isEarlier := s.earlierMembers[p.pid]
			return !isEarlier && slices.Contains(s.pids, p.parent), true
		})
		for pid := range handlerProcesses {
			delete(members, pid)
		}
		return members
	}
}
