package dispatch

import (
	"fmt"
	"testing"

	"github.com/berth/berth/internal/kanban"
)

func TestDecideRunEnd(t *testing.T) {
	policy := Policy{FailureLimit: 5, StaleSeconds: 14400, CooldownSeconds: 300}
	exited := func(command string, code int, output string) kanban.ActiveTask {
		return kanban.ActiveTask{
			Task: kanban.Task{Command: command}, Run: kanban.Run{
				ClaimedFrom: kanban.Ready, Worker: kanban.WorkerExited, ExitCode: &code, LastOutput: output,
			},
		}
	}
	live := func(seenAt, heartbeat int64) kanban.ActiveTask {
		return kanban.ActiveTask{
			Task: kanban.Task{LastHeartbeatAt: heartbeat, ClaimExpires: 900}, Run: kanban.Run{Worker: kanban.WorkerLive, SeenAt: seenAt},
		}
	}
	with := func(a kanban.ActiveTask, change func(*kanban.ActiveTask)) kanban.ActiveTask { change(&a); return a }
	for name, c := range map[string]struct {
		kanban.ActiveTask
		expected string // the action, the failure limit and the hold
	}{
		"a command succeeds":   {exited("make", 0, ""), "complete 0 "},
		"a command fails":      {exited("make", 2, ""), "crash 5 "},
		"its own limit wins":   {with(exited("make", 2, ""), func(a *kanban.ActiveTask) { a.Task.MaxRetries = 1 }), "crash 1 "},
		"words are no hold":    {exited("", 1, "429 author: quota, permission denied"), "crash 5 "},
		"75 is a hold":         {exited("", 75, ""), "rate-limit 0 rate_limit_cooldown"},
		"78 blocks at once":    {exited("", 78, ""), "crash 1 "},
		"a worker must report": {exited("", 0, ""), "violate-protocol 3 "},
		"so must a reviewer": {with(exited("make", 0, ""), func(a *kanban.ActiveTask) { a.Run.ClaimedFrom = kanban.Review }),
			"violate-protocol 3 "},
		"124 is only a code":        {exited("timeout 1 x", 124, ""), "crash 5 "},
		"a timeout":                 {with(exited("make", 124, ""), func(a *kanban.ActiveTask) { a.Run.TimedOut = true }), "time-out 5 "},
		"lost":                      {with(exited("make", 0, ""), func(a *kanban.ActiveTask) { a.Run.ExitCode = nil }), "crash 5 "},
		"a new parent":              {with(exited("make", 0, ""), func(a *kanban.ActiveTask) { a.Waits = true }), "block 0 "},
		"past its claim, and alive": {live(5000, 0), " 0 "},
		"long and quiet":            {live(14401, 100), "go-stale 0 "},
		"long and beating":          {live(14401, 14000), " 0 "},
		"not seen for long":         {live(10, 0), " 0 "},
		"a claim by hand expires":   {kanban.ActiveTask{Task: kanban.Task{ClaimExpires: 900}}, "expire 5 "},
		"or holds":                  {kanban.ActiveTask{Task: kanban.Task{ClaimExpires: 30000}}, " 0 "},
		"or runs out of time":       {kanban.ActiveTask{Task: kanban.Task{ClaimExpires: 30000, MaxRuntimeSeconds: 60}}, "time-out 5 "},
	} {
		if m, _ := decideRunEnd(c.ActiveTask, policy, 20000); fmt.Sprintf("%s %d %s", m.Action, m.FailureLimit, m.Hold) != c.expected {
			t.Errorf("%s: got %+v, expected %q", name, m, c.expected)
		}
	}
}

func TestWhatAMachineHolds(t *testing.T) {
	for _, c := range [][3]int{{256, 1, 2}, {2048, 8, 4}, {65536, 2, 8}, {65536, 64, 128}} {
		if got := estimateWorkerCapacity(uint64(c[0])<<20, c[1]); got != c[2] { //nolint:gosec // small constants
			t.Errorf("%d MB and %d cores hold %d, expected %d", c[0], c[1], got, c[2])
		}
	}
}
