package api

import (
	"errors"
	"path"
	"slices"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
)

func listProjectRoutes() []route {
	const project = "/sandboxes/{task}/project"
	return []route{
		newRoute("GET "+project+"/changes", "listProjectChanges", "List the unapplied changes in a sandbox's copy of a project",
			withSandbox(listProjectChanges)),
		newRoute("GET "+project+"/patch", "getProjectPatch", "Get those changes as a patch that git apply takes",
			withSandbox(getProjectPatch)).withResponseType(patchMediaType),
		newRoute("POST "+project+"/apply", "applyProject", "Merge those changes into the project on the host; with conflicts, the status is 409",
			withSandbox(applyProject)),
		newRoute("POST "+project+"/sync", "syncProject", "Merge the project's newer changes into the copy; with conflicts, the status is 409",
			withSandbox(syncProject)),
	}
}

const patchMediaType = "text/x-diff"

type projectQuery struct {
	Path string `query:"path" doc:"Only this file or directory, relative to the top of the project."`
}

func diffProject(c *call, s *berth.Sandbox, in projectQuery, includesPatch bool) (manager.ProjectDiff, error) {
	var paths []string
	if in.Path != "" {
		paths = []string{in.Path}
	}
	if err := checkProjectPaths(paths); err != nil {
		return manager.ProjectDiff{}, err
	}
	return manager.DiffProject(c.ctx, s, paths, includesPatch)
}

func checkProjectPaths(paths []string) error {
	if index := slices.IndexFunc(paths, path.IsAbs); index >= 0 {
		return newInvalidError("the path %.200q must be relative to the top of the project", paths[index])
	}
	return nil
}

type projectChanges struct {
	Changes []berth.ProjectChange `json:"changes"`
}

func listProjectChanges(c *call, s *berth.Sandbox, in projectQuery) (projectChanges, error) {
	diff, err := diffProject(c, s, in, false)
	return projectChanges{diff.Changes}, err
}

func getProjectPatch(c *call, s *berth.Sandbox, in projectQuery) (writtenResponse, error) {
	diff, err := diffProject(c, s, in, true)
	if err != nil {
		return writtenResponse{}, err
	}
	return c.writeBody(patchMediaType, []byte(diff.Patch))
}

type applyRequest struct {
	Paths    []string `json:"paths" doc:"Only these files and directories, relative to the top of the project."`
	Branch   string   `json:"branch" doc:"Put the work on this branch as commits, and leave the working tree as it is."`
	Versions []string `json:"versions" doc:"The version of each reviewed change. If the changes are not exactly those, the status is 409."`
	conflictQuery
}

func applyProject(c *call, s *berth.Sandbox, in applyRequest) (berth.MergeResult, error) {
	if err := checkProjectPaths(in.Paths); err != nil {
		return berth.MergeResult{}, err
	}
	result, err := s.Apply(c.detachContext(), berth.ApplyOptions{Paths: in.Paths, Branch: in.Branch, Versions: in.Versions})
	if in.ReturnConflicts && errors.Is(err, berth.ErrMergeConflict) {
		return result, nil
	}
	return result, err
}

type syncRequest struct {
	Markers bool `json:"markers" doc:"Merge in spite of conflicts, and leave conflict markers in the sandbox's files."`
}

func syncProject(c *call, s *berth.Sandbox, in syncRequest) (berth.MergeResult, error) {
	return s.Sync(c.detachContext(), berth.SyncOptions(in))
}
