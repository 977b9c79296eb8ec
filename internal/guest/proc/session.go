package proc

import "time"

// TerminateDescendants is Terminate for every member of the scope except its root.
func (s *Scope) TerminateDescendants(grace time.Duration) {
	find := func(known ProcessSet) ProcessSet {
		members := s.findMembers(known)
		delete(members, s.root.Pid)
		return members
	}
	terminateProcesses(find(nil), find, grace)
}

// TerminateSession ends the processes of the child's session, and their descendants. The child
// must be running or have just ended, since the ID of an empty session can be reused.
func (c *Child) TerminateSession(grace time.Duration) {
	terminateMatching(func(p process) bool { return p.session == c.Pid }, grace)
}
