package scenarios

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/dispatch"
	"github.com/berth/berth/internal/testbed"
)

// setSleepingWorker is a worker that notes its process id under its run's number, and never ends.
func (o *boardFixture) setSleepingWorker(first string) {
	o.Set("worker.command", fmt.Sprintf(`%s
sh -c 'echo $$ >%s/pid$BERTH_KANBAN_RUN_ID; exec sleep 600'`, first, o.Dir))
}

func TestNeverTwoLiveWorkers(t *testing.T) {
	o := newTargetFixture(t, "local", "kanban.claim_ttl_seconds", "1")
	// It ignores SIGTERM, so that ending it takes a while. Each run looks for the one before.
	o.setSleepingWorker(`trap '' TERM; cd ` + o.Dir + `; kill -0 "$(cat pid$((BERTH_KANBAN_RUN_ID - 1)))" 2>/dev/null && echo two >overlap`)
	id := o.addTask()
	o.startGateway()
	first := o.waitForPID("pid1")
	o.waitForEvents(id, "claim_extended", 2)
	testbed.Equal(t, len(o.showTask(id).Runs), 1)

	o.kanban("block", id, "hold on")
	o.kanban("unblock", id)
	second := o.waitForPID("pid2")
	if _, err := os.Stat(filepath.Join(o.Dir, "overlap")); err == nil || isAlive(first) || !isAlive(second) {
		t.Errorf("the first worker lived on")
	}
	late := o.Command("kanban", "complete", id)
	late.Env = append(late.Env, "BERTH_KANBAN_TASK="+id, "BERTH_KANBAN_RUN_ID=1")
	testbed.Contains(t, testbed.Run(t, late).Stderr, "run 1 no longer holds")
	testbed.Equal(t, o.showTask(id).Task.Status, kanban.Running)
}

func TestAKilledWorkerIsRequeuedUpToTheLimit(t *testing.T) {
	o := newTargetFixture(t, "local", "kanban.failure_limit", "3")
	o.setSleepingWorker("")
	id := o.addTask()
	o.startGateway()
	for run := 1; run <= 3; run++ {
		testbed.Must(t, syscall.Kill(o.waitForPID(fmt.Sprint("pid", run)), syscall.SIGKILL))
	}
	testbed.Equal(t, o.Berth("kanban", "wait", id).Code, 1)
	testbed.Equal(t, o.listOutcomes(id), "crashed crashed crashed")
	testbed.Contains(t, o.showTask(id).Task.BlockReason, "exit code 137")
	testbed.Equal(t, len(o.listEvents(id, "gave_up")), 1)
}

func TestAWorkerThatReportsAndHangsIsEnded(t *testing.T) {
	o := newTargetFixture(t, "local", "kanban.worker_grace_seconds", "2")
	o.Set("worker.command", `sleep 600 & echo $! >`+o.Dir+`/pid1; echo said so; berth kanban complete "$BERTH_KANBAN_TASK" --summary fine; wait`)
	id := o.addTask()
	o.dispatchUntilDone(id)
	d := o.showTask(id)
	if isAlive(o.waitForPID("pid1")) || d.Task.Result != "fine" || d.Runs[0].SeenAt < d.Runs[0].EndedAt+2 {
		t.Errorf("got %+v", d.Runs)
	}
	testbed.Contains(t, o.kanban("log", id), "said so")
}

func TestVerbsEndWorkersWithoutAGateway(t *testing.T) {
	o := newTargetFixture(t, "local")
	o.setSleepingWorker("")
	id := o.addTask()
	for run, verb := range []string{"reclaim", "archive"} {
		o.tick()
		pid := o.waitForPID(fmt.Sprint("pid", run+1))
		if o.kanban(verb, id); isAlive(pid) {
			t.Errorf("the worker outlived %s", verb)
		}
	}
	testbed.Equal(t, strings.TrimSpace(o.OK("ls", "--json")), "[]")
}

func TestHoldsComeFromExitCodes(t *testing.T) {
	o := newTargetFixture(t, "local")
	words := o.addTask("--command", `test -e seen || { touch seen; echo "429: the author's quota; permission denied"; exit 1; }`)
	limited := o.addTask("--command", "test -e seen || { touch seen; exit 75; }", "--max-retries=1")
	refused := o.addTask("--command", "exit 78")
	gateway := o.startGateway()
	o.kanban("wait", words)
	testbed.Equal(t, o.listOutcomes(words), "crashed completed")
	testbed.Equal(t, o.Berth("kanban", "wait", refused).Code, 1)
	testbed.Equal(t, o.listOutcomes(refused), "crashed")

	testbed.WaitUntil(t, "the hold", func() bool { return strings.Contains(gateway.log(), "exit code 75") })
	for range 2 {
		testbed.Equal(t, fmt.Sprint(o.tick().RespawnGuarded), "[{"+limited+" rate_limit_cooldown}]")
	}
	testbed.Contains(t, o.kanban("list"), "rate_limit_cooldown")
	testbed.Equal(t, len(o.listEvents(limited, "respawn_guarded")), 1)
	testbed.Equal(t, strings.Count(gateway.log(), "exit code 75"), 1)

	gateway.kill()
	o.Set("kanban.cooldown_seconds", "1")
	brief := o.addTask("--command", "test -e seen || { touch seen; exit 75; }", "--max-retries=1")
	o.dispatchUntilDone(brief)
	testbed.Equal(t, o.listOutcomes(brief), "rate_limited completed")
}

func TestLimitsOfTime(t *testing.T) {
	o := newTargetFixture(t, "local", "kanban.dispatch_stale_timeout_seconds", "10", "kanban.failure_limit", "1", "worker.command",
		"echo I forgot")
	slow := o.addTask("--command", "sleep 600", "--max-runtime=1")
	quiet := o.addTask("--command", "test -e seen || { touch seen; sleep 600; }")
	verboseTask := o.addTask("--command", "for i in $(seq 65); do echo $i; sleep 0.2; done")
	silent := o.addTask()
	manualTask := o.addTask("--assignee=person")
	o.kanban("claim", manualTask, "--ttl=1")
	o.dispatchUntilQuiescent()
	for id, expected := range map[string]string{slow: "timed_out", quiet: "stale completed", verboseTask: "completed",
		silent: "crashed crashed crashed", manualTask: "reclaimed"} {
		testbed.Equal(t, o.listOutcomes(id), expected)
	}
	testbed.Equal(t, len(o.listEvents(silent, "protocol_violation")), 3)
}

func TestExitCodesOutliveTheDispatcherAndDryRunMatchesTheTick(t *testing.T) {
	o := newTargetFixture(t, "local", "kanban.max_in_progress_per_profile", "2")
	gate := "until test -e " + o.Dir + "/go; do sleep 0.05; done; "
	good, bad := o.addTask("--command", gate+"exit 0"), o.addTask("--command", gate+"exit 7")
	child := o.addTask("--command", "sleep 600", "--parent", good)
	o.addTask("--command", "true", "--priority=-1")
	gateway := o.startGateway()
	o.waitForEvents(good, "spawned", 1)
	o.waitForEvents(bad, "spawned", 1)
	gateway.kill()
	o.Write("go", "")

	before := o.kanban("boards", "export")
	var dry dispatch.Report
	testbed.WaitUntil(t, "both exits", func() bool { dry = o.tick("--dry-run"); return len(dry.Completed)+len(dry.Crashed) == 2 })
	testbed.Equal(t, o.kanban("boards", "export"), before)
	real := o.tick()
	if dry.DryRun = false; !reflect.DeepEqual(dry, real) {
		t.Errorf("dry  %+v\nreal %+v", dry, real)
	}
	testbed.Equal(t, fmt.Sprint(real.Promoted, real.Spawned[0].TaskID, real.Spawned[1].TaskID, len(real.SkippedPerProfileCapped)), fmt.Sprint(1, bad, child, 1))
	testbed.Equal(t, *o.showTask(bad).Runs[0].ExitCode, 7)
}

func TestAJobIsSeenThroughAChangeOfImage(t *testing.T) {
	o := newTargetFixture(t, "docker")
	id := o.addTask("--command", "until test -e go; do sleep 0.05; done; echo through", "--workspace=dir:.")
	o.tick()
	o.Set("docker_image", testbed.Busybox)
	o.Write("go", "")
	o.dispatchUntilDone(id)
	testbed.Equal(t, o.listOutcomes(id)+" "+o.showTask(id).Task.Result, "completed through")
}

func TestAWorkerIsLostWithItsSandbox(t *testing.T) {
	o := newTargetFixture(t, "native")
	id := o.addTask("--command", "test -e seen || { echo >seen; sleep 600; }", "--workspace=dir:.")
	o.startGateway()
	o.waitForFile("seen")
	o.waitForEvents(id, "spawned", 1)
	o.OK("stop", "--task", id, "--mount-cwd")
	o.kanban("wait", id)
	testbed.Equal(t, o.listOutcomes(id), "crashed completed")
}

func TestAHostWorkerDoesNotOutliveItsGuest(t *testing.T) {
	if runtime.GOOS != "linux" {
		testbed.Skip(t, "needs /proc")
	}
	o := newTargetFixture(t, "local")
	o.setSleepingWorker("")
	id := o.addTask()
	o.startGateway()
	first := o.waitForPID("pid1")
	o.waitForEvents(id, "spawned", 1)
	var info berth.Info
	testbed.Must(t, json.Unmarshal([]byte(o.OK("inspect", "--json", "--task", id+"/worker")), &info))
	guest, err := strconv.Atoi(info.ID)
	testbed.Must(t, err)
	testbed.Must(t, syscall.Kill(guest, syscall.SIGKILL))
	if o.waitForPID("pid2"); isAlive(first) {
		_ = syscall.Kill(first, syscall.SIGKILL)
		t.Error("the first worker runs beside the second")
	}
}

func TestWhatCannotStart(t *testing.T) {
	o := newTargetFixture(t, "local")
	o.createProfile("strict", "network", "none")
	o.createProfile("engineless", "backend", "docker", "docker_binary", "/no/such/docker")
	refused, down := o.addTask("--command=true", "--assignee=strict"), o.addTask("--command=true", "--assignee=engineless")
	for _, failures := range []int{2, 1} {
		r := o.tick()
		testbed.Equal(t, [2]int{len(r.Spawned), len(r.SpawnFailed)}, [2]int{0, failures})
	}
	testbed.Contains(t, o.showTask(refused).Task.BlockReason, "terminal.network")
	if task := o.showTask(down).Task; task.Status != kanban.Ready || task.HoldReason != "infrastructure_cooldown" ||
		task.ConsecutiveFailures != 0 {
		t.Errorf("got %+v", task)
	}
}

func TestReopeningEndsTheWorkersOfDescendants(t *testing.T) {
	o := newTargetFixture(t, "local")
	o.setSleepingWorker("")
	parent := o.addTask()
	o.kanban("complete", parent)
	o.addTask("--parent", parent)
	o.tick()
	pid := o.waitForPID("pid1")
	if o.kanban("reopen", parent); isAlive(pid) {
		t.Error("the child's worker runs on")
	}
}

func TestWaitReportsWhyATaskCannotStart(t *testing.T) {
	o := newTargetFixture(t, "local")
	id := o.addTask("--assignee=none")
	o.startGateway()
	output, err := os.Create(filepath.Join(o.Dir, "said"))
	testbed.Must(t, err)
	defer func() { _ = output.Close() }()
	wait := o.Command("kanban", "wait")
	wait.Stderr = output
	testbed.Must(t, wait.Start())
	testbed.Contains(t, o.waitForFile("said"), id+" has no assignee")
	o.kanban("archive", id)
	testbed.Must(t, wait.Wait())
}

func TestFlagsThatWouldBeLostAreRefused(t *testing.T) {
	o := newTargetFixture(t, "local")
	for flags, reason := range map[string]string{
		"--command=": "is empty", "--command=-": "is empty", "--command=- --body=-": "only one flag", "--triage --initial-status=blocked": "disagree",
	} {
		testbed.Contains(t, o.Berth(append([]string{"kanban", "create", "x"}, strings.Fields(flags)...)...).Stderr, reason)
	}
	testbed.Equal(t, o.kanban("list", "--json"), "[]")
}
