package projectcopy

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

const initRepository = "git init -q; seq 20 > a; mkdir d; echo b > d/b; git add .; git commit -qm one; "

func TestCopyHasTheStateOfEachShapeOfRepository(t *testing.T) {
	const initOrigin = "mkdir ../origin; cd ../origin; " + initRepository + "echo two >> a; git commit -qam two; cd ../host; "
	const showState = `git status --porcelain --branch; git log --all --format='%H %d' --; git stash list; git ls-files -t --stage
		git submodule status; cat "$(git rev-parse --git-path MERGE_HEAD)" 2>/dev/null || true; git fsck --no-dangling --no-progress`
	for name, script := range map[string]string{
		"dirty":     initRepository + "echo s >> a; git stash -q; echo x >> a; git add a; echo y >> a; rm d/b; echo u > u; ln -s a link",
		"no commit": "git init -q; echo a > a; git add a; echo u > u",
		"detached":  initRepository + "git checkout -q --detach; git gc -q",
		"sha256":    "git init -q --object-format=sha256; echo a > a; git add a; git commit -qm one",
		"split":     initRepository + "git update-index --split-index",
		"linked":    initOrigin + "git -C ../origin worktree add -q ../host -b topic; echo x >> a",
		"shallow":   initOrigin + `git clone -q --depth 1 "file://$PWD/../origin" .`,
		"sparse":    initOrigin + "git clone -q --sparse ../origin .",
		"alternate": initOrigin + "git clone -q --shared ../origin .",
		"submodule": initOrigin + initRepository + "git submodule -q add ../origin lib; git commit -qm lib; echo x >> lib/a",
		"mid-merge": initRepository + "git switch -qc b; echo b > a; git commit -qam b; git switch -q main; echo m > a; git commit -qam m; " +
			"! git merge -q b",
	} {
		t.Run(name, func(t *testing.T) {
			f := newCopiedFixture(t, script)
			expected := f.runOnHost(showState)
			requireSameTree(t, readTree(t, f.guestDir), readTree(t, f.hostDir))
			requireEqual(t, formatChanges(f.Diff(t.Context(), nil, nil)), "")
			requireNoError(t, os.RemoveAll(f.dir+"/origin"))
			requireNoError(t, os.RemoveAll(f.hostDir))
			requireEqual(t, f.runInCopy(showState), expected)
		})
	}
}

func TestCopyLacksIgnoredFilesUnlessIncluded(t *testing.T) {
	const createFiles = "printf '*.log\\n.env\\nbuild/\\n' > .gitignore; mkdir -p build/x; touch a.log .env build/x/y build/z; "
	for name, script := range map[string]string{"repository": "git init -q; " + createFiles, "plain": createFiles} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, script)
			f.Source.Include = []string{".env", "build/x"}
			requireNoError(t, f.Create(t.Context()))
			requireEqual(t, f.runInCopy("find . -name .git -prune -o -type f -print | LC_ALL=C sort"), "./.env\n./.gitignore\n./build/x/y\n")
			f.runInCopy("echo 1 > .env; touch b.log build/new build/x/new")
			requireEqual(t, formatChanges(f.Diff(t.Context(), nil, nil)), "modified .env; added build/x/new")
			requireEqual(t, formatChanges(f.Diff(t.Context(), []string{"b.log"}, nil)), "added b.log")
		})
	}
}

func TestCopyHasNoCredential(t *testing.T) {
	f := newCopiedFixture(t, `git init -q --separate-git-dir .bare; echo a > a; git add a; git commit -qm one
		git remote add origin https://me:SECRET@example.com/a.git; git remote add token https://SECRET@example.com/b.git
		git remote add odd 'https://me:SECRET/#@example.com/c.git'; git remote add query 'https://example.com/d.git?token=SECRET'
		git remote add ssh ssh://git:SECRET@example.com/e.git; git remote add scp git@example.com:f.git
		git config credential.helper '!echo SECRET'; git config http.extraHeader 'Authorization: SECRET'
		git config url.https://SECRET@example.com/.insteadOf https://other.example/; git config commit.gpgSign true
		echo SECRET > .bare/FETCH_HEAD; echo SECRET > .bare/hooks/pre-push`)
	requireEqual(t, f.runInCopy("grep -rl SECRET . || true"), "")
	requireEqual(t, f.runInCopy("for r in origin token odd query ssh scp; do git remote get-url $r; done | tr '\\n' ' '"),
		"https://example.com/a.git https://example.com/b.git https://example.com/c.git https://example.com/d.git "+
			"ssh://git@example.com/e.git git@example.com:f.git ")
	requireEqual(t, strings.Contains(strings.Join(f.notices, ""), "not signed"), true)

	f.runInCopy("mkdir -p .bare/hooks sub/.GIT; echo x > .bare/hooks/pre-commit; echo x > sub/.GIT/config")
	requireEqual(t, formatResult(f.Apply(t.Context(), nil)), "")
}

func TestLFSContentIsCopiedInBothDirections(t *testing.T) {
	if _, err := exec.LookPath("git-lfs"); err != nil {
		t.Skip("needs git-lfs")
	}
	f := newCopiedFixture(t, "git init -q; git lfs install --local; git lfs track '*.bin'; echo old > a.bin; git add .; git commit -qm one")
	requireEqual(t, f.runInCopy("rm a.bin; git checkout -q a.bin; cat a.bin"), "old\n")
	f.runInCopy("echo new > a.bin; git commit -qam two; echo more > b.bin")
	requireEqual(t, formatResult(f.ApplyBranch(t.Context(), "work", nil)), "modified a.bin; added b.bin")
	requireEqual(t, f.runOnHost("git show work:a.bin work:b.bin | grep -c '^oid'; git switch -q work; cat a.bin b.bin"), "2\nnew\nmore\n")
}

func TestCreateReplacesAPartialCopyAndPreservesMounts(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "echo a > a; mkdir -p m/volume empty; echo host > m/volume/file")
	f.Guest.Exclude = []string{"m/volume"}
	f.runScript(f.dir, "mkdir -p guest/m/volume; echo half > guest/a; touch guest/stale guest/m/stale; echo volume > guest/m/volume/file")
	requireNoError(t, f.Create(t.Context()))
	requireEqual(t, f.runInCopy("cat a m/volume/file; ls . m"), "a\nvolume\n.:\na\nempty\nm\n\nm:\nvolume\n")
	requireEqual(t, formatChanges(f.Diff(t.Context(), nil, nil)), "")
}
