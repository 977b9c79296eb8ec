package manager

import (
	"log/slog"
	"testing"

	"github.com/berth/berth/internal/kanban"
)

func openTestBoard(t *testing.T) *kanban.Board {
	t.Helper()
	board, err := newTestManager(t).OpenBoard(kanban.DefaultBoard)
	requireNoError(t, err)
	return board
}

func createTestTask(t *testing.T, board *kanban.Board) kanban.Task {
	t.Helper()
	task, err := board.Create(t.Context(), kanban.Draft{Title: "unassigned"})
	requireNoError(t, err)
	return task
}

func TestQueuesListAReadyTask(t *testing.T) {
	board := openTestBoard(t)
	task := createTestTask(t, board)
	waiting, err := ExplainQueues(t.Context(), board, 10, kanban.Review, kanban.Ready)
	requireNoError(t, err)
	if len(waiting) != 1 || waiting[0].ID != task.ID || !waiting[0].Reason.NeedsSetup() {
		t.Errorf("got %+v, expected that %s waits for an assignee", waiting, task.ID)
	}
}

func TestFollowEventsYieldsEachEventOnce(t *testing.T) {
	board := openTestBoard(t)
	expectedID := createTestTask(t, board).ID
	eventCount := 0
	for event, err := range FollowEvents(t.Context(), board, slog.New(slog.DiscardHandler), kanban.EventFilter{Kinds: []string{"created"}}) {
		requireNoError(t, err)
		assertEqual(t, event.TaskID, expectedID)
		if eventCount++; eventCount == 3 {
			break
		}
		expectedID = createTestTask(t, board).ID
	}
	assertEqual(t, eventCount, 3)
}
