package worktree

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/berth/berth/internal/wire/ignore"
)

// TempPrefix starts the names of Berth's temporary files in a project. A walk skips them.
const TempPrefix = ".berth-temp-"

// Walker visits the files of a tree that git would not ignore. It never enters a .git.
type Walker struct {
	// BaseRules apply beneath the tree's own.
	BaseRules *ignore.Rules
	// Include holds the patterns, in the syntax of .gitignore, of files that are visited even if they are ignored.
	Include []string
	// Exclude lists the paths that are skipped.
	Exclude []string
	// VisitFile is called for each file and link. isIncluded means that it matches Include.
	VisitFile func(name string, isIncluded bool) error
	// VisitDir, if set, is called for each directory below the root that is not ignored, and reports whether to enter it.
	VisitDir func(name string, isRepository bool) (bool, error)
	// VisitUnreadableDir, if set, is called for each directory below the root that may not be listed, which is otherwise an error.
	VisitUnreadableDir func(name string) error

	root     *Root
	includes *ignore.Rules
}

// walkState is what a directory passes on to its entries.
type walkState struct {
	rules                 *ignore.Rules
	isIgnored, isIncluded bool
}

// Walk visits the files of root.
func (w Walker) Walk(root *Root) error {
	w.root = root
	if len(w.Include) > 0 {
		w.includes = w.includes.AddText(root.path+"/", strings.Join(w.Include, "\n"))
	}
	return w.walkDir("", walkState{rules: w.BaseRules})
}

func (w *Walker) walkDir(prefix string, state walkState) error {
	children, err := w.root.ReadDir(prefix)
	if err != nil {
		if IsAbsent(err) || state.isIgnored && !state.isIncluded {
			return nil
		}
		if errors.Is(err, fs.ErrPermission) && prefix != "" && w.VisitUnreadableDir != nil {
			return w.VisitUnreadableDir(strings.TrimSuffix(prefix, "/"))
		}
		return err
	}
	hasChild := func(name string) bool {
		return slices.ContainsFunc(children, func(child Entry) bool { return child.Path == name })
	}
	isRepository := hasChild(".git")
	if prefix != "" && w.VisitDir != nil && !state.isIgnored {
		if shouldEnter, err := w.VisitDir(strings.TrimSuffix(prefix, "/"), isRepository); !shouldEnter || err != nil {
			return err
		}
	}
	dir := w.root.path + "/" + prefix
	if !state.isIgnored {
		state.rules = state.rules.Enter(dir, isRepository, hasChild(".gitignore"))
	}
	for _, child := range children {
		base := child.Path
		fullPath := dir + base
		name := fullPath[len(w.root.path)+1:]
		if base == ".git" || strings.HasPrefix(base, TempPrefix) || slices.Contains(w.Exclude, name) {
			continue
		}
		childState := state
		childState.isIncluded = state.isIncluded || w.includes.Match(fullPath, base, child.IsDir())
		childState.isIgnored = state.isIgnored || state.rules.Match(fullPath, base, child.IsDir())
		switch {
		case child.IsDir() && (!childState.isIgnored || w.includes != nil):
			err = w.walkDir(name+"/", childState)
		case childState.isIgnored && !childState.isIncluded:
		case child.IsFile():
			err = w.VisitFile(name, childState.isIncluded)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
