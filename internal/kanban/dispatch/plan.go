package dispatch

import (
	"maps"

	"github.com/berth/berth/internal/kanban"
)

// Report is what a tick did. Each ready task is in Spawned or SpawnFailed, or in one of the lists after them.
type Report struct {
	Board  string `json:"board"`
	DryRun bool   `json:"dry_run"`

	// Reclaimed counts expired claims, and Promoted the tasks whose last parent finished.
	Reclaimed   int      `json:"reclaimed"`
	Promoted    int      `json:"promoted"`
	Completed   []string `json:"completed"`
	Crashed     []string `json:"crashed"`
	TimedOut    []string `json:"timed_out"`
	Stale       []string `json:"stale"`
	RateLimited []string `json:"rate_limited"`
	AutoBlocked []string `json:"auto_blocked"`
	// Reaped are the tasks whose workers had outlived their runs, and were killed.
	Reaped []string `json:"reaped_terminal_workers"`

	AutoAssignedDefault []string `json:"auto_assigned_default"`
	Spawned             []Spawn  `json:"spawned"`
	// SpawnFailed is the one thing that a dry run cannot foresee.
	SpawnFailed         []Reason `json:"spawn_failed"`
	SkippedUnassigned   []string `json:"skipped_unassigned"`
	SkippedNonspawnable []string `json:"skipped_nonspawnable"`
	// NonspawnableReasons says why, by assignee.
	NonspawnableReasons     map[string]string `json:"nonspawnable_reasons"`
	SkippedPerProfileCapped []Capped          `json:"skipped_per_profile_capped"`
	RespawnGuarded          []Reason          `json:"respawn_guarded"`
	SkippedAtCapacity       []Reason          `json:"skipped_at_capacity"`
	// WaitReasons explains, by id, the first ExplainedPerKind tasks of each of those lists.
	WaitReasons map[string]WaitReason `json:"-"`
}

// ExplainedPerKind bounds Report.WaitReasons, so that a long queue does not slow a tick.
const ExplainedPerKind = 20

// Spawn is a task that is started.
type Spawn struct {
	TaskID    string `json:"task_id"`
	Assignee  string `json:"assignee"`
	Workspace string `json:"workspace"`
}

// Capped is a task whose assignee is running all that it may.
type Capped struct {
	TaskID   string `json:"task_id"`
	Assignee string `json:"assignee"`
	Current  int    `json:"current"`
}

// Reason is a task, and why it did not start.
type Reason struct {
	TaskID string `json:"task_id"`
	Reason string `json:"reason"`
}

// newReport has no nil list, so that its JSON has no null.
func newReport() Report {
	none := func() []string { return []string{} }
	return Report{
		Completed: none(), Crashed: none(), TimedOut: none(), Stale: none(), RateLimited: none(), AutoBlocked: none(), Reaped: none(),
		AutoAssignedDefault: none(), SkippedUnassigned: none(), SkippedNonspawnable: none(), NonspawnableReasons: map[string]string{},
		Spawned: []Spawn{}, SpawnFailed: []Reason{}, SkippedPerProfileCapped: []Capped{}, RespawnGuarded: []Reason{},
		SkippedAtCapacity: []Reason{}, WaitReasons: map[string]WaitReason{},
	}
}

// state is all that a plan depends on.
type state struct {
	ready, review, triage []kanban.QueuedTask
	holds                 map[string]string
	// boardLoad is the load of this board, and otherBoardsLoad that of the others.
	boardLoad, otherBoardsLoad kanban.Load
	profiles                   map[string]profile
}

// planTick decides which tasks start, and says of every other why it does not.
// Reviews have the first free slot, so that a long queue cannot starve them.
func planTick(s state, p Policy) Report {
	pl := newPlanner(s, p)
	review := s.review
	for ; len(review) > 0 && len(pl.Spawned) == 0; review = review[1:] {
		pl.planTask(kanban.Review, review[0])
	}
	for _, task := range s.ready {
		if task.Assignee == "" && pl.defaultAssignee != "" {
			pl.AutoAssignedDefault = append(pl.AutoAssignedDefault, task.ID)
		}
		pl.planTask(kanban.Ready, task)
	}
	for _, task := range review {
		pl.planTask(kanban.Review, task)
	}
	for _, task := range s.triage {
		pl.planTask(kanban.Triage, task)
	}
	return pl.Report
}

type planner struct {
	state
	Report
	policy Policy
	// defaultAssignee is empty unless the policy's is a profile.
	defaultAssignee string
	// running, by profile on all boards, and decomposing count the running tasks, with those that the plan starts.
	running     map[string]int
	decomposing int
	skipped     [WaitGateway + 1]int
}

func newPlanner(s state, p Policy) *planner {
	pl := &planner{state: s, policy: p, Report: newReport(), running: map[string]int{}, decomposing: s.boardLoad.Triage}
	maps.Copy(pl.running, s.boardLoad.ByProfile)
	for name, count := range s.otherBoardsLoad.ByProfile {
		pl.running[name] += count
	}
	if _, exists := s.profiles[p.DefaultAssignee]; exists {
		pl.defaultAssignee = p.DefaultAssignee
	}
	return pl
}

func isLimitReached(n, limit int) bool { return limit > 0 && n >= limit }

// planTask adds a task from the queue of status to one list of the report.
func (pl *planner) planTask(status kanban.Status, task kanban.QueuedTask) {
	reason := pl.findWaitReason(status, task)
	switch reason.Kind {
	case WaitUnassigned:
		pl.SkippedUnassigned = append(pl.SkippedUnassigned, task.ID)
	case WaitNonspawnable:
		pl.SkippedNonspawnable = append(pl.SkippedNonspawnable, task.ID)
		pl.NonspawnableReasons[reason.Assignee] = reason.Cause
	case WaitProfileCap:
		pl.SkippedPerProfileCapped = append(pl.SkippedPerProfileCapped, Capped{task.ID, reason.Assignee, reason.RunningCount})
	case WaitHold:
		pl.RespawnGuarded = append(pl.RespawnGuarded, Reason{task.ID, reason.Cause})
	case WaitCapacity:
		pl.SkippedAtCapacity = append(pl.SkippedAtCapacity, Reason{task.ID, reason.Cause})
	default:
		pl.running[reason.Assignee]++
		if status == kanban.Triage {
			pl.decomposing++
		}
		pl.Spawned = append(pl.Spawned, Spawn{TaskID: task.ID, Assignee: reason.Assignee})
		return
	}
	pl.skipped[reason.Kind]++
	if pl.skipped[reason.Kind] <= ExplainedPerKind {
		pl.WaitReasons[task.ID] = reason
	}
}
