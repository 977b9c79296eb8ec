package docker_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// A container that lacks a mask, as one of Berth 1.0 does, is recreated when it next starts.
func TestMissingMaskIsAddedAtStart(t *testing.T) {
	onBothEngines(t, func(t *testing.T, fixture *testbed.Fixture) {
		cache := filepath.Dir(fixture.Write("volume/cache/file", ""))
		fixture.OK("create", "--volume", "./volume:/data")
		testbed.Equal(t, fixture.OK("exec", "touch /opt/package; ls /data/cache"), "file\n")
		fixture.OK("stop")
		testbed.Must(t, os.Remove(filepath.Join(fixture.Home, "cache")))
		testbed.Must(t, os.Symlink(cache, filepath.Join(fixture.Home, "cache")))
		testbed.Equal(t, fixture.OK("exec", "ls /opt; ls -A /data/cache"), "package\n")

		containerID := fixture.Containers()[0]
		fixture.OK("stop")
		fixture.OK("exec", "true")
		testbed.Equal(t, fixture.Containers()[0], containerID)
	})
}
