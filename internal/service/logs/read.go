package logs

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"time"
)

// followInterval is how often a follower looks for more.
const followInterval = 100 * time.Millisecond

// Query chooses lines of a log.
type Query struct {
	// Lines is how many of the newest to give. Zero is none, and less is all.
	Lines int
	// Level leaves out lines below it. Those that state no level are always given.
	Level string
}

// Tail returns the newest lines, oldest first. A log that does not exist is empty.
func (d Dir) Tail(q Query) ([]Entry, error) {
	r, entries, err := d.openReader(q)
	r.close()
	return entries, err
}

// Follow gives the lines that Tail would, and then each new one, until the
// context ends or fn fails.
func (d Dir) Follow(ctx context.Context, q Query, fn func(Entry) error) error {
	r, entries, err := d.openReader(q)
	defer r.close()
	tick := time.NewTicker(followInterval)
	defer tick.Stop()
	for err == nil {
		for _, e := range entries {
			if err := fn(e); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick.C:
			entries, err = r.readNewEntries()
		}
	}
	return err
}

// reader is a place in a log. It holds its file open, so that rotation loses it nothing.
type reader struct {
	dir      Dir
	minLevel slog.Level
	file     *os.File
	// partial is the start of a line that has not been ended yet.
	partial string
}

func (r *reader) close() {
	if r.file != nil {
		_ = r.file.Close()
	}
}

func (d Dir) openReader(q Query) (*reader, []Entry, error) {
	r := &reader{dir: d}
	entries := []Entry{}
	var err error
	if r.minLevel, err = ParseLevel(q.Level); err != nil {
		return r, nil, err
	}
	files, err := d.openAll()
	if err != nil || len(files) == 0 {
		return r, entries, err
	}
	defer closeAll(files[:len(files)-1])
	r.file = files[len(files)-1]
	newest, err := r.readRemainingLines()
	entries = append(entries, newest...)
	for i := len(files) - 2; i >= 0 && err == nil && (q.Lines < 0 || len(entries) < q.Lines); i-- {
		var older []Entry
		older, err = (&reader{minLevel: r.minLevel, file: files[i]}).readRemainingLines()
		entries = slices.Insert(entries, 0, older...)
	}
	if q.Lines >= 0 {
		entries = entries[max(0, len(entries)-q.Lines):]
	}
	return r, entries, err
}

// openAll opens the log's files as they were at one moment, oldest first.
func (d Dir) openAll() ([]*os.File, error) {
	for {
		before, err := d.listRotatedFiles()
		var files []*os.File
		for _, path := range append(slices.Clone(before), d.getCurrentPath()) {
			if f, failure := os.Open(path); failure == nil {
				files = append(files, f)
			} else if !errors.Is(failure, fs.ErrNotExist) {
				err = failure
			}
		}
		if after, _ := d.listRotatedFiles(); err == nil && slices.Equal(before, after) {
			return files, nil
		}
		closeAll(files)
		if err != nil {
			return nil, err
		}
	}
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

// readRemainingLines reads the whole lines that are left in the reader's file.
func (r *reader) readRemainingLines() (entries []Entry, err error) {
	if r.file == nil {
		return nil, nil
	}
	for lines := bufio.NewReader(r.file); ; {
		line, err := lines.ReadString('\n')
		r.partial += line
		if errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return entries, err
		}
		if e := parseEntry(r.partial); e.hasLevelAtLeast(r.minLevel) {
			entries = append(entries, e)
		}
		r.partial = ""
	}
}

func (r *reader) isSameFile(info fs.FileInfo) bool {
	own, err := r.file.Stat()
	return err == nil && os.SameFile(own, info)
}

// readNewEntries reads what has been written since, however many files it has filled.
func (r *reader) readNewEntries() ([]Entry, error) {
	if info, err := os.Stat(r.dir.getCurrentPath()); err == nil && r.isSameFile(info) {
		return r.readRemainingLines()
	}
	files, err := r.dir.openAll()
	if err != nil {
		return nil, err
	}
	next := 1 + slices.IndexFunc(files, func(f *os.File) bool { info, _ := f.Stat(); return r.isSameFile(info) })
	closeAll(files[:next])
	entries, err := r.readRemainingLines()
	for _, f := range files[next:] {
		r.close()
		r.file = f
		r.partial = ""
		newer, failure := r.readRemainingLines()
		entries = append(entries, newer...)
		err = errors.Join(err, failure)
	}
	return entries, err
}
