package scenarios

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/testbed"
)

func TestTheScriptedWorkerExample(t *testing.T) {
	o := newTargetFixture(t, "native", "kanban.orchestrator_profile", "default")
	program := filepath.Join(o.Dir, "scripted-worker")
	build := exec.Command("go", "build", "-o", program, "../../../examples/scripted-worker")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out := testbed.Run(t, build); out.Code != 0 {
		t.Fatal(out.Stderr)
	}
	o.Set("worker.command", program)

	survey := o.kanban("create", "Survey", "--triage", "--body", "$ echo $((6 * 7))\n$ pwd")
	failing := o.addTask("--body", "$ false")
	testbed.Equal(t, o.dispatchUntilQuiescent(), 1)
	d := o.showTask(survey)
	testbed.Equal(t, d.Task.Status, kanban.Done)
	testbed.Equal(t, o.showTask(d.Parents[0]).Task.Result+" "+o.showTask(d.Parents[1]).Task.Result, "42 /workspace")
	testbed.Contains(t, o.kanban("context", survey), "Result: 42")
	testbed.Equal(t, o.showTask(failing).Task.BlockReason, "false exited with 1")
}

// writeStubWorker is a worker that leaves its environment and input for the test to act on, and waits.
func (o *boardFixture) writeStubWorker() string {
	return fmt.Sprintf(`at=%s/run$BERTH_KANBAN_RUN_ID; env -0 >$at.env; cat >$at.input; ls -A >$at.files; echo >$at.ready; sleep 600`, o.Dir)
}

// agent is the test in the place of a run's worker.
type agent struct {
	t          *testing.T
	env, input string
	session    *sdk.ClientSession
}

// startAgent starts `berth mcp` as the strictest client would: with only the variables that are named.
func (o *boardFixture) startAgent(run int) agent {
	at := fmt.Sprint("run", run)
	o.waitForFile(at + ".ready")
	a := agent{t: o.t, env: readFile(o.t, o.Dir, at+".env"), input: readFile(o.t, o.Dir, at+".input")}
	testbed.Equal(o.t, readFile(o.t, o.Dir, at+".files"), "") // it does not start in the workspace
	vars, names := map[string]string{}, []string{}
	for pair := range strings.SplitSeq(a.env, "\x00") {
		name, value, _ := strings.Cut(pair, "=")
		vars[name] = value
	}
	testbed.Must(o.t, json.Unmarshal([]byte(vars["BERTH_MCP_VARIABLES"]), &names))
	cmd := exec.Command(vars["BERTH_EXECUTABLE"], "mcp")
	for _, name := range append(names, "PATH", "HOME") {
		cmd.Env = append(cmd.Env, name+"="+vars[name])
	}
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(o.t.Context(), &sdk.CommandTransport{Command: cmd}, nil)
	testbed.Must(o.t, err)
	o.t.Cleanup(func() { _ = session.Close() })
	a.session = session
	return a
}

// call returns a tool's answer, or "error: " and its complaint.
func (a agent) call(tool, arguments string) string {
	a.t.Helper()
	res, err := a.session.CallTool(a.t.Context(), &sdk.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	if err != nil {
		return "error: " + err.Error()
	}
	return map[bool]string{true: "error: "}[res.IsError] + res.Content[0].(*sdk.TextContent).Text
}

func (a agent) expect(tool, arguments string, parts ...string) {
	a.t.Helper()
	testbed.Contains(a.t, a.call(tool, arguments), parts...)
}

func TestWorkAndReviewAcrossProfiles(t *testing.T) {
	// These settings would keep a sandbox on the host, or one that outlives its client, from starting.
	o := newTargetFixture(t, "native", "kanban.worker_grace_seconds", "0", "network", "none", "docker_persist_across_processes", "false")
	o.Set("worker.command", o.writeStubWorker())
	o.createProfile("critic")
	o.Write(filepath.Join(o.Home, ".env"), "CODER_TOKEN=first-secret\nTERMINAL_NETWORK=open\n")
	o.Write(filepath.Join(o.Home, "profiles", "critic", ".env"), "CRITIC_TOKEN=second-secret\n")
	hostile := "$(touch " + o.Dir + "/spliced) `touch " + o.Dir + "/spliced` '\""
	id := o.kanban("create", hostile, "--body", hostile, "--model", hostile, "--assignee=default")
	other := o.addTask("--assignee=person")
	o.startGateway()

	coder := o.startAgent(1)
	testbed.Contains(t, coder.input, "kanban_complete", "# Task "+id+": "+hostile)
	testbed.Contains(t, coder.env, "CODER_TOKEN=first-secret", "BERTH_KANBAN_MODEL="+hostile)
	coder.expect("terminal", `{"command": "echo draft >work; echo $PWD [$CODER_TOKEN]"}`, "/workspace []")
	coder.expect("kanban_heartbeat", `{"note": "going well"}`, `"running"`)
	coder.expect("kanban_list", `{"status": "ready"}`, other)
	coder.expect("kanban_complete", `{"task_id": "`+other+`", "summary": "x"}`, "error: ", "no other task")
	coder.expect("kanban_complete", `{}`, "error: ", "must not be blank")
	coder.expect("kanban_unblock", `{"task_id": "`+other+`"}`, "error: ")
	coder.expect("kanban_create", `{"title": "x", "assignee": "critic", "command": "env"}`, "error: ", "only the orchestrator")
	coder.expect("kanban_create", `{"title": "x", "workspace": "dir:/etc"}`, "error: ", `no parameter "workspace"`)
	coder.expect("kanban_request_review", `{"summary": "drafted", "reviewer": "nobody"}`, "error: ", "there are default, critic")
	coder.expect("kanban_request_review", `{"summary": "drafted", "reviewer": "critic", "metadata": {"id": 12345678901234567890}}`, `"review"`)

	reviewer := o.startAgent(2)
	coder.expect("kanban_complete", `{"summary": "late"}`, "error: ", "no longer holds")
	coder.expect("kanban_create", `{"title": "late"}`, "error: ", "no longer holds")
	testbed.Contains(t, reviewer.input, "Review the work", "drafted", "12345678901234567890")
	if strings.Contains(reviewer.env, "first-secret") || strings.Contains(coder.env, "second-secret") {
		t.Error("a secret crossed profiles")
	}
	reviewer.expect("terminal", `{"command": "cat work; echo remark >notes"}`, "draft")
	reviewer.expect("kanban_request_changes", `{"reason": "see the notes"}`, `"ready"`)

	coder = o.startAgent(3)
	coder.expect("kanban_show", `{}`, "see the notes")
	coder.expect("terminal", `{"command": "cat notes"}`, "remark")
	coder.expect("kanban_create", `{"title": "help", "command": "echo helped", "blocks_mine": true}`, `"ready"`)
	coder.expect("kanban_block", `{"reason": "needs help", "kind": "dependency"}`, `"task_id"`)
	testbed.WaitUntil(t, "the task's return", func() bool { return len(o.showTask(id).Runs) == 4 })
	coder = o.startAgent(int(o.showTask(id).Runs[3].ID))
	testbed.Contains(t, coder.input, "Result: helped")
	coder.expect("kanban_complete", `{"summary": "all done", "artifacts": ["work"]}`, `"done"`)

	o.kanban("wait", id)
	testbed.Equal(t, o.listOutcomes(id), "review_requested changes_requested blocked completed")
	testbed.Equal(t, strings.TrimSpace(o.OK("ls", "--all", "--json")), "[]")
	entries, err := os.ReadDir(o.Dir)
	if testbed.Must(t, err); slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == "spliced" }) {
		t.Error("the task's text was run on the host")
	}
}

func TestAWorkersBerthIsBoundToAMountedWorkspace(t *testing.T) {
	o := newTargetFixture(t, "docker", "worker.command", `berth exec 'echo $PWD >here' && berth kanban complete "$BERTH_KANBAN_TASK"`)
	o.dispatchUntilDone(o.addTask("--workspace=dir:project"))
	testbed.Equal(t, readFile(t, o.Dir, "project", "here"), "/workspace\n")
	testbed.Equal(t, strings.TrimSpace(o.OK("ls", "--json")), "[]")
}

func TestALogIsRotatedBetweenRuns(t *testing.T) {
	o := newTargetFixture(t, "local", "kanban.worker_log_rotate_bytes", "10")
	id := o.addTask("--command", "echo run $BERTH_KANBAN_RUN_ID; exit 1", "--max-retries=5")
	o.dispatchUntilQuiescent(id)
	testbed.Equal(t, readFile(t, o.board.LogPath(id)+".1")+"|"+o.kanban("log", id), "run 3\nrun 4\n|run 5")
}

func TestFollowingALog(t *testing.T) {
	o := newTargetFixture(t, "local")
	id := o.addTask("--command",
		`echo run $BERTH_KANBAN_RUN_ID; test -e seen || { touch seen; exit 1; }; until test -e `+o.Dir+`/go; do sleep 0.05; done; echo end`)
	var followed strings.Builder
	follower := o.Command("kanban", "log", "-f", id)
	follower.Stdout = &followed
	testbed.Must(t, follower.Start())
	o.startGateway()
	testbed.WaitUntil(t, "the live log", func() bool { return o.kanban("log", id) == "run 1\nrun 2" })
	o.Write("go", "")
	testbed.Must(t, follower.Wait())
	testbed.Equal(t, followed.String(), "run 1\nrun 2\nend\n")
	testbed.Equal(t, o.kanban("log", "--tail=4", id), "end")
}
