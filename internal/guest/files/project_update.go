package files

import (
	"bufio"
	"fmt"
	"io/fs"
	"path"
	"strconv"

	"github.com/berth/berth/internal/wire/worktree"
)

// stagingDir, at the top of a project, holds the new files of an update. The next update deletes that of a guest that was killed.
const stagingDir = worktree.TempPrefix + "staging"

// projectUpdate writes every new file and directory before it replaces any file, so that a full disk changes nothing.
type projectUpdate struct {
	root    *worktree.Root
	entries []worktree.Entry
	// createdDirs lists the outermost directories that staging has made.
	createdDirs []string
}

func getStagedPath(index int) string { return stagingDir + "/" + strconv.Itoa(index) }

// updateProjectFiles replaces or deletes the file of each entry in input, and returns the entries as written.
func updateProjectFiles(root *worktree.Root, input *bufio.Reader, force bool) (results []byte, err error) {
	update := projectUpdate{root: root}
	update.removeStagingDir()
	defer func() {
		update.removeStagingDir()
		if err != nil {
			for _, dir := range update.createdDirs {
				removeEmptyTree(root, dir)
			}
		}
	}()
	if err := worktree.ReadEntries(input, func(entry worktree.Entry) error { return update.stageEntry(entry, input) }); err != nil {
		return nil, err
	}
	for index, entry := range update.entries {
		if entry.IsDir() {
			entry, err = root.Create(entry, nil)
		} else {
			entry, err = replaceProjectFile(root, entry, getStagedPath(index), force)
		}
		if err != nil {
			return nil, err
		}
		results = worktree.AppendEntry(results, entry)
	}
	return results, nil
}

func (u *projectUpdate) removeStagingDir() {
	children, _ := u.root.ReadDir(stagingDir + "/") // it is usually absent or empty
	for _, child := range children {
		_ = u.root.Remove(stagingDir + "/" + child.Path) // or the next update does
	}
	u.root.RemoveEmptyDir(stagingDir)
	u.root.Reset()
}

func (u *projectUpdate) stageEntry(entry worktree.Entry, input *bufio.Reader) error {
	staged := entry
	staged.Path = getStagedPath(len(u.entries))
	u.entries = append(u.entries, entry)
	if !entry.IsFile() {
		return nil
	}
	if _, err := u.root.Create(staged, input); err != nil {
		return fmt.Errorf("stage %s: %w", entry.Path, err)
	}
	return u.createParents(entry.Path)
}

// createParents makes the missing directories of name, unless a file that the update deletes is in their place.
func (u *projectUpdate) createParents(name string) error {
	outermostDir := ""
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		existing, err := u.root.Stat(dir)
		if existing.IsDir() {
			break
		}
		if err != nil || existing.Mode != 0 {
			return err
		}
		outermostDir = dir
	}
	if outermostDir == "" {
		return nil
	}
	u.createdDirs = append(u.createdDirs, outermostDir)
	_, _, err := u.root.OpenParent(name, true)
	return err
}

// removeEmptyTree deletes dir if it is a directory with no file below it.
func removeEmptyTree(root *worktree.Root, dir string) {
	children, _ := root.ReadDir(dir + "/") // it is usually no directory
	for _, child := range children {
		if child.IsDir() {
			removeEmptyTree(root, dir+"/"+child.Path)
		}
	}
	root.RemoveEmptyDir(dir)
}

// replaceProjectFile renames stagedPath to the file of entry, or deletes that file. Unless force is set, it must have entry's stamp.
func replaceProjectFile(root *worktree.Root, entry worktree.Entry, stagedPath string, force bool) (worktree.Entry, error) {
	if entry.IsFile() {
		removeEmptyTree(root, entry.Path)
	}
	current, err := root.Stat(entry.Path)
	switch {
	case err != nil:
	case current.IsDir():
		err = fmt.Errorf("%s is a directory with ignored files in the sandbox; delete it there: %w", entry.Path, fs.ErrExist)
	case !force && !current.Stamp.HasSameMetadata(entry.Stamp):
		err = fmt.Errorf("%s has changed in the sandbox meanwhile: %w", entry.Path, fs.ErrExist)
	case entry.IsFile():
		err = root.Rename(stagedPath, entry.Path, true)
	default:
		err = root.Remove(entry.Path)
		root.RemoveEmptyParents(entry.Path)
	}
	if err != nil {
		return entry, err
	}
	return root.Stat(entry.Path)
}
