package manager

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"slices"
	"strings"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/dispatch"
	"github.com/berth/berth/internal/kanban/worker"
	"github.com/berth/berth/internal/wire"
)

// eventPageSize is how many events FollowEvents reads at a time.
const eventPageSize = 1000

// OpenBoard returns a board that stays open until the Manager is closed.
func (m *Manager) OpenBoard(name string) (*kanban.Board, error) {
	location, err := kanban.Locate(m.home.Root, name)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if cached := m.boards[location.Slug]; cached != nil {
		if !cached.IsOutdated() {
			return cached, nil
		}
		delete(m.boards, location.Slug)
		_ = cached.Close() // its file has been replaced
	}
	board, err := kanban.OpenDurable(location.Root, location.Slug)
	if err != nil {
		return nil, err
	}
	m.boards[location.Slug] = board
	return board, nil
}

// CreateRemoteTask adds a remote caller's task, whose workspace can only be scratch.
func CreateRemoteTask(ctx context.Context, board *kanban.Board, draft kanban.Draft) (kanban.Task, error) {
	draft.Workspace = cmp.Or(draft.Workspace, kanban.Scratch)
	if err := validateTaskWorkspace(draft.Workspace); err != nil {
		return kanban.Task{}, err
	}
	if draft.Image != "" && !isRegistryReference(draft.Image) {
		return kanban.Task{}, wire.Errorf(wire.Invalid, "image %.200q must be a registry reference, such as python:3.13", draft.Image)
	}
	return CreateTask(ctx, board, draft)
}

// CreateTask adds a task, if its snapshot exists.
func CreateTask(ctx context.Context, board *kanban.Board, draft kanban.Draft) (kanban.Task, error) {
	if draft.Snapshot != "" {
		if err := checkTaskSnapshot(ctx, board.Root, draft); err != nil {
			return kanban.Task{}, err
		}
	}
	return board.Create(ctx, draft)
}

// checkTaskSnapshot looks for the draft's snapshot in the assignee's profile, or without such a profile in any.
func checkTaskSnapshot(ctx context.Context, root string, draft kanban.Draft) error {
	homes, err := config.Home{Root: root}.ListProfiles()
	if err != nil {
		return err
	}
	isAssignee := func(home config.Home) bool { return strings.EqualFold(home.Profile, strings.TrimSpace(draft.Assignee)) }
	if index := slices.IndexFunc(homes, isAssignee); index >= 0 {
		homes = homes[index : index+1]
	}
	var firstErr error
	for _, home := range homes {
		err := worker.CheckSnapshot(ctx, home, draft.Snapshot)
		if err == nil {
			return nil
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return firstErr
}

// FollowEvents yields the events that match filter as they occur, and ends after the first error, which may be that of ctx.
// Meanwhile it records the runs that end, so that their events arrive without a gateway.
func FollowEvents(ctx context.Context, board *kanban.Board, log *slog.Logger, filter kanban.EventFilter) iter.Seq2[kanban.Event, error] {
	return func(yield func(kanban.Event, error) bool) {
		defer dispatch.StartRefreshing(ctx, board, log)()
		filter.Limit = eventPageSize
		for {
			events, err := board.WaitForEvents(ctx, filter)
			for _, event := range events {
				filter.After = event.ID
				if !yield(event, nil) {
					return
				}
			}
			if err != nil {
				yield(kanban.Event{}, err)
				return
			}
		}
	}
}

// RunDispatchTick dispatches a board once, and continues if ctx is cancelled.
func RunDispatchTick(ctx context.Context, board *kanban.Board, log *slog.Logger) (dispatch.Report, error) {
	dispatcher, err := dispatch.New(board, log)
	if err != nil {
		return dispatch.Report{}, err
	}
	return dispatcher.Tick(context.WithoutCancel(ctx), false)
}
