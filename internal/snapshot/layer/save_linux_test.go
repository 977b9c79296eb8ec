package layer_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/snapshot/layer"
)

func TestSaveCopiesOnlyChanges(t *testing.T) {
	f := newFixture(t)
	live := f.newPlainTree("same/file", "", "dir/same", "", "dir/edited", "old", "dir/deleted", "")
	f.saveTree(live)
	expected := f.runScript(live, "printf new >dir/edited; rm dir/deleted")
	chain := f.saveTree(live)
	var paths []string
	requireSuccess(t, fs.WalkDir(os.DirFS(f.Path(chain[1])), ".", func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}))
	requireSameLines(t, "the second layer", paths, []string{".", "dir", "dir/deleted", "dir/edited"})
	f.requireTree(chain, expected)
}

// mountFilesystem mounts a new file system for the rest of the test, and returns its path.
func mountFilesystem(t *testing.T, filesystemType, options string) string {
	requireRoot(t)
	dir := t.TempDir()
	requireSuccess(t, unix.Mount("test", dir, filesystemType, 0, options))
	t.Cleanup(func() { requireSuccess(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

func TestSaveSeesWritesThroughASharedMapping(t *testing.T) {
	for name, createRoot := range map[string]func(*testing.T) string{
		"disk":  (*testing.T).TempDir,
		"tmpfs": func(t *testing.T) string { return mountFilesystem(t, "tmpfs", "") },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixtureIn(t, createRoot(t))
			live := f.newPlainTree("database", "0")
			for _, content := range []string{"12", "34"} {
				file, err := os.OpenFile(filepath.Join(live.LiveDir, "database"), os.O_RDWR, 0)
				requireSuccess(t, err)
				memory, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
				requireSuccess(t, errors.Join(err, file.Close()))
				requireEqual(t, memory[0] < content[0], true) // on tmpfs, a read makes the page writable
				memory[0] = content[0]
				requireEqual(t, f.readFile(f.saveTree(live), "database"), content[:1])
				chain := f.saveTree(live)
				requireSameLines(t, "a save without changes", f.saveTree(live), chain)
				memory[0] = content[1]
				requireSuccess(t, unix.Munmap(memory))
				requireEqual(t, f.readFile(f.saveTree(live), "database"), content[1:])
			}
		})
	}
}

func TestSaveOfAChangingTreeFollowsNoLink(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	outsideDir := f.newPlainTree("file", "outside").LiveDir
	live := f.newPlainTree("dir/file", "inside", "file", "inside")
	getPath := func(name string) string { return filepath.Join(live.LiveDir, name) }
	requireSuccess(t, errors.Join(os.Symlink(outsideDir, getPath("dir-link")), os.Symlink(outsideDir+"/file", getPath("file-link"))))
	ctx, stopMutator := context.WithCancel(t.Context())
	var mutator sync.WaitGroup
	mutator.Go(func() {
		for index := 0; ctx.Err() == nil; index++ {
			for _, name := range []string{"dir", "file"} {
				_ = unix.Renameat2(unix.AT_FDCWD, getPath(name), unix.AT_FDCWD, getPath(name+"-link"), unix.RENAME_EXCHANGE)
			}
			_ = os.RemoveAll(getPath(fmt.Sprint("temporary", (index+1)%4)))
			_ = os.MkdirAll(getPath(fmt.Sprint("temporary", index%4, "/child")), 0o755)
			_ = os.WriteFile(getPath("counter"), fmt.Append(nil, index%10), 0o644)
		}
	})
	defer mutator.Wait()
	defer stopMutator()
	for range 25 {
		f.saveTree(live)
	}
	stopMutator()
	mutator.Wait()
	f.requireTree(f.saveTree(live), f.runScript(live, ""))
	f.runScript(layer.SaveOptions{LiveDir: f.Dir()}, "! grep -rx outside layers")
}

func TestSaveDropsSocketsAndWhatTheyReplaced(t *testing.T) {
	f := newFixture(t)
	fork := f.newUpperTree(f.saveTree(f.newPlainTree("replaced", "")))
	for _, name := range []string{"replaced", "new"} {
		requireSuccess(t, unix.Mknod(filepath.Join(fork.LiveDir, name), unix.S_IFSOCK|0o600, 0))
	}
	f.runScript(layer.SaveOptions{Base: f.saveTree(fork)}, `test -z "$(ls -A 2>&1)"`)
}

func TestSaveIgnoresAnUnusableIndex(t *testing.T) {
	for name, breakIndex := range map[string]func(*fixture, layer.SaveOptions, layer.Chain) error{
		"truncated": func(_ *fixture, fork layer.SaveOptions, _ layer.Chain) error { return os.Truncate(fork.IndexPath, 300) },
		"collected layer": func(f *fixture, _ layer.SaveOptions, chain layer.Chain) error {
			return os.RemoveAll(filepath.Dir(f.Path(chain[1])))
		},
		"new directory": func(f *fixture, fork layer.SaveOptions, _ layer.Chain) error {
			return errors.Join(os.Rename(fork.LiveDir, f.newPath()), os.Mkdir(fork.LiveDir, 0o755))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			fork := f.newUpperTree(f.saveTree(f.newPlainTree("file", "base")))
			f.runScript(fork, "echo edited >file")
			requireSuccess(t, breakIndex(f, fork, f.saveTree(fork)))
			expected := f.runScript(fork, "touch new")
			f.requireTree(f.saveTree(fork), expected)
		})
	}
}

func TestSaveDoesNotAccumulateReplacedFiles(t *testing.T) {
	const fileSize = 3 << 20
	f := newFixture(t)
	live := f.newPlainTree()
	for index := range 6 {
		writeFiles(t, live.LiveDir, "database", strings.Repeat(strconv.Itoa(index), fileSize))
		if size := f.Size(f.saveTree(live)); size > 4*fileSize {
			t.Fatalf("save %d of %d bytes takes %d", index, fileSize, size)
		}
	}
}

func TestSaveWorksWhereWhiteoutsAreRefused(t *testing.T) {
	dir := mountFilesystem(t, "tmpfs", "")
	writeFiles(t, dir, "lower/file", "", "upper/file", "", "work/file", "")
	f := newFixtureIn(t, mountFilesystem(t, "overlay", fmt.Sprintf("lowerdir=%s/lower,upperdir=%[1]s/upper,workdir=%[1]s/work", dir)))
	live := f.newPlainTree("deleted", "", "kept", "")
	f.saveTree(live)
	expected := f.runScript(live, "rm deleted")
	requireSameLines(t, "the copy", f.runScript(f.materializeChain(f.saveTree(live)), ""), expected)
}

func TestSaveOnAFullDiskLeavesNothing(t *testing.T) {
	f := newFixtureIn(t, mountFilesystem(t, "tmpfs", "size=1m"))
	live := f.newPlainTree("large", strings.Repeat("x", 600<<10))
	_, err := f.session.Save(t.Context(), live)
	if !errors.Is(err, syscall.ENOSPC) || !strings.Contains(err.Error(), "is full") {
		t.Fatalf("Save returned %v, expected a full disk", err)
	}
	usage, err := f.Measure(t.Context(), f.Dir())
	requireSuccess(t, err)
	requireEqual(t, usage.ContentBytes, 0)
}

func TestUnreadableDirectoryIsAnError(t *testing.T) {
	const unmappedID = 54321
	requireRoot(t)
	f := newFixture(t)
	dir := strings.Repeat("deep/", 40) + "private" // deeper than there are workers
	live := f.newPlainTree(dir+"/file", "")
	path := filepath.Join(live.LiveDir, dir)
	requireSuccess(t, errors.Join(os.Chmod(path, 0o700), os.Chown(path, unmappedID, unmappedID)))
	_, measureErr := f.Measure(t.Context(), live.LiveDir)
	_, saveErr := f.session.Save(t.Context(), live)
	for _, err := range []error{measureErr, saveErr} {
		if !errors.Is(err, syscall.EACCES) || !strings.Contains(err.Error(), "deep/private") {
			t.Errorf("got %v, expected an error that names the directory", err)
		}
	}
}
