package files

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/archive"
)

const (
	maxSimilar = 5
	// maxCompared bounds the names among which similar ones are looked for.
	maxCompared = 5000
)

func newFileInfo(path string, info fs.FileInfo) wire.FileInfo {
	return wire.FileInfo{Path: []byte(path), Size: info.Size(), Mode: info.Mode(), ModTime: info.ModTime().UnixNano()}
}

// resolveExisting resolves a path that must exist.
func (c *call) resolveExisting(p wire.PathRef) (string, fs.FileInfo, error) {
	path, err := c.resolvePath(p)
	if err != nil {
		return "", nil, err
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = newNotFoundError(path)
	}
	return path, info, err
}

func (c *call) statFile(p wire.PathRef) (wire.FileInfo, error) {
	path, info, err := c.resolveExisting(p)
	if err != nil {
		return wire.FileInfo{}, err
	}
	result := newFileInfo(filepath.Clean(path), info)
	result.IsSparse, result.Xattrs = archive.ReadAttributes(path, info)
	return result, nil
}

func (c *call) listDirectory(req wire.ListRequest) (res wire.ListResult, err error) {
	if err := wire.CheckPage(req.Offset, req.Limit); err != nil {
		return res, err
	}
	path, err := c.findDir(req.PathRef)
	if err != nil {
		return res, err
	}
	all, err := listNames(path, 0)
	slices.Sort(all)
	page := all[min(req.Offset, len(all)):]
	for _, name := range page[:min(req.Limit, len(page))] {
		if info, err := os.Lstat(filepath.Join(path, name)); err == nil {
			res.Entries = append(res.Entries, newFileInfo(c.getSecrets(req.PathRef).MaskPreservingLines(name), info))
		}
	}
	res.Total = len(all)
	return res, err
}

// listNames lists up to n entries of a directory, or all if n is 0.
func listNames(path string, n int) ([]string, error) {
	dir, err := os.Open(path + "/.") // which cannot be a pipe
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	return dir.Readdirnames(n)
}

// checkRegular refuses what cannot be read to its end or replaced.
func checkRegular(path string, info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return wire.Errorf(wire.Invalid, "%s is a directory; name a file in it", path)
	case !info.Mode().IsRegular():
		return wire.Errorf(wire.Invalid, "%s is a device, pipe or socket; use a command for it", path)
	}
	return nil
}

// newNotFoundError suggests names that are like the first element of path that is not there.
func newNotFoundError(path string) error {
	path = filepath.Clean(path)
	if target, err := os.Readlink(path); err == nil {
		return wire.Errorf(wire.NotFound, "%s is a symlink to %s, which does not exist", path, target)
	}
	dir := filepath.Dir(path)
	name := filepath.Base(path)
	rest := ""
	for _, err := os.Stat(dir); err != nil && dir != "/"; _, err = os.Stat(dir) {
		rest = filepath.Join(name, rest)
		name = filepath.Base(dir)
		dir = filepath.Dir(dir)
	}
	candidates, _ := listNames(dir, maxCompared)
	found := findSimilarNames(name, candidates)
	if len(found) == 0 {
		return wire.Errorf(wire.NotFound, "%s does not exist", path)
	}
	for i, other := range found {
		found[i] = filepath.Join(dir, other)
		if _, err := os.Stat(filepath.Join(found[i], rest)); err == nil {
			found[i] = filepath.Join(found[i], rest)
		}
	}
	return wire.Errorf(wire.NotFound, "%s does not exist; similar: %s", path, strings.Join(found, ", "))
}

// findSimilarNames picks the names that are a small edit distance from name, or differ in their extension.
func findSimilarNames(name string, candidates []string) []string {
	stem := func(name string) string { return cmp.Or(strings.TrimSuffix(name, filepath.Ext(name)), name) }
	name = strings.ToLower(name)
	distances := map[string]int{}
	var found []string
	for _, other := range candidates {
		lower := strings.ToLower(other)
		distance := levenshtein.ComputeDistance(name, lower)
		if distance <= min(len(stem(name))/2, 3) || stem(lower) == stem(name) || len(stem(name)) >= 4 && strings.Contains(lower, stem(name)) {
			found = append(found, other)
			distances[other] = distance
		}
	}
	slices.SortFunc(found, func(a, b string) int { return cmp.Or(distances[a]-distances[b], cmp.Compare(a, b)) })
	return found[:min(len(found), maxSimilar)]
}
