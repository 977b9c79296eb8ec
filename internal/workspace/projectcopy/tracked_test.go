package projectcopy

import (
	"strings"
	"testing"
)

func TestIgnoredFilesThatTheSandboxTracksAreChanges(t *testing.T) {
	f := newCopiedFixture(t, initRepository+`printf 'dist/\nhooks/\n' > .gitignore; git config core.hooksPath hooks
		git init -q nested; echo '*.gen' > nested/.gitignore`)
	f.runInCopy(`mkdir dist hooks; touch dist/committed dist/staged dist/untracked dist/deleted hooks/pre-commit nested/a.gen
		git add -f dist/committed dist/deleted hooks; git commit -qm build; git add -f dist/staged; rm dist/deleted
		git -C nested add -f a.gen`)
	reasons, err := f.FindUnappliedWork(t.Context())
	requireNoError(t, err)
	requireEqual(t, len(reasons), 1)
	requireEqual(t, formatResult(f.Apply(t.Context(), nil)), "added dist/committed; added dist/staged; added nested/a.gen")
	requireEqual(t, strings.HasSuffix(strings.Join(f.notices, "\n"), "name a file to include it: hooks/pre-commit"), true)
	requireEqual(t, formatResult(f.Sync(t.Context(), false)), "")
}

func TestCorruptIndexDoesNotBlockApply(t *testing.T) {
	f := newCopiedFixture(t, initRepository)
	f.runInCopy("echo corrupt > .git/index; echo new > new")
	requireEqual(t, formatResult(f.Apply(t.Context(), nil)), "added new")
	requireEqual(t, strings.Contains(strings.Join(f.notices, "\n"), "index cannot be read"), true)
}

func TestSplitIndexIsRead(t *testing.T) {
	f := newCopiedFixture(t, initRepository+"echo '*.log' > .gitignore")
	f.runInCopy("touch a.log; git add -f a.log; git update-index --split-index")
	requireEqual(t, formatChanges(f.Diff(t.Context(), nil, nil)), "added a.log")
	requireEqual(t, len(f.notices), 0)
}
