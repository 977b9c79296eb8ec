package files

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/guest/files/text"
	"github.com/berth/berth/internal/wire"
)

// checkMasks refuses content that has more of a mask than the file already does.
func (c *call) checkMasks(path string, old fs.FileInfo, written *maskCounter) error {
	originalMasks := newMaskCounter(written.masks)
	if written.findExcessMask(originalMasks) != "" && old != nil {
		_ = c.readInto(originalMasks, path) // a file that cannot be read has none
	}
	return rejectMask(path, written.findExcessMask(originalMasks))
}

// rejectAddedMasks rejects after if it has more of a mask than before, in UTF-8 or UTF-16.
func rejectAddedMasks(path, before, after string, secrets *environ.Values) error {
	before = text.DecodeUTF16(before)
	after = text.DecodeUTF16(after)
	for _, mask := range secrets.ListMasks() {
		if strings.Count(after, mask) > strings.Count(before, mask) {
			return rejectMask(path, mask)
		}
	}
	return nil
}

func rejectMask(path, mask string) error {
	if mask == "" {
		return nil
	}
	return wire.Errorf(wire.Masked,
		"%s would get the text %s, which is a mask for a hidden value; edit around it, or have a command write the variable", path, mask)
}

// rejectMaskedPath keeps a mask out of the names of new files and directories.
func rejectMaskedPath(path string, secrets *environ.Values) error {
	for _, mask := range secrets.ListMasks() {
		for at := path; strings.Contains(at, mask); at = filepath.Dir(at) {
			if !strings.Contains(filepath.Base(at), mask) {
				continue
			}
			if _, err := os.Lstat(at); err != nil {
				return wire.Errorf(wire.Masked,
					"the path %s contains %s, which is a mask for a hidden value; have a command use the variable", path, mask)
			}
		}
	}
	return nil
}

// maskCounter counts the bytes and the masks in a stream, wherever its writes are cut.
type maskCounter struct {
	masks  []string
	counts []int
	size   int64
	// tail is the end of the stream, in which a mask may have started.
	tail []byte
}

func newMaskCounter(masks []string) *maskCounter {
	return &maskCounter{masks: masks, counts: make([]int, len(masks))}
}

func (m *maskCounter) Write(p []byte) (int, error) {
	m.size += int64(len(p))
	if len(m.masks) == 0 {
		return len(p), nil
	}
	seen := len(m.tail)
	longest := 0
	m.tail = append(m.tail, p...)
	for i, mask := range m.masks {
		m.counts[i] += bytes.Count(m.tail[max(0, seen-len(mask)+1):], []byte(mask))
		longest = max(longest, len(mask))
	}
	m.tail = append(m.tail[:0], m.tail[max(0, len(m.tail)-longest):]...)
	return len(p), nil
}

// findExcessMask gives a mask of which m has seen more than other has.
func (m *maskCounter) findExcessMask(other *maskCounter) string {
	for i, mask := range m.masks {
		if m.counts[i] > other.counts[i] {
			return mask
		}
	}
	return ""
}
