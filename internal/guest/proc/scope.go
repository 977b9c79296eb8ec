package proc

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// firstTag is far above any real limit on file locks, and below "unlimited".
	firstTag = 1 << 60
	// killTimeout bounds the wait for processes that SIGKILL does not end at once.
	killTimeout = 2 * time.Second
)

// Scope is a child together with all that it starts from now on, however they
// detach. Its earlier descendants are not part of it.
//
// The child's limit on file locks, which Linux no longer enforces, is set to a
// fresh value. That tag is inherited across fork, exec and setsid, and needs no
// cgroup. Programs that reset limits, such as su, are found by ancestry.
type Scope struct {
	root  *Child
	tag   uint64
	since time.Time
	// closed is guarded by the table.
	closed bool
}

// process is one live entry of the system's process table.
type process struct {
	pid, parent, session int
	startTime            int64 // in the units of clock
	tag                  uint64
}

// OpenScope begins a scope, which must be closed. The child must be idle or have
// Spec.IsTaggedAtStart, or it may fork before it is tagged.
func (c *Child) OpenScope() *Scope {
	t := c.table
	t.mu.Lock()
	defer t.mu.Unlock()
	t.scopes++
	tag := c.initialTag
	c.initialTag = 0
	if tag == 0 {
		t.lastTag++
		tag = t.lastTag
		if !c.HasEnded() {
			setTag(c.Pid, tag)
		}
	}
	return &Scope{root: c, tag: tag, since: time.Now()}
}

// Close lets the scope's processes live on. Terminate then finds only those that have
// the tag, since the child's PID may have been reused.
func (s *Scope) Close() {
	t := s.root.table
	t.mu.Lock()
	defer t.mu.Unlock()
	t.scopes--
	s.closed = true
	s.root.hold = nil
}

// Terminate sends SIGTERM to the scope, and SIGKILL to what is left after the grace.
func (s *Scope) Terminate(grace time.Duration) {
	members := s.findMembers(nil)
	if _, isListed := members[s.root.Pid]; !isListed { // it has exited, or /proc cannot be read
		s.root.Signal(unix.SIGTERM)
	}
	t := s.root.table
	t.mu.Lock()
	shells := s.root.appendIfHeld(nil)
	t.mu.Unlock()
	terminateProcesses(members, s.findMembers, grace, shells...)
}

// TerminateAll ends every descendant of the guest, as Terminate does for a scope.
func (t *Table) TerminateAll(grace time.Duration) {
	var shells []heldShell
	t.mu.Lock()
	for _, c := range t.children {
		c.stopped = true
		shells = c.appendIfHeld(shells)
	}
	t.mu.Unlock()
	terminateMatching(func(p process) bool { return p.parent == os.Getpid() }, grace, shells...)
}

// findMembers maps the PIDs in the scope to their start times. Those that were
// known stay members after the parent that made them members has exited.
func (s *Scope) findMembers(known ProcessSet) ProcessSet {
	return s.selectMembers(listProcesses(), known)
}

// selectMembers is findMembers for a list of processes, in which the root may have been reaped since.
func (s *Scope) selectMembers(all []process, known ProcessSet) ProcessSet {
	scopeStartTime := toProcessTime(s.since)
	t := s.root.table
	t.mu.Lock()
	defer t.mu.Unlock()
	return withDescendants(all, func(p process) (member, inherited bool) {
		if t.children[p.pid] != nil {
			return t.children[p.pid] == s.root, false
		}
		if known.contains(p) || p.tag == s.tag {
			return true, p.pid != s.root.Pid // the root has earlier children too
		}
		if s.closed || p.tag != 0 || p.startTime < scopeStartTime {
			return false, false
		}
		// An untagged orphan in a session of its own has no known owner. It is
		// included only when no other command or job could have started it.
		orphan := p.parent == os.Getpid() && t.scopes == 1 && t.lastTag == s.tag
		return p.parent == s.root.Pid || p.session == s.root.Pid || orphan, true
	})
}

// withDescendants selects the members, and the descendants of those whose
// membership is inherited.
func withDescendants(all []process, choose func(process) (member, inherited bool)) ProcessSet {
	found := ProcessSet{}
	children := map[int][]process{}
	var pending []process
	for _, p := range all {
		children[p.parent] = append(children[p.parent], p)
		if member, inherited := choose(p); member && inherited {
			pending = append(pending, p)
		} else if member {
			found[p.pid] = p.startTime
		}
	}
	for len(pending) > 0 {
		p := pending[0]
		found[p.pid] = p.startTime
		pending = append(pending[1:], children[p.pid]...)
		delete(children, p.pid)
	}
	return found
}
