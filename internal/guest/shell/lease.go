package shell

import (
	"slices"
	"time"
)

// maxIdleCopies bounds the idle copies of a busy shell, and idleCopyTimeout is how long one is worth keeping.
const maxIdleCopies, idleCopyTimeout = 64, time.Second

// lease is the use of a shell for one command.
type lease struct {
	state    *state
	live     *process
	lastCode int
	// notices are for the command's caller.
	notices []string
	// isCopy means that the shell was busy, so this lease changes nothing in it.
	isCopy bool
	// isReusable means that the command could change nothing in its process, which may so serve another copy.
	isReusable bool
	ended      time.Time
}

func (sh *shell) acquireLease() (l *lease, saveErr error) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	l = &lease{state: sh.state, live: sh.live, lastCode: sh.lastCode, isCopy: sh.busy}
	if last := len(sh.idleCopies) - 1; l.isCopy && last >= 0 {
		l.live = sh.idleCopies[last].live
		sh.idleCopies = sh.idleCopies[:last]
	}
	sh.busy = true
	sh.live = nil
	sh.leaseCount++
	return l, sh.saveErr
}

// releaseLease keeps a copy only while it equals the shell and some command still runs,
// since starting one costs ten times as much as a small command.
func (m *Manager) releaseLease(sh *shell, l *lease) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	switch sh.leaseCount--; {
	case !l.isCopy:
		sh.state = l.state
		sh.live = l.live
		sh.lastCode = l.lastCode
		sh.busy = false
		if sh.state != sh.saved && !sh.isSaverRunning {
			sh.isSaverRunning = true
			time.AfterFunc(saveDelay, func() { m.saveUntilCurrent(sh) })
		}
	case l.isReusable && l.live != nil && len(sh.idleCopies) < maxIdleCopies:
		l.ended = time.Now()
		sh.idleCopies = append(sh.idleCopies, l)
	default:
		l.dropProcess()
	}
	sh.idleCopies = slices.DeleteFunc(sh.idleCopies, func(idleCopy *lease) bool {
		if sh.leaseCount == 0 || !idleCopy.state.equal(sh.state) || time.Since(idleCopy.ended) > idleCopyTimeout {
			idleCopy.dropProcess()
		}
		return idleCopy.live == nil
	})
}

func (l *lease) isRestored() bool { return l.live != nil && l.live.restored }

func (l *lease) dropProcess() {
	if l.live != nil {
		l.live.close()
		l.live = nil
	}
}
