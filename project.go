package berth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/workspace/projectcopy"
)

// ErrMergeConflict means that Apply or Sync found changes on both sides that it cannot merge. The MergeResult lists them.
var ErrMergeConflict = errors.New("the host and the sandbox have conflicting changes")

// ProjectChange describes one changed file of a copied project.
type ProjectChange struct {
	// Path is relative to the top of the project.
	Path string `json:"path"`
	// OldPath is set for a renamed file.
	OldPath string `json:"old_path,omitempty"`
	// Status is added, modified, deleted or renamed.
	Status       string `json:"status"`
	AddedLines   int    `json:"added_lines"`
	DeletedLines int    `json:"deleted_lines"`
	Binary       bool   `json:"binary,omitempty"`
	// Warning, such as "git hook", is set for a file that programs on the host act on by themselves.
	Warning string `json:"warning,omitempty"`
	// Version identifies the change's content, for ApplyOptions.Versions. Only Diff sets it.
	Version string `json:"version,omitempty"`
}

// ProjectConflict is a path, or the ref of a branch, that cannot be merged.
type ProjectConflict struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// MergeResult is what Apply or Sync has done.
type MergeResult struct {
	Changes   []ProjectChange   `json:"changes"`
	Conflicts []ProjectConflict `json:"conflicts"`
	// Branch and its Commit are set under ApplyOptions.Branch.
	Branch string `json:"branch,omitempty"`
	Commit string `json:"commit,omitempty"`
}

// DiffOptions adjust Diff.
type DiffOptions struct {
	// Paths, if any, are the files and directories to compare: relative to the top of the project, or absolute on the host.
	Paths []string
	// Patch, if set, receives the changes in the format that `git apply` takes. Snapshots and applies wait while it blocks.
	Patch io.Writer
}

// Diff describes the changes, committed or not, that the sandbox has made to its copy of
// the project and that have not been applied. It needs a sandbox made with Options.CopyDir.
func (s *Sandbox) Diff(ctx context.Context, o DiffOptions) ([]ProjectChange, error) {
	if err := checkProjectPaths(o.Paths); err != nil {
		return nil, err
	}
	var changes []projectcopy.Change
	err := s.client.Operations().WithProjectCopy(ctx, func(project projectcopy.Copy) (err error) {
		changes, err = project.Diff(ctx, o.Paths, o.Patch)
		return err
	})
	return convertChanges(changes), preferContextError(ctx, err)
}

// maxBranchNameBytes is the longest name of a file, less the suffix of git's lock.
const maxBranchNameBytes = 250

func checkProjectPaths(paths []string) error {
	for _, path := range paths {
		if err := wire.CheckLimit("a path", len(path), wire.MaxPath, "bytes"); err != nil {
			return err
		}
	}
	return wire.CheckLimit("the list of paths", len(paths), wire.MaxListLength, "entries")
}

// ApplyOptions adjust Apply.
type ApplyOptions struct {
	// Paths are as in DiffOptions.
	Paths []string
	// Branch, if set, gets the sandbox's commits, and one more for its uncommitted changes. The working tree stays as it is.
	Branch string
	// Versions, unless nil, are the Version of each change that was reviewed. If the changes below Paths
	// are not exactly those, nothing is applied, and the error is ErrExists. With Branch, they need Paths.
	Versions []string
}

// Apply merges the sandbox's changes into the project on the host, with what has changed there meanwhile.
// It is all or nothing: after ErrMergeConflict, no file has changed.
func (s *Sandbox) Apply(ctx context.Context, o ApplyOptions) (MergeResult, error) {
	if err := checkProjectPaths(o.Paths); err != nil {
		return MergeResult{}, err
	}
	if err := wire.CheckLimit("the branch's name", len(o.Branch), maxBranchNameBytes, "bytes"); err != nil {
		return MergeResult{}, err
	}
	var result projectcopy.Result
	err := s.client.Operations().WithProjectCopy(ctx, func(project projectcopy.Copy) (err error) {
		project.ExpectedVersions = o.Versions
		if o.Branch != "" {
			result, err = project.ApplyBranch(ctx, o.Branch, o.Paths)
		} else {
			result, err = project.Apply(ctx, o.Paths)
		}
		return err
	})
	return s.finishMerge("apply", result, preferContextError(ctx, err))
}

// SyncOptions adjust Sync.
type SyncOptions struct {
	// Markers merges in spite of conflicts, and leaves conflict markers in the sandbox's text files. The error is still ErrMergeConflict.
	Markers bool
}

// Sync merges the host's newer changes and commits into the sandbox's copy, and the files of any new Options.Include.
// After ErrMergeConflict no file has changed, except under SyncOptions.Markers.
func (s *Sandbox) Sync(ctx context.Context, o SyncOptions) (MergeResult, error) {
	result, err := s.client.Operations().SyncProjectCopy(ctx, o.Markers)
	return s.finishMerge("sync", result, preferContextError(ctx, err))
}

// finishMerge audits an apply or a sync that has changed something, and converts its result.
func (s *Sandbox) finishMerge(action string, result projectcopy.Result, err error) (MergeResult, error) {
	if err != nil {
		return MergeResult{}, err
	}
	merged := MergeResult{
		Changes: convertChanges(result.Changes), Conflicts: []ProjectConflict{}, Branch: result.Branch, Commit: result.Commit,
	}
	if result.Branch != "" {
		s.client.Auditor.RecordLifecycle(action, "branch", result.Branch, result.Commit)
	} else if len(result.Changes) > 0 {
		s.client.Auditor.RecordLifecycle(action, strconv.Itoa(len(result.Changes)), "files")
	}
	var descriptions []string
	for _, conflict := range result.Conflicts {
		merged.Conflicts = append(merged.Conflicts, ProjectConflict(conflict))
		descriptions = append(descriptions, conflict.Path+": "+conflict.Reason)
	}
	if len(merged.Conflicts) > 0 {
		return merged, fmt.Errorf("%w: %.4000s", ErrMergeConflict, strings.Join(descriptions, "; "))
	}
	return merged, nil
}

func convertChanges(changes []projectcopy.Change) []ProjectChange {
	converted := make([]ProjectChange, len(changes))
	for i, one := range changes {
		converted[i] = ProjectChange(one)
	}
	return converted
}
