package projectcopy

import (
	"context"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire/worktree"
)

// dropNewWorktrees returns paths without the new files of the linked worktrees that the sandbox has made in the copy, since those
// repeat the whole project. It keeps a worktree that selection names or is inside of, sets omittedWorktrees, and reports new clones.
func (o *operation) dropNewWorktrees(ctx context.Context, paths, selection []string) ([]string, error) {
	isVisited := map[string]bool{}
	var gitPaths []string
	for _, name := range paths {
		for _, dir := range listParents(name) {
			if _, isCopied := o.baseline.Heads[dir+"/"]; !isCopied && !isVisited[dir] && o.baseline.files[name] == nil {
				isVisited[dir] = true
				gitPaths = append(gitPaths, dir+"/.git")
			}
		}
	}
	var repositoryDirs []string
	o.omittedWorktrees = nil
	err := o.Guest.withUnreadableEntries().read(ctx, gitPaths, func(entry worktree.Entry, content io.Reader) error {
		pointer, err := io.ReadAll(io.LimitReader(content, maxGitPointerBytes))
		if err != nil {
			return err
		}
		dir := path.Dir(entry.Path)
		isSelected := slices.ContainsFunc(selection, func(name string) bool { return fstree.IsWithin(name, dir) })
		switch {
		case isWorktreePointer(string(pointer)) && !isSelected:
			o.omittedWorktrees = append(o.omittedWorktrees, dir)
		case entry.IsFile() || entry.IsDir():
			repositoryDirs = append(repositoryDirs, dir)
		}
		_, err = io.Copy(io.Discard, content)
		return err
	})
	if len(repositoryDirs) > 0 {
		o.Notify("these are repositories that the sandbox made, so their files count as new plain files, without their commits; " +
			"to leave one out, add it to .gitignore: " + formatPaths(repositoryDirs))
	}
	if len(o.omittedWorktrees) > 0 {
		o.Notify("left out, because they are git worktrees; to take the work of one, commit it, and merge its branch in the sandbox: " +
			formatPaths(o.omittedWorktrees))
	}
	return slices.DeleteFunc(paths, func(name string) bool {
		return o.baseline.files[name] == nil && fstree.IsWithinAny(name, o.omittedWorktrees)
	}), err
}

// maxGitPointerBytes bounds the part of a .git file that is parsed.
const maxGitPointerBytes = 8 << 10

// isWorktreePointer reports whether the content of a .git file is that of a linked worktree, and not of a submodule.
func isWorktreePointer(content string) bool {
	gitDir, isPointer := strings.CutPrefix(strings.TrimSpace(content), "gitdir: ")
	return isPointer && path.Base(path.Dir(gitDir)) == "worktrees"
}
