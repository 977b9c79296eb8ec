package filetree

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/image/build/plan"
)

// FileList is what a plan.Selection matches, in the order in which it is copied.
type FileList struct {
	tree    *Tree
	unpack  bool
	entries []entry
}

// entry is a node with its name in the archive. A source file is called by its base name.
// A source directory is called ".", and the names of its descendants start with "./".
type entry struct {
	name string
	node *Node
}

// Select lists the files that selection matches. A path without wildcards must exist.
func (t *Tree) Select(selection plan.Selection) (*FileList, error) {
	exclude, err := newPatternSet(selection.Exclude)
	if err != nil {
		return nil, fmt.Errorf("--exclude: %w", err)
	}
	list := &FileList{tree: t, unpack: selection.Unpack}
	for _, sourcePath := range selection.Paths {
		w := &walker{tree: t, exclude: exclude, workerSlots: semaphore.NewWeighted(int64(2 * runtime.GOMAXPROCS(0)))}
		entries, err := w.selectPath(sourcePath, selection.KeepParents)
		if errors.Is(err, errNotFound) {
			return nil, t.newNotFoundError(sourcePath)
		}
		if err != nil {
			return nil, err
		}
		list.entries = append(list.entries, entries...)
	}
	return list, nil
}

var errNotFound = errors.New("not found")

func (t *Tree) newNotFoundError(sourcePath string) error {
	switch {
	case t.isChain:
		return fmt.Errorf("%s does not exist in the source stage or image", sourcePath)
	case t.ignore != nil:
		return fmt.Errorf("%s does not exist in the build context, or .dockerignore excludes it", sourcePath)
	}
	return fmt.Errorf("%s does not exist in the build context", sourcePath)
}

// walker lists the files of one source path.
type walker struct {
	tree    *Tree
	exclude *patternSet
	// include is nil, or matches includePattern, which is the part of the path that --parents keeps.
	include        *patternSet
	includePattern string
	// workerSlots bounds the goroutines that read directories.
	workerSlots *semaphore.Weighted
	// nodeCount is the number of nodes that have been read and not yet listed.
	nodeCount atomic.Int64
}

// filterState is the result of a walker's patterns for one path.
type filterState struct{ exclude, include matchState }

func (w *walker) selectPath(sourcePath string, keepParents bool) ([]entry, error) {
	isRequired := !hasWildcard(sourcePath)
	if keepParents {
		var err error
		if sourcePath, err = w.setIncludePattern(sourcePath); err != nil {
			return nil, err
		}
	}
	sources, err := w.tree.expandWildcards(sourcePath)
	if err != nil {
		return nil, err
	}
	var entries []entry
	for _, source := range sources {
		if !source.node.IsDir() {
			entries = append(entries, source)
			continue
		}
		top := &subtree{name: ".", node: source.node}
		hasSelectedChild, err := w.readChildren(top, filterState{})
		if err != nil {
			return nil, err
		}
		if hasSelectedChild || !source.node.ignoreState.isMatch && w.include == nil {
			entries = slices.Grow(entries, 1+int(w.nodeCount.Swap(0)))
			entries = appendSelected(append(entries, top.entry), top.children)
		}
	}
	if len(entries) == 0 && isRequired {
		return nil, errNotFound
	}
	return entries, nil
}

// setIncludePattern splits a path of --parents at "/./", and returns the directory that the rest is relative to.
func (w *walker) setIncludePattern(sourcePath string) (baseDir string, err error) {
	baseDir, pattern, hasBaseDir := strings.Cut(sourcePath, "/./")
	if !hasBaseDir {
		baseDir = "/"
		pattern = sourcePath
	}
	if w.includePattern = path.Join("/", pattern)[1:]; w.includePattern != "" {
		w.include, err = newPatternSet([]string{w.includePattern})
	}
	return baseDir, err
}

// expandWildcards returns the files that pattern matches, after following symbolic links, with the base names that matched.
func (t *Tree) expandWildcards(pattern string) ([]entry, error) {
	matches := []entry{{name: ".", node: t.Root}}
	for component := range strings.SplitSeq(path.Join("/", pattern)[1:], "/") {
		var nextMatches []entry
		for _, parent := range matches {
			names, err := t.matchNames(parent.node, component)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", pattern, err)
			}
			for _, name := range names {
				node, missing, err := t.Resolve(parent.node, name)
				if err != nil {
					return nil, err
				}
				if len(missing) == 0 {
					nextMatches = append(nextMatches, entry{name: name, node: node})
				}
			}
		}
		matches = nextMatches
	}
	return matches, nil
}

func (t *Tree) matchNames(dir *Node, pattern string) ([]string, error) {
	if !strings.ContainsAny(pattern, `*?[\`) || !dir.IsDir() {
		return []string{pattern}, nil
	}
	children, err := t.readChildren(dir, nil)
	var names []string
	for _, child := range children {
		isMatch, err := path.Match(pattern, path.Base(child.Path))
		if err != nil {
			return nil, err
		}
		if isMatch {
			names = append(names, path.Base(child.Path))
		}
	}
	return names, err
}

// subtree is a file with its descendants.
type subtree struct {
	entry
	children []subtree
	// isSelected is set for a file that the patterns select, and for its parents.
	isSelected bool
	err        error
}

// appendSelected appends the selected entries of subtrees to entries, parents first.
func appendSelected(entries []entry, subtrees []subtree) []entry {
	for index := range subtrees {
		if top := &subtrees[index]; top.isSelected {
			entries = appendSelected(append(entries, top.entry), top.children)
		}
	}
	return entries
}

// readChildren fills dir.children, and reports whether any is selected. It reads subdirectories concurrently.
func (w *walker) readChildren(dir *subtree, state filterState) (hasSelectedChild bool, err error) {
	nodes, err := w.tree.readChildren(dir.node, nil)
	if errors.Is(err, fs.ErrPermission) && dir.node.ignoreState.isMatch {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	w.nodeCount.Add(int64(len(nodes)))
	dir.children = make([]subtree, len(nodes))
	var workers sync.WaitGroup
	for index, node := range nodes {
		child := &dir.children[index]
		child.entry = entry{name: dir.name + "/" + path.Base(node.Path), node: node}
		if node.IsDir() && w.workerSlots.TryAcquire(1) {
			workers.Go(func() {
				child.err = w.readSubtree(child, state)
				w.workerSlots.Release(1)
			})
		} else {
			child.err = w.readSubtree(child, state)
		}
	}
	workers.Wait()
	for index := range dir.children {
		if err := dir.children[index].err; err != nil {
			return false, err
		}
		hasSelectedChild = hasSelectedChild || dir.children[index].isSelected
	}
	return hasSelectedChild, nil
}

// readSubtree sets top.isSelected, and reads the descendants if any of them may be selected.
func (w *walker) readSubtree(top *subtree, parentState filterState) (err error) {
	relativePath := strings.TrimPrefix(top.name, "./")
	var state filterState
	if state.exclude, err = w.exclude.match(relativePath, parentState.exclude); err != nil {
		return fmt.Errorf("--exclude: %w", err)
	}
	if state.include, err = w.include.match(relativePath, parentState.include); err != nil {
		return fmt.Errorf("%s: %w", w.includePattern, err)
	}
	isIncluded := w.include == nil || state.include.isMatch
	hasSelectedChild := false
	if top.node.IsDir() && (isIncluded || canMatchBelow(w.includePattern, relativePath)) &&
		(!state.exclude.isMatch || w.exclude.hasExceptionBelow(relativePath)) {
		hasSelectedChild, err = w.readChildren(top, state)
	}
	isCopyable := top.node.IsDir() || top.node.IsRegular() || top.node.IsSymlink() || top.node.Stat.Mode&unix.S_IFMT == unix.S_IFIFO
	top.isSelected = hasSelectedChild || isCopyable && isIncluded && !state.exclude.isMatch && !top.node.ignoreState.isMatch
	return err
}
