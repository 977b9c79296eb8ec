package projectcopy

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestDiffIsAPatchThatGitApplies(t *testing.T) {
	f := newCopiedFixture(t, initRepository+`printf '\0\1' > binary; echo x > mode; echo gone > gone; ln -s a link; echo t > type`)
	f.runInCopy(`git mv a renamed; echo 21 >> renamed; git commit -qam move; printf '\0\2' > binary; chmod +x mode; rm gone
		ln -sfn d link; rm type; ln -s d type; printf 'no newline' > "$(printf 'odd "name\n\\ \303\251')"; rm -r d; echo file > d`)
	var patch strings.Builder
	changes, err := f.Diff(t.Context(), nil, &patch)
	requireEqual(t, formatChanges(changes, err), "modified binary; added d; deleted d/b; deleted gone; modified link; modified mode; "+
		`added odd "name \ é; renamed a renamed; modified type`)
	requireEqual(t, changes[0].Binary, true)
	requireEqual(t, changes[7], Change{Path: "renamed", OldPath: "a", Status: Renamed, AddedLines: 1, Version: changes[7].Version})
	requireNoError(t, os.WriteFile(f.dir+"/patch", []byte(patch.String()), 0o600))
	f.runOnHost("git apply ../patch")
	requireSameTree(t, readTree(t, f.hostDir), readTree(t, f.guestDir))
}

func TestDiffComparesContentAndNotTimestamps(t *testing.T) {
	f := newCopiedFixture(t, "echo 1 > a; echo 1 > b; touch -t 202001010000 a b")
	f.runScript(f.dir, "mv guest old; cp -pR old guest") // as a fork does
	requireEqual(t, formatChanges(f.Diff(t.Context(), nil, nil)), "")
	f.runInCopy("echo 2 > new; touch -r a new; mv new a; touch b")
	requireEqual(t, formatChanges(f.Diff(t.Context(), nil, nil)), "modified a")
}

func TestSparseCheckoutInTheCopyDeletesNothing(t *testing.T) {
	for _, flag := range []string{"--sparse-index", "--no-sparse-index"} {
		t.Run(flag, func(t *testing.T) {
			f := newCopiedFixture(t, initRepository)
			f.runInCopy("git status -s; git sparse-checkout set " + flag + " other; test ! -e d; rm a")
			requireEqual(t, formatChanges(f.Diff(t.Context(), nil, nil)), "deleted a")
		})
	}
}

func TestApplyMergesWithTheHost(t *testing.T) {
	const editFirstLine = "{ echo first; seq 2 20; } > a"
	for name, test := range map[string]struct{ host, sandbox, result, check string }{
		"other lines":  {editFirstLine, "echo last >> a", "modified a", `test "$(sed -n '1p;$p' a | tr -d '\n')" = firstlast`},
		"same change":  {"echo x > a; rm d/b", "echo x > a; rm d/b", "", ""},
		"mode":         {editFirstLine + "; chmod 640 a", "chmod +x a", "modified a", "grep -q first a; ls -l a | grep -q rwxr-x---"},
		"rename":       {editFirstLine, "mv a z", "renamed a z", "grep -q first z; test ! -e a"},
		"empty dir":    {"", "rm -r d", "deleted d/b", "test ! -e d"},
		"same lines":   {"echo h >> a", "echo s >> a; echo new > new", "conflict a", ""},
		"both added":   {"echo h > n", "echo s > n", "conflict n", ""},
		"deleted":      {"echo h >> a", "rm a", "conflict a", ""},
		"host deleted": {"rm a", "echo s >> a", "conflict a", ""},
		"binary":       {`printf '\0h' > a`, `printf '\0s' > a`, "conflict a", ""},
		"file on dir":  {"echo h > d/c", "rm -r d; echo s > d", "conflict d", ""},
		"dir on file":  {"echo h > n", "mkdir n; echo s > n/x", "conflict n/x", ""},
		"through link": {"mkdir ../outside; ln -s ../outside n", "mkdir n; echo s > n/x", "conflict n/x", "test ! -e ../outside/x"},
		"ignored hook": {"mkdir -p .husky/_; echo '*' > .husky/_/.gitignore", "mkdir -p .husky/_; echo x > .husky/_/pre-commit", "", ""},
		"git data":     {"", "git config core.pager x; echo x > .git/hooks/pre-commit", "", "! git config core.pager"},
		"warnings": {
			"git config core.hooksPath h", "mkdir h .vscode; echo 1 > h/pre-push; echo 2 > .envrc; echo 3 > .vscode/tasks.json; ln -s /etc l",
			"added .envrc shell setting; added .vscode/tasks.json editor setting; added h/pre-push git hook; added l link out of the project", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newCopiedFixture(t, initRepository)
			f.runOnHost(test.host)
			f.runInCopy(test.sandbox)
			before := readTree(t, f.hostDir)
			requireEqual(t, formatResult(f.Apply(t.Context(), nil)), test.result)
			f.runOnHost(test.check)
			if test.result == "" || strings.HasPrefix(test.result, "conflict") {
				requireSameTree(t, readTree(t, f.hostDir), before)
			} else {
				requireEqual(t, formatChanges(f.Diff(t.Context(), nil, nil)), "")
			}
		})
	}
}

func TestSecondApplyBringsOnlyWhatIsNew(t *testing.T) {
	f := newCopiedFixture(t, initRepository)
	f.runInCopy("echo one > x; echo two > d/y")
	requireEqual(t, formatResult(f.Apply(t.Context(), []string{f.hostDir + "/x"})), "added x")
	f.runOnHost("rm x")
	requireEqual(t, formatResult(f.Apply(t.Context(), nil)), "added d/y")
	f.runOnHost("test ! -e x")
	requireEqual(t, formatResult(f.Apply(t.Context(), []string{"../x"})), `error: the path "../x" is not inside the project`)
	requireEqual(t, formatResult(f.Apply(t.Context(), []string{"typo"})), `error: the sandbox's copy has no path "typo"`)
}

func TestApplyBranch(t *testing.T) {
	f := newCopiedFixture(t, initRepository+"echo own > untracked")
	findWork := func() string {
		reasons, err := f.FindUnappliedWork(t.Context())
		requireNoError(t, err)
		return strings.Join(reasons, "; ")
	}
	requireEqual(t, findWork(), "")
	f.runInCopy("echo 21 >> a; git commit -qam two; git gc -q; echo new > new; rm d/b")
	requireEqual(t, findWork(), "changes that `berth apply` has not brought to the host: a, d/b, new")

	requireEqual(t, formatResult(f.ApplyBranch(t.Context(), "main", nil)), "conflict refs/heads/main")
	requireEqual(t, formatResult(f.ApplyBranch(t.Context(), "work", nil)), "modified a; deleted d/b; added new")
	requireEqual(t, f.runOnHost("git log --format=%s work; git ls-tree -r --name-only work; git status -s; git for-each-ref | grep -c ."),
		"Add the sandbox's uncommitted changes\ntwo\none\na\nnew\n?? untracked\n2\n")
	requireEqual(t, findWork(), "")

	f.runInCopy("git add new d; git commit -qm three")
	requireEqual(t, formatResult(f.ApplyBranch(t.Context(), "work", nil)), "modified a; deleted d/b; added new")
	requireEqual(t, formatResult(f.ApplyBranch(t.Context(), "part", []string{"new"})), "added new")
	requireEqual(t, f.runOnHost("git log --format=%s work; git diff --name-only main part"), "three\ntwo\none\nnew\n")
	requireEqual(t, formatResult(f.ApplyBranch(t.Context(), "part", []string{"a"})), "modified a")

	f.runOnHost("git branch -f work $(git commit-tree -p work -m own 'work^{tree}')")
	requireEqual(t, formatResult(f.ApplyBranch(t.Context(), "work", nil)), "conflict refs/heads/work")
	f.runInCopy("git branch side $(git commit-tree -p HEAD -m side 'HEAD^{tree}')")
	requireEqual(t, findWork(), "commits that only the sandbox's .git has: refs/heads/side")
}

func TestSyncBringsFilesAndCommits(t *testing.T) {
	f := newCopiedFixture(t, initRepository)
	f.runInCopy("echo last >> a")
	f.runOnHost("{ echo first; seq 2 20; } > a; git rm -q d/b; git commit -qam two; echo u > u")
	requireEqual(t, formatResult(f.Sync(t.Context(), false)), "modified a; deleted d/b; added u")
	requireEqual(t, f.runInCopy("git log --format=%s; git status -s; sed -n '1p;$p' a"), "two\none\n M a\n?? u\nfirst\nlast\n")
	requireEqual(t, formatChanges(f.Diff(t.Context(), nil, nil)), "modified a")

	f.runInCopy("git commit -qam own")
	f.runOnHost("git add u; git commit -qm three")
	requireEqual(t, formatResult(f.Sync(t.Context(), false)), "")
	requireEqual(t, f.runInCopy("git log -1 --format=%s; git log -1 --format=%s host/main"), "own\nthree\n")
}

func TestSyncMarksConflictsOnlyOnRequest(t *testing.T) {
	f := newCopiedFixture(t, initRepository)
	f.runInCopy("echo sandbox >> a; rm d/b")
	f.runOnHost("echo host >> a; echo host >> d/b; echo new > new")
	before := readTree(t, f.guestDir)
	requireEqual(t, formatResult(f.Sync(t.Context(), false)), "conflict a; conflict d/b")
	requireSameTree(t, readTree(t, f.guestDir), before)

	requireEqual(t, formatResult(f.Sync(t.Context(), true)), "modified a; added new; conflict a; conflict d/b")
	requireEqual(t, f.runInCopy("tail -n 5 a; echo resolved > a"), "<<<<<<< sandbox\nsandbox\n=======\nhost\n>>>>>>> host\n")
	requireEqual(t, formatResult(f.Apply(t.Context(), nil)), "conflict d/b")
	requireEqual(t, formatResult(f.Apply(t.Context(), []string{"a"})), "modified a")
}

func TestApplyEndsAtTheConflictLimit(t *testing.T) {
	script := fmt.Sprintf("for index in $(seq %d); do echo $side > file$index; done", maxContentConflicts+3)
	f := newCopiedFixture(t, "side=base; "+script)
	f.runInCopy("side=sandbox; echo new > added; " + script)
	f.runOnHost("side=host; " + script)
	expected := readTree(t, f.hostDir)
	result, err := f.Apply(t.Context(), nil)
	requireNoError(t, err)
	requireEqual(t, len(result.Conflicts), maxContentConflicts)
	requireEqual(t, strings.Join(f.notices, "; "), "the merge ended after 100 conflicts; changed files not compared: 3")
	requireSameTree(t, readTree(t, f.hostDir), expected)
}
