package dispatch

import (
	"context"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/memtemp"
)

func TestMain(m *testing.M) {
	os.Exit(memtemp.RunTests(m))
}

// simulation is two real boards, whose workers the test plays.
type simulation struct {
	*rapid.T
	ctx    context.Context
	boards [2]*kanban.Board
	policy Policy
	now    time.Time
	// workerStatuses are exits that no tick has been told of, by board.
	workerStatuses [2]map[int64]kanban.WorkerStatus
}

var profiles = map[string]profile{"a": {hasWorker: true}, "b": {hasWorker: true}, "bare": {}, "broken": {errorText: "bad settings"}}

func (w *simulation) must(err error) {
	if w.Helper(); err != nil {
		w.Fatal(err)
	}
}

func (w *simulation) exportBoard(board int) kanban.Contents {
	c, err := w.boards[board].Export(w.ctx)
	w.must(err)
	return c
}

func (w *simulation) pickBoard() int { return rapid.SampledFrom([]int{0, 0, 0, 1}).Draw(w.T, "board") }

func (w *simulation) pickTask(board int) string {
	if tasks := w.exportBoard(board).Tasks; len(tasks) > 0 {
		return tasks[rapid.IntRange(0, len(tasks)-1).Draw(w.T, "task")].ID
	}
	return "none"
}

func (w *simulation) createTask() {
	board := w.pickBoard()
	d := kanban.Draft{
		Title: "task", Assignee: rapid.SampledFrom([]string{"a", "a", "b", "", "bare", "broken", "ghost"}).Draw(w.T, "assignee"),
		Command: rapid.SampledFrom([]string{"true", ""}).Draw(w.T, "command"), Priority: rapid.IntRange(0, 2).Draw(w.T, "priority"),
		Status: rapid.SampledFrom([]kanban.Status{"", "", "", kanban.Triage}).Draw(w.T, "status"),
	}
	if parent := w.pickTask(board); parent != "none" && rapid.IntRange(0, 2).Draw(w.T, "parent") == 2 {
		d.Parents = []string{parent}
	}
	_, err := w.boards[board].Create(w.ctx, d)
	w.must(err)
}

// applyRandomChange does what a person might. A refusal is as good as a change.
func (w *simulation) applyRandomChange() {
	board := w.pickBoard()
	switch b, id := w.boards[board], w.pickTask(board); rapid.IntRange(0, 4).Draw(w.T, "deed") {
	case 0:
		_ = b.Link(w.ctx, w.pickTask(board), id)
	case 1:
		_, _ = b.Claim(w.ctx, id, kanban.Claim{TTL: 100})
	default:
		actions := []kanban.Action{kanban.Complete, kanban.Block, kanban.Unblock, kanban.RequestReview, kanban.RequestChanges, kanban.Reclaim, kanban.Reopen, kanban.Archive}
		move := kanban.Move{Action: rapid.SampledFrom(actions).Draw(w.T, "action")}
		_ = b.Update(w.ctx, func(tx *kanban.Tx) error {
			_, err := tx.Move(id, move)
			return err
		})
	}
}

func (w *simulation) exitWorkers() {
	board := w.pickBoard()
	for _, run := range w.exportBoard(board).Runs {
		if run.Worker.MayBeAlive() && rapid.Bool().Draw(w.T, "exits") {
			exitCode := rapid.SampledFrom([]int{0, 0, 1, 75, 78}).Draw(w.T, "code")
			w.workerStatuses[board][run.ID] = kanban.WorkerStatus{Exited: true, ExitCode: &exitCode}
		}
	}
}

func (w *simulation) tick() {
	board := w.pickBoard()
	d, before := Dispatcher{Board: w.boards[board], Policy: w.policy}, w.exportBoard(board)
	in := tickInputs{
		profiles: profiles, otherBoards: []*kanban.Board{w.boards[1-board]}, workerStatuses: w.workerStatuses[board], isDryRun: true,
	}
	dry, _, err := d.decideTick(w.ctx, in)
	if w.must(err); !reflect.DeepEqual(before, w.exportBoard(board)) {
		w.Fatal("the dry run changed the board")
	}
	in.isDryRun, dry.DryRun = false, false
	actual, _, err := d.decideTick(w.ctx, in)
	if w.must(err); !reflect.DeepEqual(dry, actual) {
		w.Fatalf("dry  %+v\nreal %+v", dry, actual)
	}
	clear(w.workerStatuses[board])
	w.checkCaps(board, actual)
	w.checkAccounts(board, actual)
}

// checkCaps allows for claims by hand, which no cap binds.
func (w *simulation) checkCaps(board int, r Report) {
	boardLoad, all := sumLoads(w.ctx, w.boards[board:board+1]), sumLoads(w.ctx, w.boards[:])
	exceeds := func(n, limit int) bool { return limit > 0 && n > limit }
	for _, s := range r.Spawned {
		if exceeds(all.Total, w.policy.MaxInProgress) || exceeds(boardLoad.Total, w.policy.MaxPerBoard) ||
			exceeds(all.ByProfile[s.Assignee], w.policy.MaxPerProfile) {
			w.Fatalf("a cap of %+v is passed: %+v here, %+v in all", w.policy, boardLoad, all)
		}
	}
	for _, c := range r.SkippedPerProfileCapped {
		if c.Current != all.ByProfile[c.Assignee] || c.Current < w.policy.MaxPerProfile {
			w.Fatalf("%+v is capped, with %+v running", c, all)
		}
	}
	for _, c := range r.SkippedAtCapacity {
		if c.Reason == "max_in_progress" && all.Total < w.policy.MaxInProgress ||
			c.Reason == "max_spawn" && boardLoad.Total < w.policy.MaxPerBoard {
			w.Fatalf("%+v waits although there is capacity", c)
		}
	}
}

func (w *simulation) checkAccounts(board int, r Report) {
	skipped := slices.Concat(r.SkippedUnassigned, r.SkippedNonspawnable)
	for _, c := range r.SkippedPerProfileCapped {
		skipped = append(skipped, c.TaskID)
	}
	for _, c := range slices.Concat(r.RespawnGuarded, r.SkippedAtCapacity) {
		skipped = append(skipped, c.TaskID)
	}
	if len(slices.Compact(slices.Sorted(slices.Values(skipped)))) != len(skipped) {
		w.Fatalf("a task has two reasons: %+v", r)
	}
	c := w.exportBoard(board)
	alive, status := map[string]int{}, map[string]kanban.Status{}
	for _, run := range c.Runs {
		if run.Worker.MayBeAlive() || run.EndedAt == 0 {
			alive[run.TaskID]++
		}
	}
	for _, t := range c.Tasks {
		spawned := slices.ContainsFunc(r.Spawned, func(s Spawn) bool { return s.TaskID == t.ID })
		switch status[t.ID] = t.Status; {
		case t.Status == kanban.Ready && !slices.Contains(skipped, t.ID):
			w.Fatalf("%s did not start, for no reason: %+v", t.ID, r)
		case spawned && t.Status != kanban.Running, alive[t.ID] > 1, (t.Status == kanban.Running) != (t.CurrentRunID != 0):
			w.Fatalf("%+v has %d workers, and spawned is %v", t, alive[t.ID], spawned)
		case slices.Contains(r.AutoAssignedDefault, t.ID) && t.Assignee != w.policy.DefaultAssignee:
			w.Fatalf("%s was not given to the default assignee", t.ID)
		}
	}
	waits := map[string]bool{}
	for _, l := range c.Links {
		waits[l.ChildID] = waits[l.ChildID] || !status[l.ParentID].IsFinished()
	}
	for id, s := range status {
		if s == kanban.Ready && waits[id] || s == kanban.Todo && !waits[id] {
			w.Fatalf("%s is %s, and waits is %v", id, s, waits[id])
		}
	}
}

func TestDryAndRealTicksAgreeWithinTheCaps(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(rt *rapid.T) {
		w := &simulation{T: rt, ctx: t.Context(), now: time.Unix(1e9, 0), policy: Policy{
			MaxInProgress: rapid.IntRange(1, 6).Draw(rt, "max"), MaxPerProfile: rapid.IntRange(0, 3).Draw(rt, "per profile"), MaxPerBoard: rapid.IntRange(0, 4).Draw(rt, "per board"),
			DefaultAssignee: rapid.SampledFrom([]string{"", "b", "ghost"}).Draw(rt, "default"), OrchestratorProfile: "a", AutoDecompose: true, MaxDecomposing: 1,
			ReviewDispatch: true, FailureLimit: 2, CooldownSeconds: 100, ClaimTTLSeconds: 900,
		}}
		root, err := os.MkdirTemp("", "board")
		w.must(err)
		defer func() { _ = os.RemoveAll(root) }()
		for i, name := range []string{kanban.DefaultBoard, "other"} {
			w.boards[i] = w.createBoard(root, name)
			defer func() { _ = w.boards[i].Close() }()
			w.workerStatuses[i] = map[int64]kanban.WorkerStatus{}
		}
		steps := []func(){w.createTask, w.createTask, w.tick, w.tick, w.exitWorkers, w.applyRandomChange, func() {
			w.now = w.now.Add(time.Minute)
		}}
		for range 40 {
			steps[rapid.IntRange(0, len(steps)-1).Draw(rt, "step")]()
		}
	})
}
