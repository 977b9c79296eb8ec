//go:build upgrade

package upgrade_test

import (
	"encoding/json"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// waitForRelease keeps a task running until the test creates a file in its sandbox.
const waitForRelease = "echo started; until test -e /tmp/release; do sleep 0.1; done"

func (i *installation) createTask(flags, command string) string {
	i.t.Helper()
	return i.runBerth("kanban create Title --assignee default "+flags, "--command", command)
}

func (i *installation) readTaskStatus(id string) string {
	i.t.Helper()
	var shown struct{ Task struct{ Status string } }
	testbed.Must(i.t, json.Unmarshal([]byte(i.runBerth("kanban show --json", id)), &shown))
	return shown.Task.Status
}

func (i *installation) waitUntilStarted(id string) {
	i.t.Helper()
	testbed.WaitUntil(i.t, "the worker's output", func() bool {
		return testbed.Run(i.t, i.newCommand("kanban log", id)).Stdout != ""
	})
}

func TestReleasedBoard(t *testing.T) {
	t.Parallel()
	forEachInstallation(t, func(t *testing.T, i *installation) {
		i.runOnHost(createRepository)
		i.runBerth("config set kanban.max_in_progress 4")
		i.runBerth("config set worker.command", "berth exec '"+waitForRelease+`' && berth kanban complete "$BERTH_KANBAN_TASK"`)
		const commit = "echo $BERTH_KANBAN_TASK >$BERTH_KANBAN_TASK; git add .; " +
			"git -c user.name=Test -c user.email=test@example.com commit -qm work"
		done := i.createTask("--workspace worktree", commit)
		i.runBerth("kanban wait --dispatch", done)
		// Each of these fails once, and succeeds if its next run has the files of the first.
		const failOnce = "test -e attempted || { touch attempted; exit 78; }"
		blocked := i.createTask("", failOnce)
		blockedWorktree := i.createTask("--workspace worktree", failOnce+"; "+commit)
		testbed.Equal(t, testbed.Run(t, i.newCommand("kanban wait --dispatch", blocked, blockedWorktree)).Code, 1)
		running := i.createTask("--workspace worktree", waitForRelease+"; "+commit)
		agent := i.runBerth("kanban create Agent --assignee default")
		i.runBerth("kanban dispatch")
		i.waitUntilStarted(running)
		i.waitUntilStarted(agent)
		todo := i.createTask("--workspace worktree --parent "+running+" --parent "+done, "test -e "+running+" && test -e "+done)
		ready := i.createTask("--workspace dir:output", "echo result >file")
		triage := i.createTask("--triage", "true")
		scheduled := i.createTask("", "true")
		review := i.createTask("", "true")
		archived := i.createTask("", "true")
		i.runBerth("kanban schedule", scheduled)
		i.runBerth("kanban request-review", review)
		i.runBerth("kanban archive", archived)
		i.runBerth("kanban comment", done, "A comment")
		i.runBerth("kanban boards create other")
		other := i.createTask("--board other", "true")
		assertUnchanged := i.recordJSON("kanban list --archived", "kanban stats", "kanban boards list",
			"kanban show "+done, "kanban runs "+blocked)
		i.upgradeBinary()

		assertUnchanged()
		for id, status := range map[string]string{
			done: "done", blocked: "blocked", running: "running", agent: "running", todo: "todo", ready: "ready",
			triage: "triage", scheduled: "scheduled", review: "review", archived: "archived",
		} {
			testbed.Equal(t, i.readTaskStatus(id), status)
		}
		testbed.Contains(t, i.runBerth("kanban log", running), "started")
		i.runBerth("kanban dispatch")
		i.runBerth("exec --task "+agent, "--shell", "test", "touch /tmp/release")
		i.runOnHost(`cd "$BERTH_HOME"/kanban/workspaces/` + running + `; berth exec --mount-cwd --task ` + running + ` 'touch /tmp/release'`)
		i.runBerth("kanban unblock", blocked, blockedWorktree, scheduled)
		i.runBerth("kanban specify", triage)
		i.runBerth("kanban complete", review)
		i.runBerth("kanban wait --dispatch --timeout 5m")
		i.runBerth("kanban wait --dispatch --timeout 5m --board other", other)
		for _, id := range []string{running, agent} { // neither was started again
			var runs []any
			testbed.Must(t, json.Unmarshal([]byte(i.runBerth("kanban runs --json", id)), &runs))
			testbed.Equal(t, len(runs), 1)
		}
		for _, id := range []string{done, running, blockedWorktree} {
			testbed.Contains(t, i.runBerth("kanban diff", id), "+"+id)
			i.runBerth("kanban merge", id)
			testbed.Equal(t, i.runOnHost("cat "+id), id)
		}
		testbed.Equal(t, i.runOnHost("cat output/file"), "result")
		i.runBerth("kanban check")
		i.runBerth("kanban gc --yes")
	})
}

// startGateway runs a gateway until the returned function is called, or the test ends.
func (i *installation) startGateway() (stopGateway func()) {
	i.t.Helper()
	cmd := i.newCommand("gateway run")
	testbed.Must(i.t, cmd.Start())
	stopGateway = func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have been stopped already
		_ = cmd.Wait()
	}
	i.t.Cleanup(stopGateway)
	return stopGateway
}

func TestWorkerOfAReleasedGatewayIsAdopted(t *testing.T) {
	t.Parallel()
	i := installRelease(t, testbed.On(t, "native"))
	stopGateway := i.startGateway()
	running := i.createTask("", waitForRelease)
	i.waitUntilStarted(running)
	i.upgradeBinary()

	later := i.createTask("", "true") // which migrates the board that the released gateway has open
	testbed.Contains(t, i.runBerth("gateway status --json"), `"pid"`)
	stopGateway()
	i.startGateway()
	i.runBerth("exec --task "+running, "touch /tmp/release")
	i.runBerth("kanban wait --timeout 5m", running, later)
	i.runBerth("kanban check")
}
