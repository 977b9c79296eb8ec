package kanban

import (
	"encoding/json"

	"github.com/berth/berth/internal/workspace/projectcopy"
)

// Events of worktree tasks, besides BranchFetched and BranchNotFetched.
const (
	// BranchMerged has a Merge as its payload.
	BranchMerged = "branch_merged"
	// WorkspaceNotice has a text, which says what the user should know of the task's copy.
	WorkspaceNotice = "workspace_notice"
	// UncommittedChanges has a text, which lists the files that a run has changed and not committed.
	UncommittedChanges = "uncommitted_changes"
)

// BranchChanges is what merging a worktree task's branch brings, or has brought.
type BranchChanges struct {
	Branch string `json:"branch"`
	// Commit is the tip of Branch, and Base the commit that Files compare it with. Base is empty if the histories are unrelated.
	Commit string `json:"commit"`
	Base   string `json:"base,omitempty"`
	// Into is the branch that Branch is compared with, or HEAD. Merged means that it has all of Commits.
	Into   string `json:"into"`
	Merged bool   `json:"merged"`
	// Commits are the newest of CommitCount, the newest first.
	Commits     []BranchCommit       `json:"commits"`
	CommitCount int                  `json:"commit_count"`
	Files       []projectcopy.Change `json:"files"`
	// Warning says why the branch may lack some of the task's work.
	Warning string `json:"warning,omitempty"`
}

// BranchCommit is one commit of a task's branch.
type BranchCommit struct {
	ID      string `json:"id"`
	Author  string `json:"author"`
	Subject string `json:"subject"`
}

// Merge is the payload of a BranchMerged event: Commit, with the changes since Base, was merged into the branch Into.
type Merge struct {
	Into   string `json:"into"`
	Commit string `json:"commit"`
	Base   string `json:"base"`
}

// RecordMerge adds a BranchMerged event.
func (tx *Tx) RecordMerge(task, actor string, merge Merge) {
	tx.RecordEvent(task, 0, BranchMerged, Payload{"actor": actor, "into": merge.Into, "commit": merge.Commit, "base": merge.Base})
}

// ListMerges returns a task's merges, oldest first.
func (tx *Tx) ListMerges(task string) []Merge { return listPayloads[Merge](tx, task, BranchMerged) }

// DescribeUncommittedChanges returns the text of run's UncommittedChanges event, or "" if it has none.
func (tx *Tx) DescribeUncommittedChanges(task string, run int64) string {
	var payload struct{ Text string }
	for _, event := range tx.ListEvents(EventFilter{Task: task, Kinds: []string{UncommittedChanges}}) {
		if event.RunID == run && json.Unmarshal(event.Payload, &payload) == nil {
			break
		}
	}
	return payload.Text
}

func listPayloads[T any](tx *Tx, task, kind string) (payloads []T) {
	for _, event := range tx.ListEvents(EventFilter{Task: task, Kinds: []string{kind}}) {
		var payload T
		if err := json.Unmarshal(event.Payload, &payload); err == nil {
			payloads = append(payloads, payload)
		}
	}
	return payloads
}

// IsBranchOutdated reports whether the last fetch for a task failed, so that its branch may lack commits that the copy has on it.
func (tx *Tx) IsBranchOutdated(task string) bool {
	var fetchedRun int64
	isOutdated := false
	for _, event := range tx.ListEvents(EventFilter{Task: task, Kinds: []string{BranchFetched, BranchNotFetched}}) {
		if event.Kind == BranchFetched {
			fetchedRun = event.RunID
		}
		isOutdated = event.RunID != fetchedRun // a run with both events has left commits only on other branches
	}
	return isOutdated
}

// ListParentBranches returns the result branches of the task's parents in its repository that were completed at or after since.
func (tx *Tx) ListParentBranches(task Task, since int64) (branches []string) {
	for _, id := range tx.ListParents(task.ID) {
		parent, _ := tx.Task(id) // a link's parent exists
		if parent.WorkspaceKind == Worktree && parent.Repository == task.Repository && parent.CompletedAt >= max(since, 1) {
			branches = append(branches, tx.GetResultBranch(parent))
		}
	}
	return branches
}
