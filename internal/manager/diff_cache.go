package manager

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/berth/berth/internal/wire"
)

const (
	// maxFilePatchBytes is the size at which the patch of one file is truncated.
	maxFilePatchBytes = 2 << 20
	// maxCachedDiffBytes bounds the patches in a DiffCache, except for the newest diff.
	maxCachedDiffBytes = 64 << 20
)

// FilePatch is the part of a diff that concerns one file.
type FilePatch struct {
	Patch     string `json:"patch" doc:"In git's format, without the content of a binary file."`
	Truncated bool   `json:"truncated" doc:"It ends at the last whole line within 2 MiB."`
}

type cachedDiff struct {
	id      string
	patches []FilePatch
	size    int
}

// DiffCache holds recent diffs by file. So each patch that a reviewer loads belongs to
// the version that was listed, and costs no scan of the sandbox. The zero value is empty.
type DiffCache struct {
	mu sync.Mutex
	// diffs has the most recently used last.
	diffs []cachedDiff
}

// Add stores the patch of fileCount files, and returns an id that depends only on its content.
func (c *DiffCache) Add(patch string, fileCount int) (id string, err error) {
	diff := cachedDiff{id: fmt.Sprintf("%.16x", sha256.Sum256([]byte(patch)))}
	for _, section := range splitPatch(patch) {
		filePatch := boundFilePatch(section)
		diff.patches = append(diff.patches, filePatch)
		diff.size += len(filePatch.Patch)
	}
	if len(diff.patches) != fileCount {
		return "", fmt.Errorf("split the patch: it has %d files, and %d were expected", len(diff.patches), fileCount)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.diffs = slices.DeleteFunc(c.diffs, func(other cachedDiff) bool { return other.id == diff.id })
	totalSize := diff.size
	for index, other := range slices.Backward(c.diffs) {
		if totalSize += other.size; totalSize > maxCachedDiffBytes {
			c.diffs = slices.Delete(c.diffs, 0, index+1)
			break
		}
	}
	c.diffs = append(c.diffs, diff)
	return diff.id, nil
}

// GetFilePatch returns the patch of the file at fileIndex in the diff's list.
func (c *DiffCache) GetFilePatch(id string, fileIndex int) (FilePatch, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	index := slices.IndexFunc(c.diffs, func(diff cachedDiff) bool { return diff.id == id })
	if index < 0 {
		return FilePatch{}, wire.Errorf(wire.NotFound, "the diff %.80q is not in the server's cache; load the changes again", id)
	}
	diff := c.diffs[index]
	c.diffs = append(slices.Delete(c.diffs, index, index+1), diff)
	if fileIndex < 0 || fileIndex >= len(diff.patches) {
		return FilePatch{}, wire.Errorf(wire.Invalid, "index must be from 0 to %d, and is %d", len(diff.patches)-1, fileIndex)
	}
	return diff.patches[fileIndex], nil
}

// splitPatch returns one section for each file. No line of content can look like a header, since each has a prefix.
// A change of type, as from a file to a link, repeats the header, and stays one section.
func splitPatch(patch string) (sections []string) {
	var header string
	var start, offset int
	for line := range strings.Lines(patch) {
		if strings.HasPrefix(line, "diff --git ") && line != header {
			if offset > 0 {
				sections = append(sections, patch[start:offset])
			}
			header = line
			start = offset
		}
		offset += len(line)
	}
	if offset > 0 {
		sections = append(sections, patch[start:])
	}
	return sections
}

// boundFilePatch copies what a reviewer can read of section, so that the whole patch can be freed.
func boundFilePatch(section string) FilePatch {
	const binaryMarker = "\nGIT binary patch\n"
	var text strings.Builder
	for section != "" {
		before, after, isBinary := strings.Cut(section, binaryMarker)
		text.WriteString(before)
		section = ""
		if isBinary {
			text.WriteString(binaryMarker)
			if index := strings.Index(after, "\ndiff --git "); index >= 0 {
				section = after[index+1:]
			}
		}
	}
	patch := text.String()
	if len(patch) <= maxFilePatchBytes {
		return FilePatch{Patch: patch}
	}
	return FilePatch{Patch: strings.Clone(patch[:strings.LastIndexByte(patch[:maxFilePatchBytes], '\n')+1]), Truncated: true}
}
