package scenarios

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/api"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/testbed"
)

// callAPI sends one request to the default board's routes, with no gateway, and returns the response body.
func (o *boardFixture) callAPI(method, path, body string) string {
	o.t.Helper()
	server := api.New(api.Options{Home: config.Home{Root: o.Home, Profile: config.DefaultProfile}})
	defer server.Close()
	request := httptest.NewRequestWithContext(o.t.Context(), method, api.Prefix+"/boards/default"+path, strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	response := httptest.NewRecorder()
	server.ServeHTTP(response, request)
	if response.Code != http.StatusOK {
		o.t.Fatalf("%s %s: %d %s", method, path, response.Code, response.Body)
	}
	return response.Body.String()
}

// waitForJob returns the job of a --command task once it has exited. It does not use the board.
func (o *boardFixture) waitForJob(id string) berth.Job {
	o.t.Helper()
	sandbox, err := berth.Find(berth.Options{Home: o.Home, Task: id, Dir: o.Dir, AsIs: true})
	testbed.Must(o.t, err)
	defer func() { _ = sandbox.Close() }()
	job, err := sandbox.JobByKey(o.t.Context(), fmt.Sprint("run-", o.showTask(id).Task.CurrentRunID))
	testbed.Must(o.t, err)
	job, err = sandbox.WaitJob(o.t.Context(), job.ID)
	testbed.Must(o.t, err)
	return job
}

func TestARetriedWorkerKeepsItsLogAndCommits(t *testing.T) {
	o := newTargetFixture(t, "native")
	testbed.NeedPrograms(t, "git")
	o.git("init", "--initial-branch=main")
	o.git("config", "user.name", "Tester")
	o.git("config", "user.email", "tester@example.com")
	o.git("commit", "--allow-empty", "--message=base")
	o.Set("worker.command", `echo run $BERTH_KANBAN_RUN_ID; test $BERTH_KANBAN_RUN_ID = 1 && exit 1
berth exec 'git commit -q --allow-empty -m fixed' && berth kanban complete "$BERTH_KANBAN_TASK"; echo reported`)
	id := o.addTask("--workspace=worktree")
	o.dispatchUntilDone(id)
	testbed.Contains(t, o.kanban("log", id), "run 1\nrun 2\n", "reported")
	testbed.Equal(t, o.git("log", "-1", "--format=%s", "wt/"+id), "fixed")
}

func TestAReviewWithoutAReviewerWaitsForAPerson(t *testing.T) {
	o := newTargetFixture(t, "local", "kanban.default_assignee", "default")
	o.Set("worker.command", `if test $BERTH_KANBAN_RUN_ID = 1; then verb=request-review; else verb=complete; fi
berth kanban $verb "$BERTH_KANBAN_TASK"`)
	id := o.addTask()
	testbed.Equal(t, o.dispatchUntilQuiescent(id), 1)
	testbed.Equal(t, o.listOutcomes(id), "review_requested")
	testbed.Contains(t, o.kanban("show", id), "waits for a person to review it")
	o.kanban("assign", id, "default")
	o.dispatchUntilDone(id)
}

func TestRepeatedBlocksWaitForAPerson(t *testing.T) {
	for kind, expected := range map[string]kanban.Status{"needs_input": kanban.Blocked, "capability": kanban.Triage} {
		t.Run(kind, func(t *testing.T) {
			o := newTargetFixture(t, "local")
			o.createProfile("planner", "worker.command", "exit 78")
			o.Set("kanban.orchestrator_profile", "planner")
			o.Set("worker.command", `berth kanban block "$BERTH_KANBAN_TASK" which database --kind `+kind)
			id := o.addTask()
			o.dispatchUntilQuiescent(id)
			o.kanban("unblock", id)
			testbed.Equal(t, o.dispatchUntilQuiescent(id), 1)
			testbed.Equal(t, o.listOutcomes(id), "blocked blocked")
			testbed.Equal(t, o.showTask(id).Task.Status, expected)
		})
	}
}

func TestLimitsDoNotDependOnWhoDispatches(t *testing.T) {
	o := newTargetFixture(t, "local")
	o.createProfile("strict", "kanban.max_in_progress_per_profile", "1")
	o.createProfile("loose", "kanban.max_in_progress_per_profile", "6")
	first := o.addTask("--command=sleep 600")
	second := o.addTask("--command=sleep 600")
	o.launchGateway("loose")
	o.waitForEvents(first, "spawned", 1)
	for _, profile := range []string{"default", "loose"} {
		o.OK("-p", profile, "kanban", "dispatch")
	}
	testbed.Equal(t, o.showTask(second).Task.Status, kanban.Ready)
	testbed.Contains(t, o.kanban("show", second), "max_in_progress_per_profile: default has 1 running")
}

func TestHTTPTransitionsEndWorkersWithoutAGateway(t *testing.T) {
	o := newTargetFixture(t, "local")
	o.setSleepingWorker("")
	for index, body := range []string{`{"action": "archive"}`, `{"action": "block"}`, `{"to": "done"}`} {
		id := o.addTask()
		o.tick()
		pid := o.waitForPID(fmt.Sprint("pid", index+1))
		o.callAPI(http.MethodPost, "/tasks/"+id+"/move", body)
		if isAlive(pid) {
			t.Errorf("the worker outlived %s", body)
		}
	}
}

func TestAWorkerEndsTheWorkerOfAnotherTask(t *testing.T) {
	o := newTargetFixture(t, "local")
	o.createProfile("sleeper", "worker.command", `sh -c 'echo $$ >`+o.Dir+`/pid; exec sleep 600'`)
	other := o.addTask("--assignee=sleeper")
	o.tick()
	pid := o.waitForPID("pid")
	o.Set("worker.command", "berth kanban archive "+other+" >"+o.Dir+"/archived")
	o.addTask()
	o.tick()
	o.waitForFile("archived")
	testbed.Equal(t, isAlive(pid), false)
}

func TestReadersSeeAnExitWithoutAGateway(t *testing.T) {
	readers := map[string]func(o *boardFixture, id string) string{
		"show":      func(o *boardFixture, id string) string { return o.kanban("show", id, "--json") },
		"list":      func(o *boardFixture, _ string) string { return o.kanban("list", "--json") },
		"stats":     func(o *boardFixture, _ string) string { return o.kanban("stats", "--json") },
		"boards":    func(o *boardFixture, _ string) string { return o.kanban("boards", "list", "--json") },
		"HTTP task": func(o *boardFixture, id string) string { return o.callAPI(http.MethodGet, "/tasks/"+id, "") },
		"HTTP list": func(o *boardFixture, _ string) string { return o.callAPI(http.MethodGet, "/tasks", "") },
	}
	for name, readBoard := range readers {
		t.Run(name, func(t *testing.T) {
			o := newTargetFixture(t, "local")
			id := o.addTask("--command=echo finished")
			child := o.addTask("--command=true", "--parent", id)
			o.tick()
			exitTime := o.waitForJob(id).Ended.Unix()
			testbed.WaitUntil(t, "a later second", func() bool { return time.Now().Unix() > exitTime })

			testbed.Contains(t, readBoard(o, id), `"done"`)
			detail := o.showTask(id)
			testbed.Equal(t, detail.Task.Result, "finished")
			testbed.Equal(t, detail.Task.CompletedAt, exitTime)
			testbed.Equal(t, detail.Runs[0].EndedAt, exitTime)
			testbed.Equal(t, o.showTask(child).Task.Status, kanban.Ready)
		})
	}
}

func TestStreamsSeeAnExitWithoutAGateway(t *testing.T) {
	o := newTargetFixture(t, "local")
	id := o.addTask("--command", "until test -e "+o.Dir+"/go; do sleep 0.05; done")
	o.tick()
	watcher := o.Command("kanban", "watch", "--since=0", "--kinds=spawned,completed", "--count=2", "--json")
	output, err := watcher.StdoutPipe()
	testbed.Must(t, err)
	testbed.Must(t, watcher.Start())
	t.Cleanup(func() {
		_ = watcher.Process.Kill()
		_ = watcher.Wait()
	})
	var event kanban.Event
	decoder := json.NewDecoder(output)
	testbed.Must(t, decoder.Decode(&event))
	o.Write("go", "")
	o.waitForEvents(id, "completed", 1)
	testbed.Must(t, decoder.Decode(&event))
	testbed.Equal(t, event.Kind, "completed")
}

func TestOnlyTheLastRunsResultIsShown(t *testing.T) {
	o := newTargetFixture(t, "local")
	expectNoResult := func(id string) {
		t.Helper()
		if text := o.kanban("show", id); strings.Contains(text, "\nResult:") {
			t.Errorf("a stale result is shown:\n%s", text)
		}
	}
	reopened := o.addTask("--command=echo first result", "--max-retries=1")
	o.dispatchUntilDone(reopened)
	o.kanban("edit", reopened, "--command=false")
	o.kanban("reopen", reopened)
	expectNoResult(reopened)
	o.dispatchUntilQuiescent(reopened)
	expectNoResult(reopened)

	blocked := o.addTask()
	child := o.addTask("--parent", blocked)
	o.kanban("claim", blocked)
	o.kanban("block", blocked, "no access")
	o.kanban("complete", blocked)
	expectNoResult(blocked)
	if text := o.kanban("context", child); strings.Contains(text, "no access") {
		t.Errorf("the child's briefing has the reason for the block:\n%s", text)
	}
}
