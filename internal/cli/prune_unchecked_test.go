package cli_test

import (
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// createRepository makes a repository with an untracked file in the current directory. It needs no git.
const createRepository = "mkdir -p .git/objects .git/refs; echo 'ref: refs/heads/main' >.git/HEAD; echo draft >notes"

func runPrune(fixture *testbed.Fixture, args ...string) string {
	return fixture.Berth(append([]string{"prune", "--older-than=0", "--yes"}, args...)...).Stderr
}

func TestPruneChecksRunningSandboxesOnEveryBackend(t *testing.T) {
	testbed.EachIf(t, func(target testbed.Target) bool { return target.Name != "local" }, func(t *testing.T, fixture *testbed.Fixture) {
		testbed.NeedPrograms(t, "git")
		fixture.OK("exec", "mkdir app; cd app; "+createRepository)
		testbed.Contains(t, runPrune(fixture), `/app: untracked files: "notes"`)
		fixture.OK("stop")
		testbed.Contains(t, runPrune(fixture), `kept "default"`)
		fixture.OK("exec", "rm notes")
		testbed.Contains(t, runPrune(fixture), "deleted 1 sandbox")
	})
}

func TestPruneKeepsSnapshotsAndTmpfsWork(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	testbed.NeedPrograms(t, "git")
	fixture.OK("create", "--task=saved")
	fixture.OK("snapshot", "save", "--task=saved", "attempt")
	fixture.OK("exec", "--task=temporary", "mkdir /tmp/app; cd /tmp/app; "+createRepository)
	fixture.OK("exec", "--task=large", "yes | head -c 300M >/tmp/large")
	fixture.OK("exec", "--task=plain", "echo cache >/tmp/file")
	fixture.OK("profile", "create", "tmpfs")
	fixture.OK("-p", "tmpfs", "config", "set", "terminal.container_persistent", "false")
	fixture.OK("-p", "tmpfs", "exec", "--backend=native", createRepository+"; mkdir ~/app ~/.cache; cd ~/app; "+createRepository)

	testbed.Contains(t, runPrune(fixture), `kept "saved": snapshots, which are not checked: attempt`,
		`kept "temporary": /tmp/app: untracked`, `kept "large": /tmp: cannot be checked: it is larger than`, "deleted 1 sandbox")
	testbed.Contains(t, fixture.Berth("rm", "--task=temporary").Stderr, "unsaved work: /tmp/app")
	testbed.Contains(t, runPrune(fixture, "--discard-unsaved"), "deleted 3 sandboxes")
	testbed.Contains(t, runPrune(fixture, "-p", "tmpfs"), "/workspace: untracked", "~/app: untracked")
	fixture.OK("-p", "tmpfs", "stop")
	testbed.Contains(t, runPrune(fixture, "-p", "tmpfs"), "deleted 1 sandbox")
}

func TestPruneChecksTheStartDirectory(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "docker")
	testbed.NeedPrograms(t, "git")
	fixture.OK("exec", "--image", testbed.BuildImage(t, "FROM "+testbed.Busybox, "WORKDIR /app"), createRepository)
	testbed.Contains(t, runPrune(fixture), `/app: untracked files: "notes"`)
	fixture.OK("stop")
	testbed.Contains(t, runPrune(fixture), "/app: cannot be checked")
	fixture.Set("cwd", "/srv")
	testbed.Contains(t, runPrune(fixture), "/app, /srv: cannot be checked")
}

func TestPruneKeepsUnlistableDirectories(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "docker")
	fixture.AsUser()
	fixture.OK("exec", "--task=private", "umask 077; mkdir app; cd app; "+createRepository)
	for _, user := range []string{"root", "app"} {
		image := testbed.BuildImage(t, "FROM "+testbed.Debian, "RUN useradd -m -u 1500 app && chmod 700 /root /home/app", "USER "+user)
		fixture.OK("exec", "--task", user, "--image", image, "mkdir -p node_modules/package; umask 077; mkdir -p ~/.cache/pip ~/.ssh")
		fixture.OK("stop", "--task", user)
	}
	testbed.Contains(t, runPrune(fixture), `you may not list them: "/workspace/app"`, "deleted 2 sandboxes")
	testbed.Contains(t, runPrune(fixture, "--discard-unsaved"), "deleted 1 sandbox")
}

func TestSelectorVariablesOfDeletingVerbs(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.OK("exec", "echo kept >file")
	fixture.OK("create", "--task=other")
	run := func(variable, line string) string {
		cmd := fixture.Command(strings.Fields(line)...)
		cmd.Env = append(cmd.Env, variable)
		return testbed.Run(t, cmd).Stderr
	}
	for _, line := range []string{
		"rm --purge --yes", "reset --purge --yes", "prune --older-than=0 --yes", "snapshot rm one --yes", "stop", "pause", "apply", "sync",
		"jobs kill one", "code rm one", "code restart one",
	} {
		for _, name := range []string{"BERTH_TASK", "BERTH_PROFILE", "HERMES_TASK", "BERTH_HOME"} {
			testbed.Contains(t, run(name+"=", line), name+" is empty")
		}
	}
	testbed.Contains(t, run("BERTH_KANBAN_BOARD=", "kanban gc --yes"), "BERTH_KANBAN_BOARD is empty")
	testbed.Contains(t, run("BERTH_KANBAN_BOARD=", "kanban archive one"), "BERTH_KANBAN_BOARD is empty")
	for _, line := range []string{"image prune", "image rm one", "kanban boards rm one", "profile delete one"} {
		testbed.Contains(t, run("BERTH_HOME=", line), "BERTH_HOME is empty")
	}
	testbed.Contains(t, run("BERTH_TASK=other", "prune --older-than=0 --yes"), "deleted 1 sandbox")
	testbed.Equal(t, run("BERTH_TASK=", "exec cat file"), "")
}

func TestNetworkIsNotOpenByMisconfiguration(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	for settings, expected := range map[string]string{
		"network_allow: [example.com]": `lists "example.com", but terminal.network is not set`,
		"network: ":                    "terminal.network: is empty",
		"network_allow: [10.0.0.1, 'host.berth.internal:80']": "",
		"network_allow: [example.com], network: open":         "",
	} {
		fixture.Write(fixture.Home+"/config.yaml", "terminal: {backend: native, "+settings+"}")
		out := fixture.Berth("exec", "--task", settings, "true")
		testbed.Contains(t, out.Stderr, expected)
		testbed.Equal(t, out.Code == 0 && out.Stderr == "", expected == "")
		fixture.OK("create", "--task", "restricted "+settings, "--network=allowlist")
	}
}
