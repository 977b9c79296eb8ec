package dispatch

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/kanban"
)

// maxConcurrency bounds the workers that one tick inspects, starts or cleans up concurrently.
const maxConcurrency = 16

// Dispatcher dispatches one board. Any number may, in any processes.
type Dispatcher struct {
	Board  *kanban.Board
	Policy Policy
	// Log, which may be nil, receives errors about workers.
	Log *slog.Logger
	// Warnings are about the settings from which New derived Policy.
	Warnings []string
}

func (d Dispatcher) getLogger() *slog.Logger {
	return cmp.Or(d.Log, slog.New(slog.DiscardHandler)).With("board", d.Board.Slug)
}

// Tick finalizes the finished runs and starts what may start. It returns
// once the new workers are running. A dry run reports the same, and changes nothing.
func (d Dispatcher) Tick(ctx context.Context, isDryRun bool) (Report, error) {
	settings, err := loadSettings(d.Board.Root)
	if err != nil {
		return Report{}, err
	}
	others, closeAll := openOtherBoards(d.Board.Location)
	defer closeAll()
	in := tickInputs{profiles: settings.profiles, otherBoards: others, isDryRun: isDryRun, workerStatuses: map[int64]kanban.WorkerStatus{}}
	var mu sync.Mutex
	err = d.forEachReconciler(ctx, func(r *taskReconciler) error {
		if !isDryRun {
			return r.runUnlessLocked(ctx, r.recordLiveStatus)
		}
		run, status, err := r.readWorkerStatus(ctx)
		mu.Lock()
		if err == nil && run != 0 {
			in.workerStatuses[run] = status
		}
		mu.Unlock()
		return err
	})
	if err != nil {
		return Report{}, err
	}
	report, _, err := d.decideTick(ctx, in)
	if isDryRun || err != nil {
		return report, err
	}
	if err := d.Reconcile(ctx); err != nil {
		return report, err
	}
	return report, d.Board.View(ctx, func(tx *kanban.Tx) error { report.reportFailures(tx); return nil })
}

// Reconcile starts the workers of claimed runs, ends those whose runs are over, and cleans up after them.
func (d Dispatcher) Reconcile(ctx context.Context) error {
	return d.forEachReconciler(ctx, func(r *taskReconciler) error { return r.reconcile(ctx) })
}

func (d Dispatcher) listUnreconciled(ctx context.Context) (tasks []string, err error) {
	err = d.Board.View(ctx, func(tx *kanban.Tx) error {
		tasks = tx.ListUnreconciled()
		return nil
	})
	return tasks, err
}

// forEachReconciler only logs what goes wrong with one task, so that it holds up no other.
func (d Dispatcher) forEachReconciler(ctx context.Context, fn func(*taskReconciler) error) error {
	tasks, err := d.listUnreconciled(ctx)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(maxConcurrency)
	for _, task := range tasks {
		group.Go(func() error {
			r := d.newTaskReconciler(task)
			defer r.close()
			if err := fn(r); err != nil && ctx.Err() == nil {
				r.log.Warn("cannot reach the worker", "error", err)
			}
			return nil
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// openOtherBoards skips a board that cannot be opened, since nothing on it can be started either.
func openOtherBoards(location kanban.Location) (boards []*kanban.Board, closeAll func()) {
	slugs, _ := kanban.ListBoards(location.Root)
	for _, slug := range slugs {
		if _, err := os.Stat((kanban.Location{Root: location.Root, Slug: slug}).Path()); slug == location.Slug || err != nil {
			continue
		}
		if b, err := kanban.Open(location.Root, slug); err == nil {
			boards = append(boards, b)
		}
	}
	return boards, func() {
		for _, b := range boards {
			_ = b.Close()
		}
	}
}

// tickInputs are what a tick depends on besides its board.
type tickInputs struct {
	profiles    map[string]profile
	otherBoards []*kanban.Board
	// workerStatuses are those, by run id, that the board has not recorded.
	workerStatuses map[int64]kanban.WorkerStatus
	isDryRun       bool
	// reconcileOnly starts nothing.
	reconcileOnly bool
}

// decideTick is the part of a tick that happens on the board. next, unless 0, is when
// the passing of time alone will call for another.
func (d Dispatcher) decideTick(ctx context.Context, in tickInputs) (report Report, next int64, err error) {
	transact := d.Board.DryRun
	if !in.isDryRun {
		unlock, err := d.lockTicks(ctx) // the caps span boards, and a transaction does not
		if err != nil {
			return report, 0, err
		}
		defer unlock()
		transact = d.Board.Update
	}
	s := state{profiles: in.profiles, otherBoardsLoad: sumLoads(ctx, in.otherBoards)}
	err = transact(ctx, func(tx *kanban.Tx) error {
		for run, status := range in.workerStatuses {
			tx.RecordWorkerStatus(run, status)
		}
		decisions, nextCheck, err := d.endFinishedRuns(tx, tx.ListActive())
		if err != nil {
			return err
		}
		if !in.reconcileOnly {
			d.readState(tx, &s)
		}
		report = planTick(s, d.Policy)
		report.Board = d.Board.Slug
		report.DryRun = in.isDryRun
		report.reportDecisions(tx, decisions)
		next = pickEarliestTime(nextCheck, tx.NextRelease())
		return d.applyPlan(tx, &report)
	})
	return report, next, err
}

// lockTicks waits until no other tick runs on any board, and keeps others from starting.
func (d Dispatcher) lockTicks(ctx context.Context) (unlock func(), err error) {
	lock := flock.New(filepath.Join(kanban.SharedDir(d.Board.Root), "tick.lock"))
	_, err = lock.TryLockContext(ctx, lockRetryDelay)
	return func() { _ = lock.Close() }, err
}

func pickEarliestTime(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }

func sumLoads(ctx context.Context, boards []*kanban.Board) kanban.Load {
	sum := kanban.Load{ByProfile: map[string]int{}}
	for _, b := range boards {
		_ = b.View(ctx, func(tx *kanban.Tx) error {
			load := tx.CountRunning()
			sum.Total += load.Total
			for name, n := range load.ByProfile {
				sum.ByProfile[name] += n
			}
			return nil
		})
	}
	return sum
}

// decision is how a run ended, and where that left its task.
type decision struct {
	action kanban.Action
	task   kanban.Task
}

func (d Dispatcher) endFinishedRuns(tx *kanban.Tx, active []kanban.ActiveTask) (decisions []decision, next int64, err error) {
	for _, a := range active {
		m, nextCheck := decideRunEnd(a, d.Policy, tx.Now)
		next = pickEarliestTime(next, nextCheck)
		if m.Action == "" {
			continue
		}
		m.Automatic = true
		t, err := tx.Move(a.Task.ID, m)
		if err != nil {
			return nil, 0, err
		}
		decisions = append(decisions, decision{m.Action, t})
	}
	return decisions, next, nil
}

func (d Dispatcher) readState(tx *kanban.Tx, s *state) {
	s.ready = tx.ListQueued(kanban.Ready)
	s.holds = tx.ListHoldReasons()
	s.boardLoad = tx.CountRunning()
	statuses := d.Policy.ListDispatchedStatuses()
	if slices.Contains(statuses, kanban.Review) {
		s.review = tx.ListQueued(kanban.Review)
	}
	if slices.Contains(statuses, kanban.Triage) {
		s.triage = tx.ListQueued(kanban.Triage)
	}
}

// applyPlan makes a plan's assignments and claims. Nothing in a report depends on them, so a dry run spares itself the work.
func (d Dispatcher) applyPlan(tx *kanban.Tx, r *Report) error {
	for i, s := range r.Spawned {
		t, err := tx.Task(s.TaskID)
		if err != nil {
			return err
		}
		r.Spawned[i].Workspace = d.Board.WorkspaceOf(t)
	}
	if r.DryRun {
		return nil
	}
	for _, id := range r.AutoAssignedDefault {
		if _, err := tx.Assign(id, d.Policy.DefaultAssignee, config.KeyDefaultAssignee); err != nil {
			return err
		}
	}
	for _, s := range r.Spawned {
		if _, err := tx.Claim(s.TaskID, kanban.Claim{Profile: s.Assignee, TTL: int64(d.Policy.ClaimTTLSeconds), Dispatched: true}); err != nil {
			return err
		}
	}
	return nil
}

func (r *Report) reportDecisions(tx *kanban.Tx, decisions []decision) {
	lists := map[kanban.Action]*[]string{
		kanban.Complete: &r.Completed, kanban.Crash: &r.Crashed, kanban.ViolateProtocol: &r.Crashed,
		kanban.TimeOut: &r.TimedOut, kanban.GoStale: &r.Stale, kanban.RateLimit: &r.RateLimited,
	}
	for _, v := range decisions {
		if list := lists[v.action]; list != nil {
			*list = append(*list, v.task.ID)
		}
		if v.action == kanban.Expire {
			r.Reclaimed++
		}
		if v.task.Status == kanban.Blocked {
			r.AutoBlocked = append(r.AutoBlocked, v.task.ID)
		}
	}
	r.Promoted = tx.Promoted
	r.Reaped = tx.ListOverdueWorkers()
}

// reportFailures takes the tasks whose workers could not be started out of Spawned.
func (r *Report) reportFailures(tx *kanban.Tx) {
	r.Spawned = slices.DeleteFunc(r.Spawned, func(s Spawn) bool {
		runs := tx.ListRuns(s.TaskID)
		if len(runs) == 0 || runs[len(runs)-1].Outcome != "spawn_failed" {
			return false
		}
		r.SpawnFailed = append(r.SpawnFailed, Reason{s.TaskID, runs[len(runs)-1].Error})
		if t, _ := tx.Task(s.TaskID); t.Status == kanban.Blocked {
			r.AutoBlocked = append(r.AutoBlocked, t.ID)
		}
		return true
	})
}
