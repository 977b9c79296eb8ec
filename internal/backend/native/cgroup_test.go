package native

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
)

// TestUnifiedHierarchy uses plain files, since few test machines delegate version 2 controllers.
func TestUnifiedHierarchy(t *testing.T) {
	root := t.TempDir()
	expected := map[string]string{"user/box/memory.max": "104857600", "user/box/memory.swap.max": "0", "user/box/pids.max": "64"}
	for _, name := range []string{"user/box/memory.max", "user/box/memory.swap.max", "user/box/pids.max", "user/cgroup.procs", "user/app/cgroup.procs"} {
		path := filepath.Join(root, name)
		if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, nil, 0o644) != nil {
			t.Fatal("cannot make", path)
		}
	}
	c, unenforceable := hierarchies{root, "0::/user/app\n"}.createGroups("box", backend.Limits{CPU: 1, MemoryMB: 100, PIDs: 64})
	if c.unified != root+"/user/box" || !c.enforcesLimit(config.KeyPIDs) || len(c.tasks) > 0 || len(unenforceable) != 1 ||
		unenforceable[config.KeyCPU] == "" {
		t.Errorf("got %+v, lacking %v", c, unenforceable)
	}
	for name, value := range expected {
		if got := readSetting(filepath.Join(root, name)); got != value {
			t.Errorf("%s is %q, expected %q", name, got, value)
		}
	}
	_, unenforceable = hierarchies{root, "0::/elsewhere\n"}.createGroups("box", backend.Limits{MemoryMB: 100})
	if unenforceable[config.KeyMemory] == "" {
		t.Error("a caller outside the delegated group cannot move a process into it")
	}
	if os.WriteFile(root+"/user/cgroup.type", []byte("domain"), 0o644) != nil || os.WriteFile(root+"/user/cgroup.procs", []byte("1"), 0o644) != nil {
		t.Fatal("cannot fill the group")
	}
	if c, _ := (hierarchies{root, "0::/user\n"}).createGroups("box", backend.Limits{PIDs: 64}); c.unified != "" {
		t.Error("the top group of a container, which holds its processes, was given a controller")
	}
}

func TestRemedy(t *testing.T) {
	for expected, setting := range map[string][2]string{
		"sudo apparmor_parser --replace":     {"/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1"},
		"kernel.unprivileged_userns_clone=1": {"/proc/sys/kernel/unprivileged_userns_clone", "0"},
		"Linux 5.12":                         {kernelRelease, "5.10.0-8-amd64"},
		"seccomp=unconfined":                 {"/proc/self/status", "Seccomp:\t2\n"},
	} {
		settings := map[string]string{kernelRelease: "6.8.0"}
		settings[setting[0]] = setting[1]
		if got := suggestUsernsFix(func(path string) string { return settings[path] }); !strings.Contains(got, expected) {
			t.Errorf("%q lacks %q", got, expected)
		}
	}
}
