package projectcopy

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// editor makes seeded random edits, on so few names that they often collide.
type editor struct {
	*rand.Rand
	t         *testing.T
	lineCount int
}

// choosePath returns a path whose parents in dir are real directories.
func (e *editor) choosePath(dir string) string {
	names := []string{"a", "b", "c d", "é"}
	for range e.IntN(3) {
		dir = filepath.Join(dir, names[e.IntN(len(names))])
		if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
			requireNoError(e.t, os.RemoveAll(dir))
			requireNoError(e.t, os.Mkdir(dir, 0o755))
		}
	}
	return filepath.Join(dir, names[e.IntN(len(names))])
}

// createLine returns a line that no other edit has.
func (e *editor) createLine() string {
	e.lineCount++
	return fmt.Sprintf("line %d.\n", e.lineCount)
}

func (e *editor) createFile(path string) {
	requireNoError(e.t, os.RemoveAll(path))
	var content strings.Builder
	for range e.IntN(30) {
		content.WriteString(e.createLine())
	}
	if e.IntN(6) == 0 {
		content.WriteByte(0)
	}
	requireNoError(e.t, os.WriteFile(path, []byte(content.String()), 0o644))
}

func (e *editor) editTree(dir string, editCount int) {
	for range editCount {
		names := slices.Sorted(maps.Keys(readTree(e.t, dir)))
		if len(names) == 0 || e.IntN(5) == 0 {
			e.createFile(e.choosePath(dir))
			continue
		}
		path := filepath.Join(dir, names[e.IntN(len(names))])
		info, err := os.Lstat(path)
		requireNoError(e.t, err)
		switch kind := e.IntN(9); {
		case kind == 0 || !info.Mode().IsRegular():
			err = os.Remove(path)
		case kind == 1:
			err = os.Chmod(path, info.Mode()^0o111)
		case kind == 2:
			requireNoError(e.t, os.Remove(path))
			err = os.Symlink(strings.TrimSpace(e.createLine()), path)
		case kind == 3:
			err = os.Rename(path, filepath.Join(dir, strings.TrimSpace(e.createLine())))
		default:
			content, _ := os.ReadFile(path)
			lines := strings.SplitAfter(string(content), "\n")
			err = os.WriteFile(path, []byte(strings.Join(slices.Insert(lines, e.IntN(len(lines)), e.createLine()), "")), 0o644)
		}
		requireNoError(e.t, err)
	}
}

// listLines returns the lines of all files and links, which identify the edits that made them.
func listLines(tree map[string]string) map[string]bool {
	lines := map[string]bool{}
	for _, description := range tree {
		for _, part := range strings.Split(description, "line ")[1:] {
			number, _, _ := strings.Cut(part, ".")
			lines[number] = true
		}
	}
	return lines
}

func runSeeds(t *testing.T, seedCount uint64, test func(*testing.T, *fixture, *editor)) {
	t.Parallel()
	for seed := range seedCount {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := newFixture(t, "")
			edits := &editor{Rand: rand.New(rand.NewPCG(seed, 0)), t: t} //nolint:gosec // the values need not be secret
			for range 10 {
				edits.createFile(edits.choosePath(f.hostDir))
			}
			requireNoError(t, f.Create(t.Context()))
			test(t, f, edits)
		})
	}
}

func TestRandomEditsMakeBothTreesEqual(t *testing.T) {
	runSeeds(t, 20, func(t *testing.T, f *fixture, edits *editor) {
		for range 4 {
			sourceDir := f.guestDir
			merge := func(ctx context.Context) (Result, error) { return f.Apply(ctx, nil) }
			if edits.IntN(3) == 0 {
				sourceDir = f.hostDir
				merge = func(ctx context.Context) (Result, error) { return f.Sync(ctx, false) }
			}
			edits.editTree(sourceDir, 8)
			expected := readTree(t, sourceDir)
			result, err := merge(t.Context())
			requireEqual(t, formatResult(Result{Conflicts: result.Conflicts}, err), "")
			requireSameTree(t, readTree(t, f.hostDir), expected)
			requireSameTree(t, readTree(t, f.guestDir), expected)
			requireEqual(t, formatChanges(f.Diff(t.Context(), nil, nil)), "")
		}
	})
}

func TestConcurrentEditsAreNeverLost(t *testing.T) {
	runSeeds(t, 60, func(t *testing.T, f *fixture, edits *editor) {
		baseLines := listLines(readTree(t, f.hostDir))
		edits.editTree(f.hostDir, 3)
		edits.editTree(f.guestDir, 3)
		hostTree := readTree(t, f.hostDir)
		guestTree := readTree(t, f.guestDir)
		result, err := f.Apply(t.Context(), nil)
		requireNoError(t, err)
		mergedTree := readTree(t, f.hostDir)
		if len(result.Conflicts) > 0 {
			requireSameTree(t, mergedTree, hostTree)
			return
		}
		mergedLines := listLines(mergedTree)
		// A file that one side renames is kept, even if the other side deletes it.
		unrenamedTree := maps.Clone(mergedTree)
		maps.DeleteFunc(unrenamedTree, func(name, _ string) bool { return strings.HasPrefix(name, "line ") })
		unrenamedLines := listLines(unrenamedTree)
		for _, side := range []map[string]bool{listLines(hostTree), listLines(guestTree)} {
			for line := range side {
				if !baseLines[line] && !mergedLines[line] {
					t.Errorf("the new line %s is lost", line)
				}
			}
			for line := range baseLines {
				if !side[line] && unrenamedLines[line] {
					t.Errorf("the deleted line %s is back", line)
				}
			}
		}
		result, err = f.Sync(t.Context(), false)
		requireEqual(t, formatResult(Result{Conflicts: result.Conflicts}, err), "")
		requireSameTree(t, readTree(t, f.guestDir), mergedTree)
	})
}
