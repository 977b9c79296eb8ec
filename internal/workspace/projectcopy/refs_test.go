package projectcopy

import (
	"strings"
	"testing"
)

func TestSyncFollowsTheHostAfterAppliedCommits(t *testing.T) {
	const describeCopy = "git log --format=%s; git status -sb"
	for name, test := range map[string]struct{ beforeSync, hostScript, expected string }{
		"same branch":  {hostScript: "git commit -qam taken", expected: "taken\none\n## main\n"},
		"edited":       {hostScript: "echo edited >> a; git commit -qam taken", expected: "taken\none\n## main\n"},
		"new branch":   {hostScript: "git switch -qc topic; git commit -qam taken", expected: "taken\none\n## topic\n"},
		"other change": {beforeSync: "echo x > x", hostScript: "git commit -qam taken", expected: "taken\none\n## main\n?? x\n"},
		"newer commit": {
			beforeSync: "echo again >> a; git commit -qam again", hostScript: "git commit -qam taken", expected: "again\nown\none\n## main\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newCopiedFixture(t, initRepository)
			f.runInCopy("echo own >> a; git commit -qam own")
			requireEqual(t, formatResult(f.Apply(t.Context(), nil)), "modified a")
			f.runInCopy(test.beforeSync)
			f.runOnHost(test.hostScript)
			_, err := f.Sync(t.Context(), false)
			requireNoError(t, err)
			requireEqual(t, f.runInCopy(describeCopy), test.expected)
			if strings.HasPrefix(test.expected, "taken") {
				requireEqual(t, f.runInCopy("git for-each-ref --format='%(subject)' "+replacedRefPrefix), "own\n")
				requireEqual(t, f.runInCopy("git rev-parse main"), f.runOnHost("git rev-parse main"))
			}
		})
	}
}

func TestSyncFollowsTheHostAfterASquashMerge(t *testing.T) {
	f := newCopiedFixture(t, initRepository)
	f.runInCopy("echo own >> a; git commit -qam own")
	requireEqual(t, formatResult(f.ApplyBranch(t.Context(), "work", nil)), "modified a")
	f.runOnHost("git merge -q --squash work; git commit -qm squashed")
	requireEqual(t, formatResult(f.Sync(t.Context(), false)), "")
	requireEqual(t, f.runInCopy("git log --format=%s; git status -s"), "squashed\none\n")
}

func TestSyncFollowsTheHostToARewrittenBranch(t *testing.T) {
	f := newCopiedFixture(t, initRepository+"git branch rewritten; git branch own")
	f.runInCopy("git branch -f own $(git commit-tree -p HEAD -m own 'HEAD^{tree}')")
	for _, branch := range []string{"rewritten", "own"} {
		f.runOnHost("git switch -q " + branch + "; git commit -q --amend -m amended")
		requireEqual(t, formatResult(f.Sync(t.Context(), false)), "")
		requireEqual(t, f.runInCopy("git status -sb; git log --format=%s; git log -1 --format=%s own"), "## rewritten\namended\nown\n")
	}
}

func TestSyncBringsOtherRefs(t *testing.T) {
	const createRefs = "git tag moved; for name in behind own linked old; do git branch $name; done; git switch -qc topic"
	f := newCopiedFixture(t, initRepository+createRefs)
	f.runInCopy(`git branch -f own $(git commit-tree -p HEAD -m own 'HEAD^{tree}'); git worktree add -q ../linked linked
		git branch nested/a`)
	f.runOnHost(`commit=$(git commit-tree -p HEAD -m newer 'HEAD^{tree}'); git branch -qD old
		for ref in heads/behind heads/own heads/linked heads/new heads/nested heads/old/a remotes/origin/main tags/moved tags/v1; do
			git update-ref refs/$ref $commit
		done`)
	requireEqual(t, formatResult(f.Sync(t.Context(), false)), "")
	const listNewer = "git for-each-ref --format='%(refname:short) %(subject)' | sed -n 's/ newer$//p' | xargs; git fsck --no-dangling"
	requireEqual(t, f.runInCopy(listNewer), "behind new origin/main v1\n")
	requireEqual(t, strings.Join(f.notices, "; "), "")
}

func TestSyncAfterABranchNameBecomesADirectory(t *testing.T) {
	f := newCopiedFixture(t, initRepository)
	for _, branch := range []string{"fix", "fix/a", "fix"} {
		f.runInCopy("git commit -q --allow-empty -m reflog; git reset -q HEAD~")
		f.runOnHost("git branch -m " + branch)
		requireEqual(t, formatResult(f.Sync(t.Context(), false)), "")
		requireEqual(t, f.runInCopy("git status -sb; git log -1 --format=%s host/"+branch), "## "+branch+"\none\n")
	}
}
