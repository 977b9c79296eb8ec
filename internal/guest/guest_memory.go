package guest

import (
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/berth/berth/internal/wire"
)

const (
	// startupDuration is how long after Boot the first shell has usually logged in.
	startupDuration = 250 * time.Millisecond
	// trimDelay is how long the guest goes without a call before it gives memory back.
	trimDelay = time.Second
	// minTrimBytes is the private memory below which a collection would cost more memory than it frees.
	minTrimBytes = 7 << 19
)

// restartWithGOMAXPROCS executes the guest again with wire.AddGuestGOMAXPROCS, unless that changes nothing.
// An engine cannot set the variable for PID 1 alone. After a failure it returns, and the guest only takes more memory.
func restartWithGOMAXPROCS() {
	if _, isSet := os.LookupEnv("GOMAXPROCS"); isSet || runtime.GOMAXPROCS(0) == 1 {
		return
	}
	if executable, err := os.Executable(); err == nil {
		_ = syscall.Exec(executable, os.Args, wire.AddGuestGOMAXPROCS(os.Environ())) //nolint:gosec // it is this program
	}
}

// trimMemoryWhenIdle returns the garbage of the services' calls to the kernel when they
// pause. Left alone, the runtime keeps about 4 MiB of it indefinitely.
func trimMemoryWhenIdle(booted *services) *services {
	trim := time.AfterFunc(trimDelay, func() {
		if readPrivateMemory() >= minTrimBytes {
			// A pool's buffers outlast one collection. Each is followed at once by the release: given
			// time, the runtime's own scavenger can mark a 4 MiB chunk as done when it is not.
			debug.FreeOSMemory()
			debug.FreeOSMemory()
		}
	})
	for name, handler := range booted.handlers {
		booted.handlers[name] = func(stream *wire.Stream, request []byte) (any, error) {
			defer trim.Reset(trimDelay)
			return handler(stream, request)
		}
	}
	return booted
}

// readPrivateMemory is 0 where there is no /proc. The runtime's own statistics
// would take 400 KiB to gather.
func readPrivateMemory() int64 {
	text, _ := os.ReadFile("/proc/self/statm")
	pages := strings.Fields(string(text)) // in all, resident, of files
	if len(pages) < 3 {
		return 0
	}
	return int64(parseNumericID(pages[1])-parseNumericID(pages[2])) * int64(os.Getpagesize())
}

// releaseBinaryPages unmaps the pages of the guest's binary, so that the kernel can
// reclaim those that only starting up needed. It maps the neighbours of each page
// that is touched, which by now is the whole file. Those in use come back.
func releaseBinaryPages() {
	table, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line) // addresses, mode, offset, device, inode, path
		if len(fields) < 6 || fields[4] == "0" || strings.Contains(fields[1], "w") {
			return // past the code and the constants, which come first and are never written
		}
		from, to, _ := strings.Cut(fields[0], "-")
		start, err1 := strconv.ParseUint(from, 16, 64)
		end, err2 := strconv.ParseUint(to, 16, 64)
		if err1 == nil && err2 == nil {
			_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, uintptr(start), uintptr(end-start), syscall.MADV_DONTNEED)
		}
	}
}
