package projectcopy

import (
	"strings"
	"testing"
)

func TestNewWorktreesAreLeftOut(t *testing.T) {
	f := newCopiedFixture(t, initRepository)
	f.runInCopy("git worktree add -q trees/one; git clone -q . clone; mkdir plain; echo new > plain/new")
	requireEqual(t, formatResult(f.Apply(t.Context(), nil)), "added clone/a; added clone/d/b; added plain/new")
	requireEqual(t, len(f.notices), 2)
	requireEqual(t, strings.HasSuffix(f.notices[0], ".gitignore: clone"), true)
	requireEqual(t, strings.HasSuffix(f.notices[1], "in the sandbox: trees/one"), true)

	reasons, err := f.FindUnappliedWork(t.Context())
	requireNoError(t, err)
	requireEqual(t, strings.Join(reasons, "; "), "git worktrees that the sandbox made: trees/one")
	requireEqual(t, formatChanges(f.Diff(t.Context(), []string{"trees/one/d"}, nil)), "added trees/one/d/b")
}
