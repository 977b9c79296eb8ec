// Package retention finds the reasons for which a sandbox must not be deleted unless the user names it.
package retention

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/berth/berth/internal/kanban"
)

// FindBoardUse returns the reason for which a board still needs the sandbox of a task id, or "" if none does.
// root is the state root. A board that cannot be read is a reason too.
func FindBoardUse(ctx context.Context, root, sandboxTask string) string {
	taskID, slug, onNamedBoard := strings.Cut(strings.TrimSuffix(sandboxTask, "/worker"), "@")
	if !onNamedBoard {
		slug = kanban.DefaultBoard
	}
	reason, err := readBoardUse(ctx, root, slug, taskID)
	if err != nil {
		return fmt.Sprintf("it may belong to board %s, which cannot be read: %v", slug, err)
	}
	return reason
}

func readBoardUse(ctx context.Context, root, slug, taskID string) (reason string, err error) {
	slugs, err := kanban.ListBoards(root)
	if err != nil || !slices.Contains(slugs, slug) {
		return "", err
	}
	if _, err := os.Stat(kanban.Location{Root: root, Slug: slug}.Path()); errors.Is(err, fs.ErrNotExist) {
		return "", nil // Open would create the default board
	}
	board, err := kanban.Open(root, slug)
	if err != nil {
		return "", err
	}
	defer func() { _ = board.Close() }()
	err = board.View(ctx, func(tx *kanban.Tx) error {
		task, err := tx.Task(taskID)
		if err != nil {
			return err
		}
		if !task.Status.IsFinished() {
			reason = fmt.Sprintf("task %s on board %s is %s", task.ID, slug, task.Status)
			return nil
		}
		for _, childID := range tx.ListChildren(task.ID) {
			child, err := tx.Task(childID)
			if err != nil {
				return err
			}
			if !child.Status.IsFinished() {
				reason = fmt.Sprintf("its child task %s on board %s is %s", child.ID, slug, child.Status)
			}
		}
		return nil
	})
	if errors.Is(err, kanban.ErrNotFound) {
		return "", nil
	}
	return reason, err
}
