package impact

import (
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/registry"
	"github.com/berth/berth/internal/config"
)

func TestPlanOperation(t *testing.T) {
	docker := Sandbox{Capabilities: getCapabilities(t, "docker"), SnapshotsHoldPackages: true, Snapshots: []string{"one", "two"}}
	tmpfs := Sandbox{Capabilities: getCapabilities(t, "docker"), SnapshotsHoldPackages: true, InMemory: true}
	mounted := Sandbox{Capabilities: getCapabilities(t, "docker"), SnapshotsHoldPackages: true, Mounts: []Mount{{"/project", "/workspace"}}}
	const everything = "processes shell_state workspace home temporary_files packages"
	for _, test := range []struct {
		operation Operation
		sandbox   Sandbox
		expected  string
	}{
		{Stop, docker, "processes temporary_files"},
		{Stop, tmpfs, "processes workspace home temporary_files"},
		{Stop, Sandbox{Capabilities: getCapabilities(t, "kubernetes")}, "processes temporary_files packages"},
		{Stop, Sandbox{Capabilities: getCapabilities(t, "modal")}, "processes"},
		{Stop, Sandbox{Capabilities: getCapabilities(t, "modal"), InMemory: true}, "processes shell_state workspace home packages"},
		{Recreate, tmpfs, "processes"},
		{Recreate, Sandbox{Capabilities: getCapabilities(t, "docker"), SnapshotsHoldPackages: true, ImageChanges: true}, "processes"},
		{Recreate, Sandbox{Capabilities: getCapabilities(t, "singularity"), ImageChanges: true}, "processes shell_state packages"},
		{Recreate, Sandbox{Capabilities: getCapabilities(t, "daytona")}, "processes packages"},
		{Reset, docker, "processes shell_state temporary_files packages"},
		{Reset, Sandbox{Capabilities: getCapabilities(t, "native")}, "processes shell_state temporary_files"},
		{Remove, docker, "processes shell_state temporary_files packages"},
		{Remove, tmpfs, everything},
		{ResetPurge, docker, everything},
		{RestoreSnapshot, docker, everything},
		{RestoreSnapshot, mounted, "processes shell_state home temporary_files packages"},
		{RestoreSnapshot, Sandbox{Capabilities: getCapabilities(t, "kubernetes")}, everything},
		{RestoreSnapshot, Sandbox{Capabilities: getCapabilities(t, "singularity")}, "processes shell_state workspace home temporary_files"},
		{RestoreSnapshot, Sandbox{Capabilities: getCapabilities(t, "modal")}, "processes shell_state workspace home"},
		{RestoreSnapshot, Sandbox{Capabilities: getCapabilities(t, "ssh")}, "processes shell_state workspace"},
		{RemovePurge, docker, everything + " snapshot snapshot"},
		{RemovePurge, Sandbox{Capabilities: getCapabilities(t, "local")}, "processes shell_state"},
		{RemovePurge, Sandbox{Capabilities: getCapabilities(t, "ssh")}, "processes shell_state workspace"},
		{Prune, Sandbox{Capabilities: docker.Capabilities, Removed: true, Snapshots: []string{"one"}}, "workspace home snapshot"},
		{DeleteSnapshot, docker, "snapshot"},
		{DeleteProfile, docker, "profile " + everything + " snapshot snapshot"},
	} {
		plan := PlanOperation(Request{Operation: test.operation, Snapshot: "two", Sandboxes: []Sandbox{test.sandbox}})
		var kinds []string
		for _, resource := range plan.Deletes {
			kinds = append(kinds, string(resource.Kind))
		}
		if actual := strings.Join(kinds, " "); actual != test.expected {
			t.Errorf("%s on %+v deletes %q, expected %q", test.operation, test.sandbox, actual, test.expected)
		}
		for _, mount := range test.sandbox.Mounts {
			if !slices.Contains(plan.Keeps, Resource{KindMount, mount.String()}) {
				t.Errorf("%s does not list %v as kept", test.operation, mount)
			}
		}
	}
}

func getCapabilities(t *testing.T, backendName string) backend.Capabilities {
	t.Helper()
	driver, err := registry.Default.NewBackend(backendName, backend.Host{Config: config.LoadDefaults(config.Home{})})
	if err != nil {
		t.Fatal(err)
	}
	return driver.Capabilities(backend.Spec{})
}
