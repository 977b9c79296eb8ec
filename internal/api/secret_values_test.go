package api

import (
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/testbed"
)

func TestSecretValuesBelongToOneSandbox(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	private := manager.NewTrusted(config.Home{Root: fixture.Home, Profile: config.DefaultProfile})
	defer private.Close()
	create := func(projectDir string, values map[string]string) manager.Address {
		settings := manager.HostSettings{Backend: "local", ProjectDir: projectDir, MountCwd: true, SecretValues: values}
		info, _, err := private.CreateSandbox(t.Context(), manager.SandboxRequest{Task: "box", Reuse: true, HostSettings: settings})
		testbed.Must(t, err)
		return manager.Address{Task: info.Task, Mount: info.Mount}
	}
	getValue := func(address manager.Address) string {
		options, err := private.BuildOptions(address)
		testbed.Must(t, err)
		return options.SecretValues["TOKEN"]
	}
	first := create(fixture.Dir, map[string]string{"TOKEN": "first"})
	second := create(t.TempDir(), map[string]string{"TOKEN": "second"})
	testbed.Equal(t, getValue(first), "first")
	testbed.Equal(t, getValue(second), "second")
	testbed.Equal(t, getValue(create(first.Mount, nil)), "first")

	testbed.Must(t, berth.Purge(t.Context(), berth.Options{Home: fixture.Home, Task: first.Task, Dir: first.Mount, MountDir: true}))
	testbed.Equal(t, getValue(create(first.Mount, nil)), "")
	testbed.Must(t, private.DeleteSandbox(t.Context(), second, berth.RemoveOptions{}))
	testbed.Equal(t, getValue(second), "")
}
