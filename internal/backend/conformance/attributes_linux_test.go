package conformance

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func TestWritesKeepExtendedAttributes(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isNative, func(t *testing.T, fixture *testbed.Fixture) {
		sandbox := openMountedSandbox(t, fixture)
		path := fixture.Write("project/file", "one\n")
		if err := unix.Setxattr(path, "user.tag", []byte("value"), 0); err != nil {
			testbed.Skip(t, "the file system has no extended attributes: "+err.Error())
		}
		testbed.Must(t, sandbox.WriteFile(t.Context(), "file", []byte("two\n")))
		testbed.Must(t, getError(sandbox.Files(berth.FileOptions{}).Edit(t.Context(), berth.Edit{Path: "file", Old: "two", New: "three"})))
		value := make([]byte, 16)
		size, err := unix.Getxattr(path, "user.tag", value)
		testbed.Must(t, err)
		testbed.Equal(t, string(value[:size]), "value")
	})
}

func TestCopyOntoAMountPointKeepsModeAndTime(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isNative, func(t *testing.T, fixture *testbed.Fixture) {
		mounted := fixture.Write("mounted", "old\n")
		source := fixture.Write("source", "new\n")
		modTime := time.Date(2001, 2, 3, 0, 0, 0, 0, time.UTC)
		testbed.Must(t, os.Chmod(source, 0o750))
		testbed.Must(t, os.Chtimes(source, modTime, modTime))
		fixture.OK("create", "--volume", mounted+":/workspace/"+filepath.Base(mounted))
		fixture.OK("cp", source, ":mounted")
		info, err := os.Stat(mounted)
		testbed.Must(t, err)
		testbed.Equal(t, info.Mode(), fs.FileMode(0o750))
		testbed.Equal(t, info.ModTime().UTC(), modTime)
	})
}
