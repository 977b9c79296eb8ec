package subprocess

import (
	"io"
	"os"
	"testing"
	"time"
)

// slowWriter counts its bytes, and is slow to take the first.
type slowWriter struct{ count int }

func (l *slowWriter) Write(p []byte) (int, error) {
	if l.count == 0 {
		time.Sleep(2 * orphanOutputTimeout)
	}
	l.count += len(p)
	return len(p), nil
}

func TestASlowReaderGetsAllOfAToolsOutput(t *testing.T) {
	t.Parallel()
	// It is more than one read takes, and fits in the pipe, so the program ends at once.
	var out slowWriter
	if err := (Command{Path: "head"}).Run(t.Context(), nil, &out, nil, "-c", "60000", "/dev/zero"); err != nil || out.count != 60000 {
		t.Errorf("got %d bytes, %v", out.count, err)
	}
}

func TestAToolsChildIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	stdin, held, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = stdin.Close(), held.Close() }()
	var out slowWriter
	err = Command{Path: "sh"}.Run(t.Context(), stdin, &out, io.Discard, "-c", "exec 3<&0; cat <&3 & echo own")
	if err != nil || out.count != 4 {
		t.Errorf("got %d bytes, %v", out.count, err)
	}
}
