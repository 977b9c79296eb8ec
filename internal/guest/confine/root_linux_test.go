package confine

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/wire"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// makeTempDir returns a directory whose path has no symlink.
func makeTempDir(t *testing.T) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	requireNoError(t, err)
	return dir
}

func TestMountPointIsCreatedWithItsParents(t *testing.T) {
	dir := makeTempDir(t)
	for name, fileType := range map[string]uint32{"a/b/directory": unix.S_IFDIR, "c/d/file": unix.S_IFREG, "c/device": unix.S_IFCHR} {
		path := filepath.Join(dir, name)
		for range 2 { // the second time, it exists
			fd, err := openOrCreatePath(path, fileType)
			requireNoError(t, err)
			requireNoError(t, unix.Close(fd))
		}
		info, err := os.Lstat(path)
		requireNoError(t, err)
		if isDir := fileType == unix.S_IFDIR; info.IsDir() != isDir || info.Mode().IsRegular() == isDir {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
	}
}

func TestMountPointBehindASymlinkIsRejected(t *testing.T) {
	dir := makeTempDir(t)
	target := makeTempDir(t)
	requireNoError(t, os.Symlink(target, dir+"/link"))
	requireNoError(t, os.Symlink(target+"/missing", dir+"/dangling"))
	for _, name := range []string{"link", "link/new", "link/new/nested", "dangling", "dangling/new"} {
		if _, err := openOrCreatePath(filepath.Join(dir, name), unix.S_IFDIR); !errors.Is(err, errSymlink) {
			t.Errorf("%s: got %v, expected %v", name, err, errSymlink)
		}
	}
	var b rootBuilder
	if err := b.installEntry(wire.Entry{Kind: wire.Text, Target: dir + "/link/file"}, noMount); !errors.Is(err, errSymlink) {
		t.Errorf("a text entry: got %v, expected %v", err, errSymlink)
	}
	if entries, _ := os.ReadDir(target); len(entries) > 0 {
		t.Errorf("%s was created through a symlink", entries[0].Name())
	}
}

func TestTextAndSymlinkEntriesNeedNoMount(t *testing.T) {
	dir := makeTempDir(t)
	var b rootBuilder
	requireNoError(t, b.addEntry(wire.Entry{Kind: wire.Text, Target: dir + "/etc/hostname", Source: "sandbox\n"}))
	requireNoError(t, b.addEntry(wire.Entry{Kind: wire.Symlink, Target: dir + "/run/name", Source: "../etc/hostname"}))
	if content, err := os.ReadFile(dir + "/run/name"); string(content) != "sandbox\n" {
		t.Errorf("got %q, %v", content, err)
	}
}

func TestMaskOfAMissingPathCreatesNothing(t *testing.T) {
	dir := makeTempDir(t)
	requireNoError(t, os.WriteFile(dir+"/file", nil, 0o600))
	var b rootBuilder
	for _, name := range []string{"missing", "missing/child", "file/child"} {
		requireNoError(t, b.addEntry(wire.Entry{Kind: wire.Mask, Target: filepath.Join(dir, name)}))
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("got %v, expected only file", entries)
	}
}

func TestExecRequiresAPIDNamespace(t *testing.T) {
	if os.Getpid() == 1 {
		t.Skip("the test process is PID 1")
	}
	if err := Exec(wire.Jail{}, nil, nil); err == nil || !strings.Contains(err.Error(), "namespaces") {
		t.Errorf("got %v", err)
	}
}
