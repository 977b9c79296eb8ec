package workspace

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Nothing can be mounted on a path that is absent. So a git directory gets a placeholder, with contents that
// change nothing, for each file by which git would take its settings from elsewhere, and for its hooks.
const (
	// commondirPlaceholder names the git directory itself. libgit2 takes a path for relative only if it starts with ./ or ../.
	commondirPlaceholder = "./\n"
	// version1Commondir is the placeholder of Berth 1.0, with which libgit2 cannot open the repository.
	version1Commondir = ".\n"
	// hooksMarker is in a hooks directory that is a placeholder.
	hooksMarker = "hooks/.created-by-berth"
	// createdDirsName, in a git directory, lists the placeholders for core.hooksPath. Git would show a marker in the working tree.
	createdDirsName = "berth-created-directories"
)

// createPlaceholder writes content to name if that is absent, and reports whether name exists.
func createPlaceholder(root *os.Root, name, content string) (exists bool, err error) {
	if _, err = root.Lstat(name); errors.Is(err, fs.ErrNotExist) {
		err = writeAtomically(root, name, content, 0o644)
	}
	if isUnwritable(err) {
		return false, nil
	}
	return err == nil, err
}

// isUnwritable reports whether err shows a directory that the user cannot write, and so neither can the sandbox.
func isUnwritable(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
}

// createHooksPlaceholder gives the git directory dir a hooks directory, and reports whether it has one.
func createHooksPlaceholder(root *os.Root, dir string) (exists bool, err error) {
	switch err := root.Mkdir(dir+"/hooks", 0o755); {
	case err == nil:
		_ = root.WriteFile(dir+"/"+hooksMarker, nil, 0o644) // without it, an empty directory is left behind
	case isUnwritable(err):
		return false, nil
	case !errors.Is(err, fs.ErrExist):
		return false, err
	}
	return true, nil
}

// createDirPlaceholders creates the directory name in project, with its parents, and lists the new ones in repository.
func createDirPlaceholders(project *os.Root, name string, repository gitDirectory) error {
	listName := repository.name + "/" + createdDirsName
	list := string(readRegularFile(repository.root, listName))
	initialLength := len(list)
	for dir := name; dir != "."; dir = filepath.Dir(dir) {
		if _, err := project.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
			list += filepath.Join(project.Name(), dir) + "\n"
		}
	}
	if len(list) == initialLength {
		return nil
	}
	if err := writeAtomically(repository.root, listName, list, 0o644); err != nil {
		return err
	}
	return project.MkdirAll(name, 0o755)
}

// removeDirPlaceholders deletes the directories that createDirPlaceholders made in project, if they are empty.
func removeDirPlaceholders(project *os.Root, repository gitDirectory) {
	listName := repository.name + "/" + createdDirsName
	for line := range strings.Lines(string(readRegularFile(repository.root, listName))) {
		name, _ := strings.CutPrefix(strings.TrimSuffix(line, "\n"), project.Name()+"/")
		if info, err := project.Lstat(name); err == nil && info.IsDir() {
			_ = project.Remove(name)
		}
	}
	_ = repository.root.Remove(listName) // most have none
}

// writeAtomically makes a file appear whole, since git stops at an empty commondir.
func writeAtomically(project *os.Root, name, content string, mode fs.FileMode) error {
	tempName := name + "." + rand.Text()
	defer func() { _ = project.Remove(tempName) }()
	if err := project.WriteFile(tempName, []byte(content), mode); err != nil {
		return err
	}
	return project.Rename(tempName, name)
}

// hasContent reports whether name is a regular file that holds exactly content.
func hasContent(project *os.Root, name, content string) bool {
	info, err := project.Lstat(name)
	return err == nil && info.Mode().IsRegular() && info.Size() == int64(len(content)) && string(readRegularFile(project, name)) == content
}

// repairCommondir rewrites version1Commondir in dir, and reports whether it found that.
// It writes in place, since replacing the file would drop the guard of a running sandbox.
func repairCommondir(project *os.Root, dir string) (bool, error) {
	if !hasContent(project, dir+"/commondir", version1Commondir) {
		return false, nil
	}
	f, err := project.OpenFile(dir+"/commondir", os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return true, err
	}
	_, err = f.WriteString(commondirPlaceholder)
	return true, errors.Join(err, f.Close())
}

// Repair makes a repository that Berth 1.0 mounted readable to libgit2, and reports whether it needed that.
func Repair(project string) (needed bool, err error) {
	err = forEachRepository(project, func(_ *os.Root, repository gitDirectory) error {
		found, err := repairCommondir(repository.root, repository.name)
		needed = needed || found
		return err
	})
	return needed, err
}

// RemovePlaceholders deletes what PlanMounts has created for project. Deleting a file drops each mount on it, so it spares
// a git directory for which isInUse is true, or that any process on this machine has guarded, as a sandbox of another state root would.
func RemovePlaceholders(project string, isInUse func(gitDir string) bool) error {
	return forEachRepository(project, func(projectRoot *os.Root, repository gitDirectory) error {
		root := repository.root
		dir := repository.name
		hasCommondir := hasContent(root, dir+"/commondir", commondirPlaceholder) || hasContent(root, dir+"/commondir", version1Commondir)
		guardedPath := repository.getPath("commondir")
		if repository.usesReftable() {
			guardedPath = repository.getPath()
		} else if !hasCommondir {
			return nil
		}
		if isInUse(repository.getPath()) || isMountSource(guardedPath) {
			return nil
		}
		removeDirPlaceholders(projectRoot, repository)
		if root.Remove(dir+"/"+hooksMarker) == nil {
			_ = root.Remove(dir + "/hooks") // only if it is empty
		}
		for _, gitDir := range append(repository.listWorktrees(), repository) {
			if name := gitDir.name + "/config.worktree"; hasContent(root, name, "") {
				if err := root.Remove(name); err != nil {
					return err
				}
			}
		}
		return root.RemoveAll(dir + "/commondir")
	})
}

// forEachRepository calls fn with each git directory that PlanMounts may have guarded. A project that has been deleted is no error.
func forEachRepository(project string, fn func(projectRoot *os.Root, repository gitDirectory) error) error {
	projectRoot, err := os.OpenRoot(project)
	if err != nil {
		return nil //nolint:nilerr // nothing can be cleaned there
	}
	defer func() { _ = projectRoot.Close() }()
	var topDirs []gitDirectory
	for _, name := range findGitDirs(projectRoot) {
		topDirs = append(topDirs, gitDirectory{projectRoot, name})
	}
	if commonDir := findExternalCommonDir(project); commonDir != "" {
		if root, err := os.OpenRoot(commonDir); err == nil {
			defer func() { _ = root.Close() }()
			topDirs = append(topDirs, gitDirectory{root, "."})
		}
	}
	for _, top := range topDirs {
		err := walkGitDirs(top.root, top.name, func(dir string, isRepository bool) error {
			if !isRepository {
				return nil
			}
			return fn(projectRoot, gitDirectory{top.root, dir})
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // another process may be removing them too
			return fmt.Errorf("clean up the repository in %s: %w", top.getPath(), err)
		}
	}
	return nil
}
