package api

import (
	"github.com/berth/berth"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/manager"
)

// diffCache is shared by all profiles' servers, so that one limit bounds it. A session, which its routes need, may read every profile.
var diffCache manager.DiffCache

func listDiffRoutes() []route {
	return []route{
		newRoute("GET /sandboxes/{task}/project/review", "reviewProject", "List a copy's unapplied changes, and keep their patches",
			withSandbox(reviewProject)).requiresSession(),
		newRoute("GET /boards/{board}/tasks/{id}/review", "reviewTask", "List a worktree task's changes, and keep their patches",
			withBoard(reviewTask)).requiresSession(),
		newRoute("GET /diffs/{diff}", "getFilePatch", "Get the patch of one file of a review", getFilePatch).requiresSession(),
		newRoute("GET /reviews", "listReviews", "List all boards' tasks that are in review, or done and not merged",
			listReviews).requiresSession(),
	}
}

type projectReview struct {
	Diff    string                `json:"diff" doc:"The id for getFilePatch."`
	Changes []berth.ProjectChange `json:"changes"`
}

func reviewProject(c *call, s *berth.Sandbox, _ none) (projectReview, error) {
	diff, err := manager.DiffProject(c.ctx, s, nil, true)
	if err != nil {
		return projectReview{}, err
	}
	id, err := diffCache.Add(diff.Patch, len(diff.Changes))
	return projectReview{Diff: id, Changes: diff.Changes}, err
}

type taskReview struct {
	Diff    string               `json:"diff" doc:"The id for getFilePatch."`
	Changes kanban.BranchChanges `json:"changes"`
}

func reviewTask(c *call, b *kanban.Board, in taskDiffQuery) (taskReview, error) {
	diff, err := manager.DiffTask(c.ctx, b, c.getTaskID(), in.Into, true)
	if err != nil {
		return taskReview{}, err
	}
	id, err := diffCache.Add(diff.Patch, len(diff.Files))
	return taskReview{Diff: id, Changes: diff.BranchChanges}, err
}

type filePatchQuery struct {
	Index int `query:"index" required:"true" doc:"The file's index in the review's list."`
}

func getFilePatch(c *call, in filePatchQuery) (manager.FilePatch, error) {
	return diffCache.GetFilePatch(c.r.PathValue("diff"), in.Index)
}

func listReviews(c *call, in manager.ReviewQuery) (manager.ReviewQueue, error) {
	return c.manager.ListReviews(c.ctx, c.Log, in)
}
