package cli_test

import (
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestPruneTaskDeletesOnlyThatTask(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.OK("exec", "--task", "a", "touch file")
	fixture.OK("exec", "--task", "b", "echo kept >file")
	fixture.OK("prune", "--task", "a", "--older-than", "0", "--yes")
	testbed.Contains(t, fixture.Berth("inspect", "--task", "a").Stderr, "no such sandbox")
	testbed.Equal(t, fixture.OK("exec", "--task", "b", "cat file"), "kept\n")
}

func TestSandboxDeletionReportsUnsavedWork(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	testbed.NeedPrograms(t, "git")
	fixture.OK("profile", "create", "other", "--clone")
	fixture.OK("-p", "other", "exec", "--task", "edited", "git init -q app; echo draft >app/notes")
	fixture.OK("-p", "other", "exec", "--task", "home", "git init -q ~/app; echo draft >~/app/notes")
	fixture.OK("-p", "other", "exec", "--task", "cache", "git init -q ~/.cache/app; touch ~/.cache/app/file")
	fixture.OK("-p", "other", "rm", "--task", "home", "--yes")

	out := fixture.Berth("-p", "other", "prune", "--older-than", "0", "--yes")
	testbed.Contains(t, out.Stderr,
		`kept "edited": /workspace/app: untracked files: "notes"`, `kept "home": /root/app: untracked`, "deleted 1 sandbox")
	for _, args := range [][]string{
		{"-p", "other", "rm", "--purge", "--task", "edited"},
		{"-p", "other", "reset", "--purge", "--task", "edited"},
		{"profile", "delete", "other"},
	} {
		testbed.Contains(t, fixture.Berth(args...).Stderr, `/workspace/app: untracked files: "notes"`, "pass --yes")
	}
	testbed.Equal(t, strings.Contains(fixture.Berth("-p", "other", "rm", "--task", "edited").Stderr, "untracked"), false)

	out = fixture.Berth("-p", "other", "prune", "--older-than", "0", "--yes", "--discard-unsaved")
	testbed.Contains(t, out.Stderr, "deleted 2 sandboxes")
}

func TestSnapshotsNameTheExcludedMounts(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	data := strings.TrimSuffix(fixture.Write("../data/file", ""), "/file")
	fixture.OK("create", "--mount-cwd", "--volume", data+":/data")
	mounts := []string{fixture.Dir + " (mounted at /workspace)", data + " (mounted at /data)"}

	testbed.Contains(t, fixture.Berth("snapshot", "save", "one").Stderr, mounts...)
	testbed.Contains(t, fixture.OK("snapshot", "save", "two", "--json"), `"name": "two"`, `"excluded_mounts"`, fixture.Dir, data)
	deleted, kept := parsePlan(fixture.Berth("snapshot", "restore", "one").Stderr)
	testbed.Contains(t, kept, mounts...)
	testbed.Contains(t, deleted, "the home directory")
	testbed.Equal(t, strings.Contains(deleted, "/workspace"), false)
	testbed.Contains(t, fixture.Berth("snapshot", "restore", "one", "--yes").Stderr, mounts...)
}

// parsePlan returns the lines of a prompt that list what is deleted, and those that list what is kept.
func parsePlan(prompt string) (deleted, kept string) {
	for line := range strings.Lines(prompt) {
		if strings.Contains(line, "deletes: ") {
			deleted += line
		} else if strings.Contains(line, "keeps: ") {
			kept += line
		}
	}
	return deleted, kept
}

func TestPromptsPrintThePlan(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.OK("create")
	fixture.OK("snapshot", "save", "one")
	deleted, kept := parsePlan(fixture.Berth("rm").Stderr)
	testbed.Contains(t, deleted, "/tmp", "shell state")
	testbed.Contains(t, kept, "/workspace", `snapshot "one"`)
	deleted, _ = parsePlan(fixture.Berth("rm", "--purge").Stderr)
	testbed.Contains(t, deleted, "/workspace", `snapshot "one"`)

	fixture.Set("container_persistent", "false")
	fixture.OK("create", "--task", "tmpfs")
	deleted, _ = parsePlan(fixture.Berth("reset", "--task", "tmpfs").Stderr)
	testbed.Contains(t, deleted, "/workspace")
	testbed.Contains(t, fixture.Berth("stop", "--task", "tmpfs").Stderr, "deleted", "/workspace")
}
