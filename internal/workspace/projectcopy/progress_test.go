package projectcopy

import "testing"

// initDivergedBranches leaves main checked out. Its change to the file a conflicts with that of the branch topic.
const initDivergedBranches = initRepository +
	"git switch -qc topic; echo topic > a; git commit -qam topic; git switch -q main; echo main > a; git commit -qam main; "

const (
	resolveConflict = "echo resolved > a; git add a; "
	showProgress    = "git status; git rev-parse HEAD main; git ls-files --stage"
)

func TestSyncFollowsTheHostThroughAMergeOrRebase(t *testing.T) {
	for name, scripts := range map[string]struct{ beforeCopy, afterCopy string }{
		"rebase continued": {"! git rebase -q topic", resolveConflict + "GIT_EDITOR=true git rebase --continue"},
		"rebase aborted":   {"! git rebase -q topic", "git rebase --abort"},
		"merge aborted":    {"! git merge -q topic", "git merge --abort"},
		"merge started":    {":", "! git merge -q topic"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newCopiedFixture(t, initDivergedBranches+scripts.beforeCopy)
			f.runOnHost(scripts.afterCopy)
			_, err := f.Sync(t.Context(), false)
			requireNoError(t, err)
			requireEqual(t, f.runInCopy(showProgress), f.runOnHost(showProgress))
		})
	}
}

func TestSyncLeavesTheSandboxsOwnRebase(t *testing.T) {
	f := newCopiedFixture(t, initDivergedBranches+"! git merge -q topic")
	f.runInCopy("git merge --abort; ! git rebase -q topic")
	f.runOnHost("git commit -qam markers")
	expected := f.runInCopy(showProgress)
	_, err := f.Sync(t.Context(), false)
	requireNoError(t, err)
	requireEqual(t, f.runInCopy(showProgress), expected)
}
