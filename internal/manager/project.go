package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/sandbox"
)

var errNoProjectCopy = errors.New("no sandbox has a copy of this directory; `berth create --copy-cwd` makes one")

// ProjectDiff is the result of berth.Sandbox.Diff.
type ProjectDiff struct {
	Changes []berth.ProjectChange `json:"changes"`
	Patch   string                `json:"patch,omitempty" doc:"The changes in git's format. Text that is not UTF-8 is not exact in JSON."`
}

// DiffProject returns the changes of a copied project below paths. It holds the patch in memory, so a slow reader blocks no other call.
func DiffProject(ctx context.Context, client *berth.Sandbox, paths []string, includesPatch bool) (ProjectDiff, error) {
	var patch strings.Builder
	options := berth.DiffOptions{Paths: paths}
	if includesPatch {
		options.Patch = &patch
	}
	changes, err := client.Diff(ctx, options)
	return ProjectDiff{Changes: changes, Patch: patch.String()}, err
}

// SelectProjectCopy completes options that name no task with the only task that has a copy of their directory's project.
// The default task comes first. With several others, it fails and lists them.
func SelectProjectCopy(options berth.Options) (berth.Options, error) {
	if options.Task != "" || config.Getenv("TASK") != "" {
		return options, nil
	}
	dir, err := config.RealPath(cmp.Or(options.Dir, "."))
	if err != nil {
		return options, fmt.Errorf("find the project: %w", err)
	}
	tasks, err := sandbox.ListCopyTasks(withoutWarnings(options), dir)
	switch {
	case err != nil:
		return options, err
	case len(tasks) == 0:
		return options, errNoProjectCopy
	case len(tasks) > 1:
		return options, fmt.Errorf("several sandboxes have a copy of this project; choose one with --task: %.500s", strings.Join(tasks, ", "))
	}
	options.Task = tasks[0]
	return options, nil
}

// FindUnappliedWork describes the work that only the copied project of the selected sandbox has.
func FindUnappliedWork(ctx context.Context, options berth.Options) []string {
	inventory, err := loadInventory(options)
	if err != nil { // the operation itself reports it
		return nil
	}
	return inventory.FindUnappliedWork(ctx)
}
