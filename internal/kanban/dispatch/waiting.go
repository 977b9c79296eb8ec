package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/kanban"
)

// WaitKind classifies why a task does not start. The zero value means that nothing prevents it.
type WaitKind int

// The kinds of WaitReason.
const (
	// WaitUnassigned and WaitNonspawnable last until the task or a profile is changed.
	WaitUnassigned WaitKind = iota + 1
	WaitNonspawnable
	WaitProfileCap
	WaitHold
	WaitCapacity
	WaitParent
	WaitPerson
	WaitGateway
)

// WaitReason is why a task does not start.
type WaitReason struct {
	Kind WaitKind
	// Assignee is the profile that would run the task, and RunningCount the number of tasks that it runs.
	Assignee     string
	RunningCount int
	// Cause is the profile's fault, the hold, the cap's key, the parent's id or what a person must do.
	Cause string
}

// NeedsSetup reports whether the task is queued, and no dispatcher can start it as things are configured.
func (r WaitReason) NeedsSetup() bool { return r.Kind == WaitUnassigned || r.Kind == WaitNonspawnable }

// Summary is the reason in a few words, for a table.
func (r WaitReason) Summary() string {
	switch r.Kind {
	case WaitUnassigned:
		return "no assignee"
	case WaitNonspawnable:
		return r.Assignee + ": " + r.Cause
	case WaitProfileCap:
		return fmt.Sprintf("max_in_progress_per_profile: %s has %d running", r.Assignee, r.RunningCount)
	default:
		return r.Cause
	}
}

// String is the reason as a sentence whose subject, the task, is left out. It is empty for the zero value.
func (r WaitReason) String() string {
	switch r.Kind {
	case WaitUnassigned:
		return "has no assignee, and waits for one: `berth kanban assign ID PROFILE`, or set " + config.KeyDefaultAssignee
	case WaitNonspawnable:
		return "cannot be dispatched to " + r.Summary()
	case WaitProfileCap, WaitCapacity:
		return "waits for capacity under " + r.Summary()
	case WaitHold:
		return "is held: " + r.Cause
	case WaitParent:
		return "waits for its parent " + r.Cause
	case WaitPerson:
		return "waits for a person to " + r.Cause
	case WaitGateway:
		return "waits for a dispatcher, and no gateway is dispatching: `berth gateway start`"
	default:
		return ""
	}
}

// ExplainWaiting says, by id, why tasks do not start under the board's current load. It applies the checks of a tick,
// and leaves out a task that is running, finished or about to start.
func ExplainWaiting(ctx context.Context, board *kanban.Board, tasks ...kanban.Task) (map[string]WaitReason, error) {
	settings, err := loadSettings(board.Root)
	if err != nil {
		return nil, err
	}
	others, closeAll := openOtherBoards(board.Location)
	defer closeAll()
	current := state{profiles: settings.profiles, otherBoardsLoad: sumLoads(ctx, others)}
	hasGateway := IsRunning(board.Root)
	reasons := map[string]WaitReason{}
	err = board.View(ctx, func(tx *kanban.Tx) error {
		current.holds = tx.ListHoldReasons()
		current.boardLoad = tx.CountRunning()
		pl := newPlanner(current, settings.policy)
		for _, task := range tasks {
			if task.Status == kanban.Running || task.Status.IsFinished() {
				continue
			}
			reason := pl.explainTask(task, tx.UnfinishedParent(task.ID))
			if reason.Kind != 0 {
				reasons[task.ID] = reason
			} else if !hasGateway {
				reasons[task.ID] = WaitReason{Kind: WaitGateway}
			}
		}
		return nil
	})
	return reasons, err
}

// WaitUntilQuiescent waits until Tx.IsQuiescent holds for ids, when the tasks whose WaitReason.NeedsSetup count as waiting for a person.
func WaitUntilQuiescent(ctx context.Context, board *kanban.Board, ids []string) error {
	var cache settingsCache
	return board.WaitUntil(ctx, func(tx *kanban.Tx) (bool, error) {
		if len(ids) == 0 && tx.CountRunning().Total > 0 { // this saves reading the queues
			return false, nil
		}
		settings, err := cache.load(board.Root)
		if err != nil {
			return false, err
		}
		pl := newPlanner(state{profiles: settings.profiles}, settings.policy)
		statuses := settings.policy.ListDispatchedStatuses()
		var stalledIDs []string
		for _, status := range append([]kanban.Status{kanban.Ready}, statuses...) {
			for _, task := range tx.ListQueued(status) {
				if pl.findWaitReason(status, task).NeedsSetup() {
					stalledIDs = append(stalledIDs, task.ID)
				}
			}
		}
		return tx.IsQuiescent(ids, statuses, stalledIDs...), nil
	})
}

// ShowTask is Board.GetDetail with the reason why the task waits.
func ShowTask(ctx context.Context, board *kanban.Board, id string) (kanban.Detail, error) {
	detail, err := board.GetDetail(ctx, id)
	if err != nil {
		return detail, err
	}
	reasons, err := ExplainWaiting(ctx, board, detail.Task)
	detail.WaitingReason = reasons[id].String()
	return detail, err
}

// explainTask covers the tasks that are in no queue, besides those that findWaitReason covers.
func (pl *planner) explainTask(task kanban.Task, unfinishedParent string) WaitReason {
	waitForPerson := func(action string) WaitReason { return WaitReason{Kind: WaitPerson, Cause: action} }
	switch {
	case task.Status == kanban.Blocked || task.Status == kanban.Scheduled:
		return waitForPerson("unblock it")
	case task.Status == kanban.Review && (task.NeedsManualAction() || !pl.policy.ReviewDispatch):
		return waitForPerson("review it: `berth kanban complete` or `request-changes`, or `assign` it to a reviewer")
	case task.Status == kanban.Triage && (task.NeedsManualAction() || !pl.policy.dispatchesTriage()):
		return waitForPerson("take it out of triage: `berth kanban specify`")
	}
	reason := pl.findWaitReason(task.Status, kanban.QueuedTask{ID: task.ID, Assignee: task.Assignee, HasCommand: task.Command != ""})
	switch {
	case reason.NeedsSetup():
	case unfinishedParent != "":
		return WaitReason{Kind: WaitParent, Cause: unfinishedParent}
	case task.Status == kanban.Todo:
		return waitForPerson("promote it")
	case reason.Kind == WaitHold && reason.Cause == task.HoldReason:
		reason.Cause += ", until " + time.Unix(task.HoldUntil, 0).Format(time.DateTime)
	}
	return reason
}

// findWaitReason decides whether a task in the queue of status may start, and with which profile.
func (pl *planner) findWaitReason(status kanban.Status, task kanban.QueuedTask) WaitReason {
	reason := WaitReason{Assignee: task.Assignee}
	needsWorker := true
	switch status {
	case kanban.Triage:
		reason.Assignee = pl.policy.OrchestratorProfile
	case kanban.Review:
	default:
		needsWorker = !task.HasCommand
		reason.Assignee = cmp.Or(task.Assignee, pl.defaultAssignee)
	}
	reason.RunningCount = pl.running[reason.Assignee]
	withCause := func(kind WaitKind, cause string) WaitReason {
		reason.Kind = kind
		reason.Cause = cause
		return reason
	}
	assignee, exists := pl.profiles[reason.Assignee]
	onBoard := pl.boardLoad.Total + len(pl.Spawned)
	switch {
	case reason.Assignee == "":
		return withCause(WaitUnassigned, "")
	case status == kanban.Triage && isLimitReached(pl.decomposing, pl.policy.MaxDecomposing):
		return withCause(WaitCapacity, "auto_decompose_per_tick")
	case !exists:
		return withCause(WaitNonspawnable, "there is no such profile")
	case assignee.errorText != "":
		return withCause(WaitNonspawnable, assignee.errorText)
	case needsWorker && !assignee.hasWorker:
		return withCause(WaitNonspawnable, "the profile has no "+config.KeyWorkerCommand+" or "+config.KeyWorkerAgent)
	case isLimitReached(reason.RunningCount, pl.policy.MaxPerProfile):
		return withCause(WaitProfileCap, "")
	case pl.holds[task.ID] != "":
		return withCause(WaitHold, pl.holds[task.ID])
	case isLimitReached(onBoard, pl.policy.MaxPerBoard):
		return withCause(WaitCapacity, "max_spawn")
	case isLimitReached(onBoard+pl.otherBoardsLoad.Total, pl.policy.MaxInProgress):
		return withCause(WaitCapacity, "max_in_progress")
	}
	return reason
}
