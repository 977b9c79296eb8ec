package manager

import (
	"errors"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/wire"
)

func TestSandboxRequestPolicy(t *testing.T) {
	for _, test := range []struct {
		request  SandboxRequest
		expected error
	}{
		{SandboxRequest{}, nil},
		{SandboxRequest{Network: "none"}, nil},
		{SandboxRequest{Network: "allowlist"}, nil},
		{SandboxRequest{Network: "open"}, wire.Denied},
		{SandboxRequest{Network: "host"}, wire.Invalid},
		{SandboxRequest{Image: "registry.example:5000/team/app:1.0"}, nil},
		{SandboxRequest{Image: "--privileged"}, wire.Invalid},
		{SandboxRequest{Image: "/images/app"}, wire.Invalid},
		{SandboxRequest{Image: "../app"}, wire.Invalid},
		{SandboxRequest{Image: "app.sif"}, wire.Invalid},
		{SandboxRequest{Image: "docker-archive:app.tar"}, wire.Invalid},
		{SandboxRequest{PIDs: -1}, wire.Invalid},
		{SandboxRequest{Env: map[string]string{"A=B": "c"}}, wire.Invalid},
		{SandboxRequest{Env: map[string]string{"A": "\x00"}}, wire.Invalid},
	} {
		if err := test.request.validate("allowlist"); !errors.Is(err, test.expected) {
			t.Errorf("%+v: got %v, expected %v", test.request, err, test.expected)
		}
	}
}

func TestSandboxRequestSetsOnlyTheGivenLimits(t *testing.T) {
	request := SandboxRequest{Task: "a", PIDs: 64}
	options := berth.Options{Settings: map[string]string{}}
	request.applyTo(&options)
	assertEqual(t, len(options.Settings), 1)
	assertEqual(t, options.Settings[config.KeyPIDs], "64")
	assertEqual(t, request.hasSettings(), true)
	assertEqual(t, SandboxRequest{Task: "a"}.hasSettings(), false)
}

func TestRemoteTaskCannotMountAHostDirectory(t *testing.T) {
	board := openTestBoard(t)
	for _, workspace := range []string{"dir:" + t.TempDir(), "worktree"} {
		_, err := CreateRemoteTask(t.Context(), board, kanban.Draft{Title: "a", Workspace: workspace})
		assertEqual(t, errors.Is(err, wire.Denied), true)
	}
	task, err := CreateRemoteTask(t.Context(), board, kanban.Draft{Title: "a"})
	requireNoError(t, err)
	assertEqual(t, task.WorkspaceKind, kanban.Scratch)
}
