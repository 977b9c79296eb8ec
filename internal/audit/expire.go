package audit

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// maxOrphans is how many records outlast their sandboxes, in one profile.
const maxOrphans = 100

// Expire bounds the records beside this one whose sandboxes no longer have a
// directory in sandboxes. It deletes those that were last written before a
// time, and all but the newest maxOrphans.
func (l Log) Expire(sandboxes string, before time.Time) {
	dir := filepath.Dir(string(l))
	entries, _ := os.ReadDir(dir) // first, since a sandbox has a directory before it has a record
	sandboxEntries, err := os.ReadDir(sandboxes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return
	}
	written := map[string]time.Time{}
	for _, entry := range entries {
		name, _, isRecord := strings.Cut(entry.Name(), ext)
		_, exists := slices.BinarySearchFunc(sandboxEntries, name, func(e fs.DirEntry, name string) int {
			return strings.Compare(e.Name(), name)
		})
		// The caller's own is being purged, though its directory may not have gone yet.
		if !isRecord || exists && name+ext != filepath.Base(string(l)) {
			continue
		}
		if info, err := entry.Info(); err == nil && info.ModTime().After(written[name]) {
			written[name] = info.ModTime()
		}
	}
	newestFirst := slices.SortedFunc(maps.Keys(written), func(a, b string) int { return written[b].Compare(written[a]) })
	for i, name := range newestFirst {
		if record := Log(filepath.Join(dir, name+ext)); record != l && (i >= maxOrphans || written[name].Before(before)) {
			for age := range maxRotatedFiles + 1 {
				_ = os.Remove(record.getFilePath(age))
			}
		}
	}
}
