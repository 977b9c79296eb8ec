package manager

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/dispatch"
	"github.com/berth/berth/internal/wire"
)

const (
	defaultCardLimit = 50
	maxCardLimit     = 200
	// maxOverviewEvents bounds the events of a TaskOverview.
	maxOverviewEvents = 200
)

// waitKindNames are the values of Card.WaitsFor.
var waitKindNames = map[dispatch.WaitKind]string{
	dispatch.WaitUnassigned: "assignee", dispatch.WaitNonspawnable: "profile", dispatch.WaitProfileCap: "capacity",
	dispatch.WaitCapacity: "capacity", dispatch.WaitHold: "hold", dispatch.WaitParent: "parent", dispatch.WaitPerson: "person",
	dispatch.WaitGateway: "gateway",
}

// Card is a task without its long texts, and with the reason why it waits.
type Card struct {
	ID       string        `json:"id"`
	Title    string        `json:"title"`
	Status   kanban.Status `json:"status"`
	Assignee string        `json:"assignee"`
	Tenant   string        `json:"tenant"`
	Priority int           `json:"priority"`
	Branch   string        `json:"branch"`
	Time     int64         `json:"time" doc:"When it was completed, or else started, or else created, in seconds since 1970."`
	WaitsFor string        `json:"waits_for,omitempty" enum:"assignee,profile,capacity,hold,parent,person,gateway"`
	Cause    string        `json:"cause,omitempty" doc:"The reason for a block, the parent's title, the cap or the profile's fault."`
	Profile  string        `json:"profile,omitempty" doc:"The profile that would run it."`
}

// CardColumn is a page of the tasks of one status.
type CardColumn struct {
	Status  kanban.Status   `json:"status"`
	Count   int             `json:"count" doc:"The number of matching tasks, on all pages."`
	Cards   []Card          `json:"cards"`
	Targets []kanban.Status `json:"targets" doc:"The statuses to which its tasks can move."`
}

// CardQuery chooses cards.
type CardQuery struct {
	Search   string        `query:"search" doc:"As for listTasks."`
	Assignee string        `query:"assignee"`
	Status   kanban.Status `query:"status" doc:"Only this column. Without it, all but archived."`
	Offset   int           `query:"offset"`
	Limit    int           `query:"limit" doc:"For each column: 50 by default, 200 at most."`
}

// CardBoard is the result of ListCards.
type CardBoard struct {
	Columns     []CardColumn `json:"columns"`
	Dispatching bool         `json:"dispatching" doc:"A gateway is dispatching."`
}

// ListCards reads a page of each column, in one transaction.
func ListCards(ctx context.Context, board *kanban.Board, query CardQuery) (CardBoard, error) {
	result := CardBoard{Dispatching: dispatch.IsRunning(board.Root)}
	statuses := slices.DeleteFunc(slices.Clone(kanban.Statuses), func(status kanban.Status) bool { return status == kanban.Archived })
	if query.Status != "" {
		statuses = []kanban.Status{query.Status}
	}
	var tasks []kanban.Task
	err := board.View(ctx, func(tx *kanban.Tx) error {
		for _, status := range statuses {
			page, count, err := readColumnPage(tx, status, query)
			if err != nil {
				return err
			}
			tasks = append(tasks, page...)
			result.Columns = append(result.Columns, CardColumn{Status: status, Count: count, Cards: []Card{}, Targets: status.ListTargets()})
		}
		return nil
	})
	if err != nil {
		return result, err
	}
	cards, err := buildCards(ctx, board, tasks...)
	for _, card := range cards {
		column := &result.Columns[slices.Index(statuses, card.Status)]
		column.Cards = append(column.Cards, card)
	}
	return result, err
}

func readColumnPage(tx *kanban.Tx, status kanban.Status, query CardQuery) (tasks []kanban.Task, count int, err error) {
	filter := kanban.Filter{
		Status: status, Search: query.Search, Assignee: query.Assignee,
		Offset: query.Offset, Limit: min(cmp.Or(query.Limit, defaultCardLimit), maxCardLimit),
	}
	if status.IsFinished() {
		filter.Sort = "updated"
	}
	// A page that is not full gives the count without a second scan.
	if tasks, err = tx.List(filter); err != nil || len(tasks) < filter.Limit && (len(tasks) > 0 || filter.Offset == 0) {
		return tasks, filter.Offset + len(tasks), err
	}
	count, err = tx.CountMatches(filter)
	return tasks, count, err
}

func buildCards(ctx context.Context, board *kanban.Board, tasks ...kanban.Task) ([]Card, error) {
	reasons, err := dispatch.ExplainWaiting(ctx, board, tasks...)
	cards := make([]Card, len(tasks))
	for index, task := range tasks {
		reason := reasons[task.ID]
		switch {
		case task.Status == kanban.Blocked || task.Status == kanban.Scheduled:
			reason.Cause = cmp.Or(task.BlockReason, task.LastFailureError)
		case reason.Kind == dispatch.WaitPerson: // its cause names commands of the CLI
			reason.Cause = ""
		case reason.Kind == dispatch.WaitParent:
			if parent, err := board.Task(ctx, reason.Cause); err == nil { // otherwise its id is shown
				reason.Cause = parent.Title
			}
		}
		cards[index] = Card{
			ID: task.ID, Title: task.Title, Status: task.Status, Assignee: task.Assignee, Tenant: task.Tenant, Priority: task.Priority,
			Branch: task.BranchName, Time: cmp.Or(task.CompletedAt, task.StartedAt, task.CreatedAt),
			WaitsFor: waitKindNames[reason.Kind], Cause: fmt.Sprintf("%.300s", reason.Cause), Profile: reason.Assignee,
		}
	}
	return cards, err
}

// TaskOverview is what a task's page shows. Unlike ShowTask, it runs no git command.
type TaskOverview struct {
	Detail        kanban.Detail   `json:"detail" doc:"It has the last 200 events, and no changes."`
	Card          Card            `json:"card"`
	Actions       []kanban.Action `json:"actions" doc:"What a person may do to it."`
	FetchedCommit string          `json:"fetched_commit,omitempty" doc:"The commit that a worktree task's last run has delivered."`
}

// GetTaskOverview reads a task for its page.
func GetTaskOverview(ctx context.Context, board *kanban.Board, id string) (overview TaskOverview, err error) {
	if overview.Detail, err = board.GetDetail(ctx, id); err != nil {
		return overview, err
	}
	events := overview.Detail.Events
	overview.Detail.Events = events[max(0, len(events)-maxOverviewEvents):]
	overview.Actions = overview.Detail.Task.Status.ListActions()
	cards, err := buildCards(ctx, board, overview.Detail.Task)
	if err != nil {
		return overview, err
	}
	overview.Card = cards[0]
	err = board.View(ctx, func(tx *kanban.Tx) error {
		if fetches := tx.ListFetches(id); len(fetches) > 0 {
			overview.FetchedCommit = fetches[len(fetches)-1].Commit
		}
		return nil
	})
	return overview, err
}

// TaskDefaults are the initial values of a form for a new task.
type TaskDefaults struct {
	Assignee string `json:"assignee" doc:"The value of kanban.default_assignee."`
	Workdir  string `json:"workdir" doc:"The board's directory, or else the repository in which the server was started."`
}

// GetTaskDefaults reads the settings of the board and its state root.
func GetTaskDefaults(ctx context.Context, board *kanban.Board) (TaskDefaults, error) {
	dispatcher, err := dispatch.New(board, nil)
	if err != nil {
		return TaskDefaults{}, err
	}
	workdir, err := getBoardWorkdir(ctx, board)
	if currentDir, dirErr := os.Getwd(); workdir == "" && dirErr == nil {
		workdir = findRepository(currentDir)
	}
	return TaskDefaults{Assignee: dispatcher.Policy.DefaultAssignee, Workdir: workdir}, err
}

// MoveTask is dispatch.MoveTask, or with a target and no move.Action, a move to that status. log may be nil.
func MoveTask(
	ctx context.Context, board *kanban.Board, log *slog.Logger, id string, target kanban.Status, move kanban.Move,
) (task kanban.Task, err error) {
	if (target == "") == (move.Action == "") {
		return task, wire.Errorf(wire.Invalid, "exactly one of the fields action and to is required; action is %.80q, and to is %.80q",
			move.Action, target)
	}
	if target == "" {
		return dispatch.MoveTask(ctx, board, log, id, move)
	}
	err = dispatch.ApplyTransition(ctx, board, log, func(tx *kanban.Tx) (err error) {
		task, err = tx.MoveTo(id, target, move)
		return err
	})
	return task, err
}
