package manager

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
)

func newTestManager(t *testing.T) *Manager {
	t.Helper()
	manager := New(config.Home{Root: t.TempDir(), Profile: config.DefaultProfile})
	t.Cleanup(manager.Close)
	return manager
}

func TestOptionsNeverMountTheServersDirectory(t *testing.T) {
	manager := newTestManager(t)
	settings := []byte("terminal:\n  docker_mount_cwd_to_workspace: true\n")
	requireNoError(t, os.WriteFile(filepath.Join(manager.home.Dir(), "config.yaml"), settings, 0o600))
	options, err := manager.BuildOptions(Address{Task: "a"})
	requireNoError(t, err)
	assertEqual(t, options.Settings[config.KeyMountCwd], "false")
	_, err = manager.BuildOptions(Address{})
	assertEqual(t, errors.Is(err, berth.ErrInvalid), true)
}

func TestMissingSandboxErrorDoesNotRevealHostDirectories(t *testing.T) {
	manager := newTestManager(t)
	for _, mount := range []string{"", t.TempDir(), filepath.Join(t.TempDir(), "missing")} {
		_, _, err := manager.AcquireSandbox(Address{Task: "a", Mount: mount})
		if !errors.Is(err, berth.ErrNoSandbox) || err.Error() != `there is no sandbox for the task "a"` {
			t.Errorf("mount %q: got %v", mount, err)
		}
	}
}
