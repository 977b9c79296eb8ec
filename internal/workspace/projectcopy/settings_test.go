package projectcopy

import "testing"

func TestSyncSendsChangedGitSettings(t *testing.T) {
	f := newCopiedFixture(t, initRepository+"git remote add old https://example.com/old.git")
	f.runInCopy("git config user.name Agent; git remote add own /own; git remote add new /replaced")
	f.runOnHost("git remote rm old; git remote add new https://me:password@example.com/new.git; " +
		"git config user.email new@example.com; git config core.sparsecheckout true")
	const listSettings = "git config --local --get-regexp '^user|url$|sparse' | sort"
	requireEqual(t, formatResult(f.Sync(t.Context(), false)), "")
	requireEqual(t, f.runInCopy(listSettings),
		"remote.new.url https://example.com/new.git\nremote.own.url /own\nuser.email new@example.com\nuser.name Agent\n")

	f.runInCopy("git config user.email agent@example.com")
	requireEqual(t, formatResult(f.Sync(t.Context(), false)), "")
	requireEqual(t, f.runInCopy("git config user.email"), "agent@example.com\n")
}
