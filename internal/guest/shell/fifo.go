package shell

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/proc"
)

// pipeMode is open to all, since the directory guards a pipe. A command that changed user can still open /dev/stdout.
const pipeMode = 0o666

// fifos names the pipes that a shell reopens for each command, so that
// nothing a command does to its descriptors reaches the next.
type fifos struct {
	dir  string
	gate proc.Gate
	last atomic.Uint64
}

func (f *fifos) nextPath() string {
	return filepath.Join(f.dir, strconv.FormatUint(f.last.Add(1), 36))
}

func (f *fifos) createFIFO() (string, error) {
	path := f.nextPath()
	_ = os.MkdirAll(f.dir, 0o700)
	err := unix.Mkfifo(path, 0o600)
	if err == nil {
		err = os.Chmod(path, pipeMode)
	}
	if err != nil {
		return "", fmt.Errorf("create a pipe in %s: %w", f.dir, err)
	}
	return path, nil
}

// newInputPipe makes a pipe from which a shell reads r, and a function that ends it.
func (f *fifos) newInputPipe(r io.Reader) (path string, end func(), err error) {
	if path, err = f.createFIFO(); err != nil {
		return "", nil, err
	}
	opened := make(chan *os.File, 1)
	go func() {
		var file *os.File
		// This waits for the shell. Closing the pipe any sooner would leave
		// the shell waiting for a writer.
		_ = f.gate.Do(context.Background(), func() error {
			fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
			if err == nil {
				err = unix.SetNonblock(fd, true)
				file = os.NewFile(uintptr(fd), path)
			}
			return err
		})
		opened <- file
		// Input that was cut short must not look complete, so the pipe then
		// stays open until the command has been cancelled.
		if _, err := io.Copy(struct{ io.Writer }{file}, r); err == nil {
			_ = file.Close()
		}
	}()
	return path, func() {
		reader, _ := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0) // unblocks the writer if the shell has not opened the pipe
		_ = os.Remove(path)
		go func() {
			_ = (<-opened).Close()
			_ = reader.Close()
		}()
	}, nil
}
