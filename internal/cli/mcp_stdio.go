package cli

import (
	"context"
	"io"
	"io/fs"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/mcp"
)

// serveMCP is mcp.Serve for a process that does nothing else. A call passes through four goroutines, and each handoff would
// wake another thread. So if a read of stdin need not block a thread, Go code runs on one once the sandbox is open.
func serveMCP(ctx context.Context, input *os.File, stdout io.Writer, options mcp.Options) error {
	output, isFile := stdout.(*os.File)
	if !isFile || !canSetNonblocking(input, output) {
		return mcp.Serve(ctx, input, stdout, options)
	}
	descriptor, err := unix.FcntlInt(input.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("duplicate stdin", err)
	}
	flags, _ := unix.FcntlInt(input.Fd(), unix.F_GETFL, 0) // neither call fails on an open descriptor
	_ = unix.SetNonblock(descriptor, true)
	pollable := os.NewFile(uintptr(descriptor), input.Name())
	defer func() {
		_ = pollable.Close()
		_ = unix.SetNonblock(int(input.Fd()), flags&unix.O_NONBLOCK != 0) // the parent may read the rest
	}()
	options.OnOpen = func() { runtime.GOMAXPROCS(1) }
	return mcp.Serve(ctx, pollable, stdout, options)
}

// canSetNonblocking reports whether input is a pipe or a socket, and not also output, whose writes would then fail when it is full.
func canSetNonblocking(input, output *os.File) bool {
	inputInfo, inputErr := input.Stat()
	outputInfo, outputErr := output.Stat()
	return runtime.GOOS == "linux" && inputErr == nil && outputErr == nil &&
		inputInfo.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0 && !os.SameFile(inputInfo, outputInfo)
}
