package shell

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Darwin reports no event when a FIFO's last writer closes it. Here the outputPipe
// reads one pipe and waits on another, so that no system reports one.
func TestDrainedOutputPipeClosesWithoutAnEvent(t *testing.T) {
	var data [2]int
	if err := unix.Pipe(data[:]); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Close(data[0]) }()
	if err := unix.SetNonblock(data[0], true); err != nil {
		t.Fatal(err)
	}
	idleReader, idleWriter, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = idleWriter.Close() }()

	o := &outputPipe{path: filepath.Join(t.TempDir(), "fifo"), fd: data[0], file: idleReader}
	drained := make(chan struct{})
	o.sink = writerFunc(func(p []byte) (int, error) {
		close(drained)
		return len(p), nil
	})
	if _, err := unix.Write(data[1], []byte("x")); err != nil {
		t.Fatal(err)
	}
	closed := make(chan struct{})
	go func() {
		o.readLoop(idleReader)
		close(closed)
	}()
	<-drained
	o.closeWhenDrained()
	_ = unix.Close(data[1])
	select {
	case <-closed:
	case <-time.After(20 * closePollInterval):
		t.Fatal("the pipe is still open after its last writer has closed")
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
