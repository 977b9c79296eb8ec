package proc

import (
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// A guest that is killed on a host leaves its processes running. So it stores the start
// of its tag range in a marker, and the next guest kills every process with a tag in that range.

const (
	// MarkerName is a symlink in the state directory whose target is the first tag, so it can be written on a full disk.
	MarkerName = "tags"
	tagRange   = 1 << 30
	// orphanGracePeriod is the time between SIGTERM and SIGKILL.
	orphanGracePeriod = 2 * time.Second
)

// KillOrphansAndSetMarker kills what an earlier guest with this state directory has left, and records this one's tags.
func (t *Table) KillOrphansAndSetMarker(state string) {
	KillOrphans(state)
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = os.Symlink(strconv.FormatUint(t.lastTag, 10), filepath.Join(state, MarkerName))
}

// ClearMarker records that the guest has left no process.
func ClearMarker(state string) { _ = os.Remove(filepath.Join(state, MarkerName)) }

// KillOrphans ends the processes of a guest that was killed. No guest may be running with this state.
func KillOrphans(state string) {
	marker, err := os.Readlink(filepath.Join(state, MarkerName))
	if err != nil {
		return
	}
	defer ClearMarker(state)
	first, err := strconv.ParseUint(marker, 10, 63)
	if err != nil || first < firstTag {
		return
	}
	terminateMatching(func(p process) bool { return p.tag > first && p.tag-first <= tagRange }, orphanGracePeriod)
}
