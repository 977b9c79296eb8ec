package search

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/ignore"
)

// filter is a glob. One without a slash matches names, and one with a slash
// matches paths from the root.
type filter struct {
	glob              string
	negated, anchored bool
	fold              bool
}

func newFilter(req wire.SearchRequest) (f filter, err error) {
	f.glob, f.negated = strings.CutPrefix(req.Glob, "!")
	if f.fold = req.IgnoreCase && req.Pattern == ""; f.fold {
		f.glob = strings.ToLower(f.glob)
	}
	f.anchored = strings.Contains(f.glob, "/")
	if strings.HasSuffix(f.glob, "/") {
		f.glob += "**"
	}
	if f.glob = strings.TrimPrefix(f.glob, "./"); len(f.glob) > 4096 || strings.Count(f.glob, "{") > 8 || !doublestar.ValidatePattern(f.glob) {
		err = wire.Errorf(wire.Invalid, "%.100q is not a glob such as *.go, *.{js,ts} or src/**/test_*.py", req.Glob)
	}
	return f, err
}

func (f filter) matches(path, fromRoot, name string) bool {
	if f.glob == "" {
		return true
	}
	if f.glob[0] == '/' {
		name = path
	} else if f.anchored {
		name = fromRoot
	}
	if f.fold {
		name = strings.ToLower(name)
	}
	return doublestar.MatchUnvalidated(f.glob, name) != f.negated
}

// walker lists a tree's files in the order of their paths' elements. It follows no symlink.
type walker struct {
	*Job
	filter              filter
	onFile              func(path string) error
	ignored, unreadable int
}

type entry struct {
	name string
	kind fs.FileMode
}

// walk takes a directory's path with a final slash.
func (w *walker) walk(ctx context.Context, dir string, rules *ignore.Rules) error {
	var entries []entry
	err := w.Gate.Do(ctx, func() (err error) {
		entries, err = listDirectory(dir)
		if !w.NoIgnore {
			has := func(name string) bool {
				return slices.ContainsFunc(entries, func(e entry) bool { return e.name == name })
			}
			rules = rules.Enter(dir, has(".git"), has(".gitignore"))
		}
		return err
	})
	root := withTrailingSlash(w.Root)
	if ctx.Err() != nil || err != nil && dir == root {
		return err
	}
	if err != nil {
		w.unreadable++
	}
	for _, e := range entries {
		err = nil
		switch path := dir + e.name; {
		case e.name == ".git" || path == "/proc" || path == "/sys" || path == "/dev":
		case !e.kind.IsDir() && !w.filter.matches(path, path[len(root):], e.name):
		case rules.Match(path, e.name, e.kind.IsDir()):
			w.ignored++
		case e.kind.IsDir():
			err = w.walk(ctx, path+"/", rules)
		case e.kind.IsRegular() || w.Pattern == "":
			err = w.onFile(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func listDirectory(path string) (entries []entry, err error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	for err == nil {
		var dirEntries []fs.DirEntry
		dirEntries, err = dir.ReadDir(1024)
		for _, e := range dirEntries {
			entries = append(entries, entry{e.Name(), e.Type()})
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	return entries, err
}
