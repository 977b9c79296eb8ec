package native_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// describeTree prints what a rename must keep of each entry below the current directory.
const describeTree = `python3 -Sc 'import os
for top, dirs, files in sorted(os.walk(".")):
    for path in [top] + [top + "/" + name for name in sorted(files)]:
        s = os.lstat(path)
        links = s.st_nlink if path != top else 0
        names = os.listxattr(path, follow_symlinks=False)
        print(path, oct(s.st_mode), s.st_uid, s.st_gid, s.st_size if path != top else 0, s.st_mtime_ns, links, names)'`

func TestDirectoryOfASnapshotCanBeRenamed(t *testing.T) {
	fixture := newFixture(t)
	fixture.OK("exec", `mkdir -p src/lib/deep src/readonly src/locked other/x third/y && echo a >src/a && ln src/a src/lib/link &&
		ln -s /nowhere src/symlink && mkfifo src/fifo && echo r >src/readonly/r && chmod 555 src/readonly && chmod 2750 src/lib &&
		echo l >src/locked/l && chmod 0 src/locked && python3 -Sc 'import os; os.setxattr("src/lib", "user.k", b"v")'`)
	expected := fixture.OK("exec", "(cd src && "+describeTree+")")
	fixture.OK("fork", "child")
	run := func(text string) string { return fixture.OK("exec", "--task", "child", text) }

	testbed.Equal(t, run(`python3 -Sc 'import os; os.rename("src/", "/workspace/other/moved")' && ls -A`), "other\nthird\n")
	testbed.Equal(t, run("(cd other/moved && "+describeTree+")"), expected)
	testbed.Equal(t, run("chmod 700 other/moved/locked && cat other/moved/locked/l"), "l\n")

	// The kernel's own checks still apply, and a failed rename changes nothing.
	testbed.Equal(t, run(`python3 -Sc 'import errno, os
try: os.rename("third", "other")
except OSError as e: print(errno.errorcode[e.errno])' && ls -A . third`), "ENOTEMPTY\n.:\nother\nthird\n\nthird:\ny\n")

	const atCwd, exchange = "-100", "2"
	testbed.Equal(t, run(`python3 -Sc 'import ctypes
print(ctypes.CDLL(None).renameat2(`+atCwd+`, b"third", `+atCwd+`, b"other", `+exchange+`))' && ls other third`),
		"0\nother:\ny\n\nthird:\nmoved\nx\n")

	fixture.OK("stop", "--task", "child")
	testbed.Equal(t, run("ls -A . other && cat third/moved/a"), ".:\nother\nthird\n\nother:\ny\na\n")
	testbed.Equal(t, fixture.OK("exec", "ls -A"), "other\nsrc\nthird\n")
}

func TestMovingAVolumesParentLeavesTheVolumeAlone(t *testing.T) {
	fixture := newFixture(t)
	hostFile := fixture.Write("volume/file", "host")
	fixture.OK("create", "--volume", filepath.Dir(hostFile)+":/workspace/parent/volume")
	fixture.OK("exec", "echo own >parent/own")
	fixture.OK("snapshot", "save", "saved")
	fixture.OK("snapshot", "restore", "saved", "--yes")

	testbed.Contains(t, fixture.Berth("exec", "mv parent moved").Stderr, "busy")
	testbed.Equal(t, fixture.OK("exec", "ls -A . parent"), ".:\nparent\n\nparent:\nown\nvolume\n")
	content, err := os.ReadFile(hostFile)
	testbed.Must(t, err)
	testbed.Equal(t, string(content), "host")
}
