package jobs

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A log is cut into files of one size, named by their number. So the names and
// sizes give its offsets after any crash, and its start is dropped by deleting a file.
const (
	segmentSize = 1 << 20
	maxLog      = 16 * segmentSize
	segmentExt  = ".log"
	// maxMemoryLog is the size of the tail that an ephemeral job's log holds.
	maxMemoryLog = 64 << 10
)

// log is a job's output. It holds the offsets from start up to end.
type log struct {
	dir        string
	start, end int64
	// lostBytes counts what the disk refused.
	lostBytes int64
	// file is the segment being written, if it is open.
	file *os.File
	// isInMemory means that tail holds the log, and dir does not exist.
	isInMemory bool
	tail       []byte
}

func (l *log) getSegmentPath(offset int64) string {
	return filepath.Join(l.dir, strconv.FormatInt(offset/segmentSize, 10)+segmentExt)
}

// append never fails, so that a full disk does not end the job.
func (l *log) append(p []byte) {
	if l.isInMemory {
		l.appendToTail(p)
		return
	}
	for len(p) > 0 {
		n, err := l.write(p[:min(int64(len(p)), segmentSize-l.end%segmentSize)])
		p = p[n:]
		l.end += int64(n)
		if err != nil && l.end-l.start <= segmentSize {
			l.lostBytes += int64(len(p))
			return
		}
		if err != nil {
			l.dropSegment() // to free disk space
		} else if l.end%segmentSize == 0 {
			l.close()
		}
	}
}

func (l *log) appendToTail(p []byte) {
	l.end += int64(len(p))
	p = p[max(0, len(p)-maxMemoryLog):]
	l.tail = append(l.tail[max(0, len(l.tail)+len(p)-maxMemoryLog):], p...)
	l.start = l.end - int64(len(l.tail))
}

func (l *log) write(p []byte) (n int, err error) {
	if l.file == nil {
		if l.end-l.start >= maxLog {
			l.dropSegment()
		}
		if l.file, err = os.OpenFile(l.getSegmentPath(l.end), os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
			return 0, err
		}
	}
	return l.file.WriteAt(p, l.end%segmentSize)
}

func (l *log) dropSegment() {
	_ = os.Remove(l.getSegmentPath(l.start))
	l.start = min(l.end, l.start-l.start%segmentSize+segmentSize)
}

func (l *log) close() {
	_ = l.file.Close()
	l.file = nil
}

// read reads within one segment, from an offset that the log holds.
func (l *log) read(p []byte, offset int64) (int, error) {
	if l.isInMemory {
		return copy(p, l.tail[int64(len(l.tail))-(l.end-offset):]), nil
	}
	f, err := os.Open(l.getSegmentPath(offset))
	if err != nil {
		return 0, err
	}
	defer func() { _ = f.Close() }()
	n, err := f.ReadAt(p[:min(int64(len(p)), l.end-offset)], offset%segmentSize)
	if n > 0 && errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

// loadOffsets finds the offsets from the files, and returns when the last was written.
func (l *log) loadOffsets() (last os.FileInfo) {
	entries, _ := os.ReadDir(l.dir)
	for _, entry := range entries {
		number, err := strconv.ParseInt(strings.TrimSuffix(entry.Name(), segmentExt), 10, 32)
		if err != nil || number < 0 {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			continue
		}
		from := number * segmentSize
		if last == nil || from < l.start {
			l.start = from
		}
		if last == nil || from >= l.end {
			l.end = from + min(info.Size(), segmentSize)
			last = info
		}
	}
	return last
}
