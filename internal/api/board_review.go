package api

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/manager"
)

func listReviewRoutes() []route {
	const task = "/boards/{board}/tasks/{id}"
	return slices.Concat(listBoardViewRoutes(), listDiffRoutes(), []route{
		newRoute("GET "+task+"/changes", "listTaskChanges", "List the commits and changed files of a worktree task", withBoard(listTaskChanges)),
		newRoute("GET "+task+"/patch", "getTaskPatch", "Get those changes as a patch that git apply takes",
			withBoard(getTaskPatch)).withResponseType(patchMediaType),
		newRoute("POST "+task+"/merge", "mergeTask", "Merge a worktree task's branch, and complete its review; with conflicts, the status is 409",
			withBoard(mergeTask)),
		newRoute("POST "+task+"/request-changes", "requestTaskChanges", "Return a task in review, or a done one, to its implementer",
			withBoard(requestTaskChanges)),
	})
}

type taskDiffQuery struct {
	Into string `query:"into" doc:"The branch to compare with. It defaults to the repository's current one."`
}

func listTaskChanges(c *call, b *kanban.Board, in taskDiffQuery) (kanban.BranchChanges, error) {
	diff, err := manager.DiffTask(c.ctx, b, c.getTaskID(), in.Into, false)
	return diff.BranchChanges, err
}

func getTaskPatch(c *call, b *kanban.Board, in taskDiffQuery) (writtenResponse, error) {
	diff, err := manager.DiffTask(c.ctx, b, c.getTaskID(), in.Into, true)
	if err != nil {
		return writtenResponse{}, err
	}
	return c.writeBody(patchMediaType, []byte(diff.Patch))
}

func requestTaskChanges(c *call, b *kanban.Board, in manager.ChangeRequest) (kanban.Task, error) {
	in.Actor = cmp.Or(in.Actor, defaultActor)
	return manager.RequestChanges(c.ctx, b, c.Log, c.getTaskID(), in)
}

// conflictQuery lets a caller get conflicts as data.
type conflictQuery struct {
	ReturnConflicts bool `json:"-" query:"return_conflicts" doc:"After a conflict, respond with 200 and the list of conflicts."`
}

type taskMergeRequest struct {
	manager.TaskMergeRequest
	conflictQuery
}

func mergeTask(c *call, b *kanban.Board, in taskMergeRequest) (manager.TaskMergeResult, error) {
	in.Actor = cmp.Or(in.Actor, defaultActor)
	result, err := manager.MergeTask(c.detachContext(), b, c.Log, c.getTaskID(), in.TaskMergeRequest)
	if err != nil || len(result.Conflicts) == 0 || in.ReturnConflicts {
		return result, err
	}
	paths := strings.Join(result.Conflicts, ", ")
	message := fmt.Sprintf("nothing was merged, because of conflicts with %s: %.4000s", result.Changes.Into, paths)
	if result.SentBack {
		message += "; the task was sent back"
	}
	return result, newFailure(http.StatusConflict, "merge_conflict", "%s", message)
}
