package conformance

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestLifecycleLeavesOnlyAuditRecord(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, func(target testbed.Target) bool {
		return isNative(target) || target.Name == "docker-busybox" || target.Name == "podman"
	}, func(t *testing.T, fixture *testbed.Fixture) {
		temporary := filepath.Join(fixture.Dir, "tmp")
		fixture.Write("tmp/.keep", "")
		fixture.Env = append(fixture.Env, "TMPDIR="+temporary)
		for _, args := range [][]string{
			{"exec", "echo data >file"}, {"jobs", "start", "sleep 600"}, {"snapshot", "save", "s"}, {"fork", "copy", "--snapshot", "s"}, {"rm", "--yes"},
			{"rm", "--purge", "--yes"}, {"rm", "--purge", "--yes", "--task", "copy"},
		} {
			fixture.OK(args...)
		}
		if fixture.Target.Name == testbed.NativeImage {
			fixture.OK("image", "rm", testbed.Debian)
			testbed.Must(t, os.Remove(filepath.Join(fixture.OpenImageStore().Layers.HoldersDir(), "images")))
		}
		testbed.WaitUntil(t, "the deletion of layers in the background", func() bool {
			paths, _ := filepath.Glob(filepath.Join(fixture.Home, "sandboxes", ".layers", "*", "*"))
			return len(paths) == 0
		})
		var left []string
		testbed.Must(t, testbed.WalkLiveDir(filepath.Dir(fixture.Dir), func(path string, entry fs.DirEntry, err error) error {
			if dir := filepath.Base(filepath.Dir(path)); err == nil && dir != "audit" && (!entry.IsDir() || dir == "default" || filepath.Dir(path) == temporary) {
				left = append(left, entry.Name())
			}
			return err
		}))
		expected := "cache config.yaml .keep"
		if fixture.Target.InContainer() {
			expected = "cache config.yaml installation .keep"
			testbed.Equal(t, len(fixture.Containers())+len(fixture.Images()), 0)
		}
		testbed.Equal(t, strings.Join(left, " "), expected)
	})
}
