package projectcopy

import (
	"strings"
	"testing"
)

func TestWorkOfADeletedBranchIsUnapplied(t *testing.T) {
	f := newCopiedFixture(t, initRepository)
	findWork := func() string {
		reasons, err := f.FindUnappliedWork(t.Context())
		requireNoError(t, err)
		return strings.Join(reasons, "; ")
	}
	f.runInCopy("git switch -qc side; echo new > new; git add new; git commit -qm two")
	requireEqual(t, formatResult(f.ApplyBranch(t.Context(), "work", nil)), "added new")
	f.runOnHost("git branch -m work renamed")
	requireEqual(t, findWork(), "")
	f.runOnHost("git branch -qD renamed")
	requireEqual(t, findWork(), "changes that `berth apply` has not brought to the host: new")
	f.runInCopy("git switch -q main")
	requireEqual(t, findWork(), "commits that only the sandbox's .git has: refs/heads/side")
}

func TestApplyBranchRejectsAnOverlappingName(t *testing.T) {
	f := newCopiedFixture(t, initRepository+"git branch agent/a")
	f.runInCopy("echo new > new")
	requireEqual(t, formatResult(f.ApplyBranch(t.Context(), "agent", nil)), "conflict refs/heads/agent")
	requireEqual(t, formatResult(f.ApplyBranch(t.Context(), "agent/a/b", nil)), "conflict refs/heads/agent/a/b")
	requireEqual(t, formatResult(f.ApplyBranch(t.Context(), "agent/ab", nil)), "added new")
}

func TestApplyBranchHasUncommittedRevertsOfCommits(t *testing.T) {
	f := newCopiedFixture(t, initRepository+"echo .envrc >> .git/info/exclude")
	f.runInCopy(`echo more | tee -a a d/b debug kept .envrc; git add -f .; git commit -qm two
		git update-index --skip-worktree d/b; rm d/b; mkdir -p .git/info; echo /a > .git/info/sparse-checkout
		seq 20 > a; rm debug`)
	requireEqual(t, formatResult(f.ApplyBranch(t.Context(), "work", nil)), "added kept")
	requireEqual(t, f.runOnHost("git diff --name-only main work"), ".envrc\nd/b\nkept\n")
}
