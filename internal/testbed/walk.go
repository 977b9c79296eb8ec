package testbed

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// WalkLiveDir is filepath.WalkDir for a tree from which a background process, such as the collector of layers,
// may be deleting entries. It skips those.
func WalkLiveDir(root string, visit fs.WalkDirFunc) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		err = visit(path, entry, err)
		if path != root && errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

// FindInState returns the files in the state root that contain text, outside the directories with excludedNames.
func (s *Fixture) FindInState(text string, excludedNames ...string) (paths []string) {
	s.t.Helper()
	Must(s.t, WalkLiveDir(s.Home, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && slices.Contains(excludedNames, entry.Name()) {
			return fs.SkipDir
		}
		if !entry.Type().IsRegular() {
			return nil
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(text)) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}
