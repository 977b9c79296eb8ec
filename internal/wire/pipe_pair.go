package wire

import (
	"errors"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

// A pipe that carries bulk data is enlarged, so that the processes at its ends wake each other less often.
// It shrinks again soon, because Linux limits the total capacity of a user's pipes.
const (
	defaultPipeSize = 64 << 10
	// enlargeThreshold is the number of bytes after which a pipe is enlarged, and shrinkDelay is for how long.
	enlargeThreshold = 2 << 20
	shrinkDelay      = time.Second
)

// PipePair is a transport of two pipes, such as the stdio of an engine's exec.
type PipePair struct {
	Reader, Writer *os.File

	// bytesRead and bytesWritten count from when the pipe last had its default size.
	bytesRead, bytesWritten atomic.Int64
}

func (p *PipePair) Read(data []byte) (int, error) {
	n, err := p.Reader.Read(data)
	enlargeAtThreshold(p.Reader, &p.bytesRead, n)
	return n, err
}

func (p *PipePair) Write(data []byte) (int, error) {
	enlargeAtThreshold(p.Writer, &p.bytesWritten, len(data))
	return p.Writer.Write(data)
}

// Close closes both pipes.
func (p *PipePair) Close() error { return errors.Join(p.Writer.Close(), p.Reader.Close()) }

// enlargeAtThreshold adds count to total, and enlarges pipe when total reaches enlargeThreshold.
func enlargeAtThreshold(pipe *os.File, total *atomic.Int64, count int) {
	sum := total.Add(int64(count))
	if sum >= enlargeThreshold && sum-int64(count) < enlargeThreshold && resizePipeFile(pipe, MaxPipe) == nil {
		shrinkLater(pipe, total)
	}
}

func shrinkLater(pipe *os.File, total *atomic.Int64) {
	time.AfterFunc(shrinkDelay, func() {
		if errors.Is(resizePipeFile(pipe, defaultPipeSize), syscall.EBUSY) { // it holds more than that
			shrinkLater(pipe, total)
			return
		}
		total.Store(0)
	})
}

func resizePipeFile(pipe *os.File, size int) error {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return err
	}
	var resizeErr error
	if err := raw.Control(func(fd uintptr) { resizeErr = ResizePipe(int(fd), size) }); err != nil {
		return err
	}
	return resizeErr
}
