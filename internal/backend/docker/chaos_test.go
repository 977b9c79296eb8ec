package docker_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

var (
	chaosSeed   = flag.Uint64("chaos.seed", 1, "the seed of the chaos tests")
	chaosRounds = flag.Int("chaos.rounds", 2, "how often the chaos tests go through their events")
)

// runOrKill runs the berth command, and kills it after a time unless that is zero. It reports success.
func runOrKill(t *testing.T, fixture *testbed.Fixture, after time.Duration, args ...string) (string, bool) {
	var out strings.Builder
	cmd := fixture.Command(args...)
	cmd.Stdout, cmd.Stderr = &out, &out
	if err := cmd.Start(); err != nil {
		t.Error(err)
		return "", false
	}
	if after > 0 {
		defer time.AfterFunc(after, func() { _ = cmd.Process.Kill() }).Stop()
	}
	err := cmd.Wait()
	return out.String(), err == nil
}

// pickKillDelay is zero or, one time in three, a time below the limit.
func pickKillDelay(random *rand.Rand, limit time.Duration) time.Duration {
	if random.IntN(3) > 0 {
		return 0
	}
	return 1 + time.Duration(random.Int64N(int64(limit)))
}

// chaosClient appends numbered lines to a persistent file and to one in the container's own layer.
type chaosClient struct {
	task         string
	acknowledged []string
}

func (c *chaosClient) run(t *testing.T, fixture *testbed.Fixture, id int, done *atomic.Bool) {
	random := rand.New(rand.NewPCG(*chaosSeed, uint64(id)))
	for n := 0; !done.Load(); n++ {
		line := fmt.Sprintf("%d-%d", id, n)
		limit := []time.Duration{20 * time.Millisecond, time.Second}[random.IntN(2)]
		if _, ok := runOrKill(t, fixture, pickKillDelay(random, limit), "exec", "--task", c.task,
			"echo "+line+" >>/workspace/log && echo "+line+" >>/opt/log"); ok {
			c.acknowledged = append(c.acknowledged, line)
		}
		time.Sleep(time.Duration(random.Int64N(int64(400 * time.Millisecond))))
	}
}

func TestChaos(t *testing.T) {
	t.Parallel()
	fixture, restart := testbed.OwnDocker(t)
	t.Logf("-chaos.seed=%d", *chaosSeed)
	tasks := []string{"a", "b"}
	var clients []*chaosClient
	var running sync.WaitGroup
	var done atomic.Bool
	for id := range 4 {
		c := &chaosClient{task: tasks[id%len(tasks)]}
		clients = append(clients, c)
		running.Go(func() { c.run(t, fixture, id+1, &done) })
	}

	random := rand.New(rand.NewPCG(*chaosSeed, 0))
	berthDoes := func(args ...string) { runOrKill(t, fixture, pickKillDelay(random, 2*time.Second), args...) }
	engineDoes := func(task, verb string) {
		cmd := fixture.Command()
		cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", `docker ps -q --filter label=berth-task-id=$1 | xargs -r docker $2`, "sh", task, verb}
		_ = cmd.Run() // it may find the container in another state
	}
	events := []func(task string){
		func(task string) { engineDoes(task, "pause") },
		func(task string) { engineDoes(task, "stop") },
		func(task string) { engineDoes(task, "kill") },
		func(task string) { berthDoes("stop", "--task", task); berthDoes("reap", "--older-than", "0") },
		func(task string) { berthDoes("recreate", "--task", task) },
		func(task string) {
			runOrKill(t, fixture, 1+time.Duration(random.Int64N(int64(time.Second))), "recreate", "--task", task)
		},
		func(task string) { berthDoes("snapshot", "save", "--task", task, fmt.Sprint("s", random.Uint32())) },
		func(task string) { berthDoes("create", "--task", task, "--memory", fmt.Sprint(256+random.IntN(256))) },
		func(string) { restart(); berthDoes("reap", "--older-than", "0") },
	}
	for range *chaosRounds {
		for _, i := range random.Perm(len(events)) {
			events[i](tasks[random.IntN(len(tasks))])
			time.Sleep(time.Duration(random.Int64N(int64(300 * time.Millisecond))))
		}
	}
	done.Store(true)
	running.Wait()

	for _, c := range clients {
		if t.Logf("%d writes to %s were acknowledged", len(c.acknowledged), c.task); len(c.acknowledged) == 0 {
			t.Error("a client never succeeded")
		}
		for _, path := range []string{"/workspace/log", "/opt/log"} {
			lines := strings.Fields(fixture.OK("exec", "--task", c.task, "cat "+path))
			for _, line := range c.acknowledged {
				if !slices.Contains(lines, line) {
					t.Errorf("%s of %s has lost %s", path, c.task, line)
				}
			}
			if slices.Sort(lines); len(slices.Compact(slices.Clone(lines))) != len(lines) {
				t.Errorf("a command ran twice in %s", c.task)
			}
		}
	}
	fixture.OK("reap", "--older-than", "0")
	testbed.Equal(t, len(strings.Fields(fixture.Engine("ps", "--all", "--quiet"))), len(tasks))
	for _, task := range tasks {
		var saved []berth.Snapshot
		testbed.Must(t, json.Unmarshal([]byte(fixture.OK("snapshot", "ls", "--task", task, "--json")), &saved))
		dirs, _ := filepath.Glob(filepath.Join(fixture.Home, "sandboxes", "*", task+"-*", "snapshots", "*"))
		testbed.Equal(t, len(dirs), len(saved))
		fixture.OK("rm", "--task", task, "--purge", "--yes")
	}
	assertNothingLeft(t, fixture)
}

// assertNothingLeft checks an engine of the fixture's own, and its state root.
func assertNothingLeft(t *testing.T, fixture *testbed.Fixture) {
	t.Helper()
	testbed.Equal(t, fixture.Engine("ps", "--all", "--quiet"), "")
	testbed.Equal(t, fixture.Engine("volume", "ls", "--quiet"), "")
	testbed.Equal(t, fixture.Engine("images", "--all", "--format", "{{.Repository}}"), testbed.Busybox)
	if left, _ := os.ReadDir(filepath.Join(fixture.Home, "sandboxes", "default")); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

// TestKilledAtEachStep kills berth before each of its calls to the engine in turn.
func TestKilledAtEachStep(t *testing.T) {
	const write, read = `for f in /workspace/f ~/f /tmp/f /opt/f; do echo %s >$f; done; V=%[1]s`, `echo $(cat /workspace/f ~/f /tmp/f /opt/f) $V`
	repeatText := func(text string) string { return strings.TrimSpace(strings.Repeat(text+" ", 5)) + "\n" }
	for name, args := range map[string][]string{"restore": {"snapshot", "restore", "one", "--yes"}, "save": {"snapshot", "save", "two"}, "fork": {"fork", "fork"}, "recreate": {"recreate"}} {
		t.Run(name, func(t *testing.T) {
			fixture := newDockerFixture(t)
			fixture.Set("docker_image", testbed.Busybox)
			fixture.OK("exec", fmt.Sprintf(write, "saved"))
			fixture.OK("snapshot", "save", "one")
			// A kill after a question is no different from one before it.
			wrapCLI(t, fixture, `case "$1 $2" in ps*|version*|info*|system*|images*|exec*|*inspect|*\ ls) ;;
				*) mkdir steps/$$; [ $(ls steps | wc -l) != "$KILL_AT" ] || { kill -9 $PPID; exit 1; } ;; esac`)
			killingEnv := fixture.Env
			fixture.Env = nil
			stride := 1 + max(0, 4-*chaosRounds) // more rounds leave out no step
			for step, finished := 1+int(*chaosSeed)%stride, false; !finished; step += stride {
				fixture.OK("exec", fmt.Sprintf(write, "later"))
				steps := filepath.Join(fixture.Dir, "steps")
				testbed.Must(t, os.RemoveAll(steps))
				testbed.Must(t, os.Mkdir(steps, 0o755))
				cmd := fixture.Command(args...)
				cmd.Env = slices.Concat(cmd.Env, killingEnv, []string{fmt.Sprint("KILL_AT=", step)})
				out := testbed.Run(t, cmd)
				if finished = out.Code == 0; !finished && out.Code != -1 {
					t.Fatalf("step %d: %+v", step, out)
				}
				if got := fixture.OK("exec", read); got != repeatText("later") && (name != "restore" || got != repeatText("saved")) {
					t.Errorf("killed at step %d, it has %q", step, got)
				}
				if strings.Contains(fixture.OK("ls"), "fork") {
					testbed.Equal(t, fixture.OK("exec", "--task", "fork", read), repeatText("later"))
					fixture.OK("rm", "--task", "fork", "--purge", "--yes")
				}
				if strings.Contains(fixture.OK("snapshot", "ls"), "two") {
					fixture.OK("snapshot", "rm", "two", "--yes")
				}
			}
			runReap(t, fixture)
			testbed.Equal(t, len(fixture.Containers()), 1)
			fixture.OK("rm", "--purge", "--yes")
			testbed.Equal(t, len(fixture.Images()), 0)
		})
	}
}
