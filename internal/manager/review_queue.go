package manager

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/dispatch"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/workspace/hostgit"
)

// maxUnmergedCandidates is how many of a board's last completed worktree tasks are checked for an unmerged branch.
const maxUnmergedCandidates = 500

// ReviewQuery chooses a page of a ReviewQueue.
type ReviewQuery struct {
	Offset int `query:"offset"`
	Limit  int `query:"limit" doc:"50 by default, 200 at most."`
}

// QueuedReview is a task that awaits review.
type QueuedReview struct {
	Board string `json:"board"`
	Card  Card   `json:"card"`
}

// ReviewQueue is a page of the tasks that await review.
type ReviewQueue struct {
	Tasks []QueuedReview `json:"tasks"`
	Count int            `json:"count" doc:"On all pages. Of a board's done tasks, only the last 500 with a worktree are checked."`
}

// ListReviews returns, board by board, the tasks in review and then the done tasks whose branches are not merged. log may be nil.
func (m *Manager) ListReviews(ctx context.Context, log *slog.Logger, query ReviewQuery) (ReviewQueue, error) {
	queue := ReviewQueue{Tasks: []QueuedReview{}}
	if query.Offset < 0 || query.Limit < 0 {
		return queue, wire.Errorf(wire.Invalid, "offset and limit cannot be negative, and are %d and %d", query.Offset, query.Limit)
	}
	limit := min(cmp.Or(query.Limit, defaultCardLimit), maxCardLimit)
	names, err := kanban.ListBoards(m.home.Root)
	if err != nil {
		return queue, err
	}
	for _, name := range names {
		board, err := m.OpenBoard(name)
		if err != nil {
			return queue, err
		}
		dispatch.ReconcileBoard(ctx, board, log)
		cards, count, err := listBoardReviews(ctx, board, max(0, query.Offset-queue.Count), limit)
		if err != nil {
			return queue, err
		}
		queue.Count += count
		for _, card := range cards[:min(len(cards), limit-len(queue.Tasks))] {
			queue.Tasks = append(queue.Tasks, QueuedReview{Board: name, Card: card})
		}
	}
	return queue, nil
}

// listBoardReviews returns a board's part of the queue from offset on, of which limit cards are consecutive, and its whole length.
func listBoardReviews(ctx context.Context, board *kanban.Board, offset, limit int) (cards []Card, count int, err error) {
	inReview, err := ListCards(ctx, board, CardQuery{Status: kanban.Review, Offset: offset, Limit: limit})
	if err != nil {
		return nil, 0, err
	}
	column := inReview.Columns[0]
	unmerged, err := listUnmergedTasks(ctx, board)
	return append(column.Cards, unmerged[min(len(unmerged), max(0, offset-column.Count)):]...), column.Count + len(unmerged), err
}

// listUnmergedTasks returns the done tasks whose branches their repositories' current branches lack. It runs git once for each repository.
func listUnmergedTasks(ctx context.Context, board *kanban.Board) ([]Card, error) {
	var tasks []kanban.Task
	err := board.View(ctx, func(tx *kanban.Tx) error {
		for _, task := range tx.ListFinishedWorktrees(maxUnmergedCandidates) {
			fetches := tx.ListFetches(task.ID)
			task.BranchName = tx.GetResultBranch(task)
			isLastCommit := func(merge kanban.Merge) bool { return merge.Commit == fetches[len(fetches)-1].Commit }
			if len(fetches) == 0 || !slices.ContainsFunc(tx.ListMerges(task.ID), isLastCommit) {
				tasks = append(tasks, task)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	unmergedRefs := map[string][]string{}
	tasks = slices.DeleteFunc(tasks, func(task kanban.Task) bool {
		if _, isListed := unmergedRefs[task.Repository]; !isListed {
			unmergedRefs[task.Repository] = listUnmergedRefs(ctx, task.Repository)
		}
		return !slices.Contains(unmergedRefs[task.Repository], hostgit.BranchPrefix+task.BranchName)
	})
	return buildCards(ctx, board, tasks...)
}

// listUnmergedRefs returns nil for a repository that is gone, since nothing can be merged there.
func listUnmergedRefs(ctx context.Context, dir string) []string {
	repository, err := hostgit.OpenRepositoryOrBare(ctx, dir)
	if err != nil {
		return nil
	}
	args := []string{"for-each-ref", "--format=%(refname)", hostgit.BranchPrefix}
	output, err := repository.Run(ctx, append(args, "--no-merged=HEAD")...)
	if err != nil { // HEAD has no commit
		output, _ = repository.Run(ctx, args...)
	}
	return strings.Fields(output)
}

// ChangeRequest is a reviewer's request for more work on a task.
type ChangeRequest struct {
	Comment        string        `json:"comment" required:"true" doc:"What to change. The next worker is shown it."`
	Actor          string        `json:"actor"`
	ExpectedStatus kanban.Status `json:"expected_status" doc:"If set, a task with another status is left as it is, with 409."`
}

// RequestChanges queues a task that is in review, or done, for its implementer. log may be nil.
func RequestChanges(
	ctx context.Context, board *kanban.Board, log *slog.Logger, id string, request ChangeRequest,
) (task kanban.Task, err error) {
	if strings.TrimSpace(request.Comment) == "" {
		return task, wire.Errorf(wire.Invalid, "the comment is blank; say what to change")
	}
	move := kanban.Move{Action: kanban.RequestChanges, Actor: request.Actor, Reason: request.Comment, ExpectedStatus: request.ExpectedStatus}
	err = dispatch.ApplyTransition(ctx, board, log, func(tx *kanban.Tx) (err error) {
		if task, err = tx.Task(id); err != nil {
			return err
		}
		if !task.Status.IsFinished() { // this move adds the comment itself
			task, err = tx.Move(id, move)
			return err
		}
		move.Action = kanban.Reopen
		if task, err = tx.Move(id, move); err == nil {
			_, err = tx.Comment(id, request.Actor, request.Comment)
		}
		return err
	})
	return task, err
}
