// Package capture keeps the head and tail of a command's output in memory, and the
// whole of it in a file that the caller can page through.
package capture

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

const (
	// maxFile is how much of one stream is kept on disk.
	maxFile = 256 << 20
	// Older files are deleted to keep within these bounds.
	maxTotal = 512 << 20
	maxFiles = 100
)

// Store is the directory that holds the files.
type Store struct {
	Dir  string
	Gate proc.Gate
	Vars *environ.Store
}

// Writer captures one stream. Writing never fails: on a full disk the file is
// dropped and the head and tail remain.
type Writer struct {
	store              Store
	env                []wire.Variable
	headSize, tailSize int
	result             wire.Captured
	file               *os.File
	masked             *secret.Writer // writes to file
}

// New captures up to limit bytes, two fifths of them from the start. The file also masks the command's own variables, env.
func (s Store) New(limit int, env ...wire.Variable) *Writer {
	return &Writer{store: s, env: env, headSize: limit * 2 / 5, tailSize: limit - limit*2/5}
}

func (w *Writer) Write(p []byte) (int, error) {
	r := &w.result
	limit := int64(w.headSize + w.tailSize)
	if r.Size+int64(len(p)) > limit && r.Size < maxFile {
		_ = w.store.Gate.Do(context.Background(), func() error {
			if r.Size <= limit {
				w.file = w.store.createFile()
				w.masked = w.store.Vars.Current().MaskedSet(w.env...).NewWriter(w.file)
				w.save(r.Head)
				w.save(r.Tail)
			}
			w.save(p[:min(int64(len(p)), maxFile-r.Size)])
			return nil
		})
	}
	r.Size += int64(len(p))
	toHead := min(len(p), w.headSize-len(r.Head))
	r.Head = append(r.Head, p[:toHead]...)
	r.Tail = append(r.Tail, p[max(toHead, len(p)-w.tailSize):]...)
	if len(r.Tail) > 2*w.tailSize {
		r.Tail = append(r.Tail[:0], r.Tail[len(r.Tail)-w.tailSize:]...)
	}
	return len(p), nil
}

func (w *Writer) save(p []byte) {
	if w.file == nil {
		return
	}
	if _, err := w.masked.Write(p); err != nil {
		_ = w.file.Close()
		_ = os.Remove(w.file.Name())
		w.file = nil
	}
}

// Finish closes the file and returns what was captured, or nil if the stream was empty.
func (w *Writer) Finish() *wire.Captured {
	r := &w.result
	if r.Size == 0 {
		return nil
	}
	r.Tail = r.Tail[max(0, len(r.Tail)-w.tailSize):]
	if w.file != nil && errors.Join(w.masked.Flush(), w.file.Close()) == nil {
		r.Path = w.file.Name()
	}
	return r
}

// createFile deletes old files to stay within the limits, and opens a new one, or returns nil.
func (s Store) createFile() *os.File {
	_ = os.MkdirAll(s.Dir, 0o700)
	entries, _ := os.ReadDir(s.Dir)
	slices.Reverse(entries) // names sort by age
	total := int64(maxFile)
	for i, entry := range entries {
		if info, err := entry.Info(); err == nil {
			total += info.Size()
		}
		if total > maxTotal || i >= maxFiles-1 {
			_ = os.Remove(filepath.Join(s.Dir, entry.Name()))
		}
	}
	f, _ := os.CreateTemp(s.Dir, strconv.FormatInt(time.Now().UnixMilli(), 36)+"-*.log")
	return f
}
