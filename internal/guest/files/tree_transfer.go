package files

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/archive"
)

// savedMode is the mode of an entry that had to be made readable. An exported
// tree is one line with a JSON list of these, followed by an archive.
type savedMode struct {
	Name []byte      `json:"name"`
	Mode fs.FileMode `json:"mode"`
}

func (c *call) exportTree(req wire.TreeRequest) (none wire.None, err error) {
	dir, _, err := c.resolveExisting(req.PathRef)
	if err != nil {
		return none, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return none, err
	}
	defer func() { _ = root.Close() }()
	isExcluded := func(name string) bool { return slices.Contains(req.Exclude, name) }
	modes, err := makeReadable(dir, isExcluded)
	defer func() { err = errors.Join(err, restoreModes(root, modes)) }()
	if err != nil {
		return none, err
	}
	if err := json.NewEncoder(c).Encode(modes); err != nil {
		return none, err
	}
	return none, archive.Pack(root, ".", c, archive.PackOptions{Skip: isExcluded, FIFOs: true})
}

// makeReadable gives the owner read access to everything below dir. It returns the modes that it changed, parents first.
func makeReadable(dir string, isExcluded func(name string) bool) (modes []savedMode, err error) {
	err = filepath.WalkDir(dir, func(entryPath string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(entryPath, dir+"/")
		switch {
		case err != nil || entryPath == dir:
			return err
		case isExcluded(name) && entry.IsDir():
			return fs.SkipDir
		case isExcluded(name) || entry.Type() == fs.ModeSymlink:
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		required := fs.FileMode(0o400)
		if info.IsDir() {
			required = 0o500
		}
		// If another user owns it, reading it reports the error.
		if info.Mode()&required != required && os.Chmod(entryPath, info.Mode()|required) == nil {
			modes = append(modes, savedMode{Name: []byte(name), Mode: info.Mode()})
		}
		return nil
	})
	return modes, err
}

// restoreModes ignores a missing entry, since an archive leaves out sockets and devices.
func restoreModes(root *os.Root, modes []savedMode) error {
	for _, saved := range slices.Backward(modes) {
		if err := root.Chmod(string(saved.Name), saved.Mode); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (c *call) replaceTree(req wire.TreeRequest) (none wire.None, err error) {
	dir, _, err := c.resolveExisting(req.PathRef)
	if err != nil {
		return none, err
	}
	input := bufio.NewReaderSize(c, wire.MaxData)
	var modes []savedMode
	line, err := input.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, &modes)
	}
	if err != nil {
		return none, fmt.Errorf("read the modes of the exported tree: %w", err)
	}
	if err := removeContents(dir, ".", req.Exclude); err != nil {
		return none, err
	}
	if err := c.mergeArchive(dir, input, archive.MergeOptions{FIFOs: runtime.GOOS == "linux"}); err != nil {
		return none, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return none, err
	}
	defer func() { _ = root.Close() }()
	return none, restoreModes(root, modes)
}

// removeContents empties the directory name below top, except for the excluded paths and their parents. It follows no link.
func removeContents(top, name string, excluded []string) error {
	dir := filepath.Join(top, name)
	if info, err := os.Lstat(dir); err == nil && info.Mode()&0o700 != 0o700 {
		_ = os.Chmod(dir, info.Mode()|0o700) // if another user owns it, the removal reports the error
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		child := path.Join(name, entry.Name())
		if slices.Contains(excluded, child) {
			continue
		}
		if entry.IsDir() {
			if err := removeContents(top, child, excluded); err != nil {
				return err
			}
			if slices.ContainsFunc(excluded, func(excludedPath string) bool { return strings.HasPrefix(excludedPath, child+"/") }) {
				continue
			}
		}
		if err := os.Remove(filepath.Join(top, child)); err != nil {
			return err
		}
	}
	return nil
}
