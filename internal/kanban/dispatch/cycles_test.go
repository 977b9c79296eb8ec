package dispatch

import (
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/berth/berth/internal/kanban"
	_ "github.com/berth/berth/internal/rapidseed"
)

// workerStep is one thing that a worker can do to a task. The board may refuse it.
type workerStep struct {
	Move kanban.Move
	// OnOtherTask applies Move to the task that the worker does not hold.
	OnOtherTask bool
	// Reassign gives that task to this profile.
	Reassign string
}

// workerScript is what one run does.
type workerScript struct {
	Steps    []workerStep
	ExitCode int
}

func generateScript(t *rapid.T) workerScript {
	actions := []kanban.Action{
		kanban.Complete, kanban.Block, kanban.Schedule, kanban.Unblock, kanban.Promote, kanban.RequestReview, kanban.RequestReview,
		kanban.Reclaim, kanban.RequestChanges, kanban.Specify, kanban.Reopen, kanban.GoStale,
	}
	step := rapid.Custom(func(t *rapid.T) workerStep {
		return workerStep{
			Move: kanban.Move{
				Action:    rapid.SampledFrom(actions).Draw(t, "action"),
				Kind:      rapid.SampledFrom(kanban.BlockKinds).Draw(t, "kind"),
				Reviewer:  rapid.SampledFrom([]string{"a", "b", ""}).Draw(t, "reviewer"),
				Automatic: true,
			},
			OnOtherTask: rapid.Bool().Draw(t, "on other task"),
			Reassign:    rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "reassign"),
		}
	})
	return workerScript{
		Steps:    rapid.SliceOfN(step, 0, 4).Draw(t, "steps"),
		ExitCode: rapid.SampledFrom([]int{0, 1, 0, 1, 0, 1, exitConfig, exitTryLater}).Draw(t, "exit code"),
	}
}

// execute does what the script says as the worker of run, and then exits.
func (s workerScript) execute(tx *kanban.Tx, run kanban.Run, otherTask string) {
	for _, step := range s.Steps {
		id := run.TaskID
		if step.OnOtherTask {
			id = otherTask
		}
		_, _ = tx.Move(id, step.Move)
		if step.Reassign != "" {
			_, _ = tx.Assign(id, step.Reassign, "worker")
		}
	}
	tx.RecordWorkerStatus(run.ID, kanban.WorkerStatus{Exited: true, ExitCode: &s.ExitCode})
}

// Workers repeat arbitrary scripts for as long as they are started, and no person intervenes.
func TestEveryCycleOfTransitionsIsBounded(t *testing.T) {
	t.Parallel()
	const maxRunsPerTask = kanban.MaxCooldowns + (kanban.MaxRequeues+1)*maxUnreportedExits
	policy := Policy{OrchestratorProfile: "a", AutoDecompose: true, ReviewDispatch: true, FailureLimit: 2, CooldownSeconds: 100}
	rapid.Check(t, func(rt *rapid.T) {
		w := &simulation{T: rt, ctx: t.Context(), now: time.Unix(1e9, 0)}
		root, err := os.MkdirTemp("", "board")
		w.must(err)
		defer func() { _ = os.RemoveAll(root) }()
		board := w.createBoard(root, kanban.DefaultBoard)
		defer func() { _ = board.Close() }()

		status := rapid.SampledFrom([]kanban.Status{kanban.Ready, kanban.Triage}).Draw(rt, "status")
		first, err := board.Create(w.ctx, kanban.Draft{Title: "first", Assignee: "a", Status: status})
		w.must(err)
		second, err := board.Create(w.ctx, kanban.Draft{Title: "second", Assignee: "b"})
		w.must(err)
		if rapid.Bool().Draw(rt, "linked") {
			w.must(board.Link(w.ctx, first.ID, second.ID))
		}
		otherTask := map[string]string{first.ID: second.ID, second.ID: first.ID}
		scripts := rapid.SliceOfN(rapid.Custom(generateScript), 1, 3).Draw(rt, "scripts")

		runCounts := map[string]int{}
		for {
			report, _, err := Dispatcher{Board: board, Policy: policy}.decideTick(w.ctx, tickInputs{profiles: profiles})
			w.must(err)
			if len(report.Spawned)+len(report.RespawnGuarded) == 0 {
				break
			}
			w.must(board.Update(w.ctx, func(tx *kanban.Tx) error {
				for _, active := range tx.ListActive() {
					id := active.Task.ID
					scripts[runCounts[id]%len(scripts)].execute(tx, active.Run, otherTask[id])
					runCounts[id]++
					if runCounts[id] > maxRunsPerTask {
						rt.Fatalf("%s has had %d runs", active.Task.Title, runCounts[id])
					}
				}
				return nil
			}))
			w.now = w.now.Add(time.Hour)
		}
	})
}
