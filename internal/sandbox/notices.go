package sandbox

import "sync"

const (
	lostMemory   = "its processes have ended, and what was in memory, such as /tmp, is gone"
	lostPackages = "/workspace and the home directory are kept, while packages installed elsewhere and running processes are gone"

	noticeUnpaused     = "the sandbox was paused, and is running again"
	noticeRestarted    = "the sandbox had stopped and was started again: " + lostMemory
	noticeOutOfMemory  = "the sandbox was killed at its memory limit (container_memory) and was started again: " + lostMemory
	noticeReplaced     = "another client has restarted, recreated or restored the sandbox: its processes have ended"
	noticeUnparked     = "the sandbox was parked and is running again, with its files and packages; its processes have ended"
	noticeStartFailed  = "the sandbox would not start and was made again, with its files and packages; its processes have ended"
	noticeInstanceLost = "the sandbox had been removed from its engine and was made again: " + lostPackages
	noticePackagesLost = "the sandbox had stopped and was started again: " + lostPackages
	noticeFilesLost    = "the sandbox had ended and was made again: its files and processes are gone"
	noticeTTLExpired   = "the sandbox had reached its TTL and was removed with its files; this is a new one"
	noticeExpired      = "the private sandbox had ended, as it does when unused for lifetime_seconds, and a new one was made: " +
		"its shells, packages and processes are gone"
)

// Notices queues what Berth has done to a sandbox that its caller should know of. It is safe for concurrent use.
type Notices struct {
	mu    sync.Mutex
	texts []string
}

// Add queues a notice.
func (n *Notices) Add(text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.texts = append(n.texts, text)
}

// addIfEmpty queues a notice that any other one would explain better.
func (n *Notices) addIfEmpty(text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.texts) == 0 {
		n.texts = append(n.texts, text)
	}
}

// Drain returns each notice once.
func (n *Notices) Drain() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	texts := n.texts
	n.texts = nil
	return texts
}
