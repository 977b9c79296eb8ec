package logs

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// Writer does the work of s6-log where s6 is not the supervisor. It is safe for
// concurrent use, and holds no file open between writes.
type Writer struct {
	dir Dir
	mu  sync.Mutex
	// midLine is set while the last write has not ended its line.
	midLine bool
}

// Writer returns a writer that appends to the log.
func (d Dir) Writer() *Writer { return &Writer{dir: d} }

// Write stamps each line with the time.
func (w *Writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	mayRotate := !w.midLine
	var stamped []byte
	for line := range bytes.Lines(p) {
		if !w.midLine {
			stamped = append(now.AppendFormat(stamped, stampLayout), "  "...)
		}
		stamped = append(stamped, line...)
		w.midLine = line[len(line)-1] != '\n'
	}
	if info, err := os.Stat(w.dir.getCurrentPath()); err == nil && mayRotate && info.Size() > 0 &&
		info.Size()+int64(len(stamped)) > MaxFileBytes {
		if err := w.dir.rotateFiles(now); err != nil {
			return 0, err
		}
	}
	f, err := w.dir.Append()
	if err != nil {
		return 0, err
	}
	_, err = f.Write(stamped)
	if err = errors.Join(err, f.Close()); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Append opens the newest file, which it makes if need be.
func (d Dir) Append() (*os.File, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(d.getCurrentPath(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
}

func (d Dir) rotateFiles(now time.Time) error {
	const tai64Epoch = 1<<62 + 37 // with the leap seconds, as s6-log counts
	name := fmt.Sprintf("@%016x%08x.s", tai64Epoch+now.Unix(), now.Nanosecond())
	if err := os.Rename(d.getCurrentPath(), filepath.Join(string(d), name)); err != nil {
		return err
	}
	old, err := d.listRotatedFiles()
	for _, path := range old[:max(0, len(old)-MaxOldFiles)] {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}
