package proc

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// The Go runtime dies when it cannot create a thread, which is the case while the
// sandbox is at its PID limit. So the guest creates its threads in advance, and
// never needs more: at most two run Go code, a few poll and handle signals, and the
// rest serve the bounded number of goroutines that block in system calls.
const (
	blockingSlots = 6
	spareThreads  = blockingSlots + 6
)

// parallel counts the callers of EnableParallelism. The setting that it guards is the process's.
var parallel struct {
	sync.Mutex
	callers int
}

// EnableParallelism gives the guest a second thread for Go code until done is called.
// It otherwise has one, since waking another takes longer than most calls do.
func EnableParallelism() (done func()) {
	add := func(n int) {
		parallel.Lock()
		defer parallel.Unlock()
		parallel.callers += n
		runtime.GOMAXPROCS(1 + min(1, parallel.callers))
	}
	add(1)
	return func() { add(-1) }
}

// DisableParallelism leaves the guest one thread for Go code, except during EnableParallelism.
func DisableParallelism() { runtime.GOMAXPROCS(1) }

// IsProcessLimitLow reports whether RLIMIT_NPROC, or the cgroup at cgroupRoot, may leave too few threads for ReserveThreads.
func IsProcessLimitLow(cgroupRoot string) bool {
	const lowLimit = 4 * spareThreads
	for _, name := range []string{"pids.max", "pids/pids.max"} {
		text, _ := os.ReadFile(filepath.Join(cgroupRoot, name)) // at most one exists
		if limit, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil && limit < lowLimit {
			return true
		}
	}
	var limit unix.Rlimit
	return unix.Getrlimit(unix.RLIMIT_NPROC, &limit) == nil && limit.Cur < lowLimit
}

var reservation sync.Once

// ReserveThreads returns once the guest's threads exist. Table.Start calls it, so no process can use up the PID limit first.
func ReserveThreads() { reservation.Do(createSpareThreads) }

func createSpareThreads() {
	var locked sync.WaitGroup
	locked.Add(spareThreads)
	for range spareThreads {
		go func() {
			runtime.LockOSThread()
			locked.Done()
			locked.Wait()
			runtime.UnlockOSThread() // the idle thread stays in the runtime's pool
		}()
	}
	locked.Wait()
}
