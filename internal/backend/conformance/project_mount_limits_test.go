package conformance

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestForkOfAMountedProjectHidesGitCredentials(t *testing.T) {
	forEachMountedProject(t, func(t *testing.T, project mountedProject) {
		project.runOnHost(`git init -q ../lib; git -C ../lib commit -q --allow-empty -m lib; git submodule -q add ../lib; git init -q nested
			git remote add origin https://user:secret@example.com/a; echo secret >.git/hooks/pre-push
			git config extensions.worktreeConfig true; git config --worktree http.extraHeader secret
			git -C lib config http.extraHeader secret; git -C nested config http.extraHeader secret`)
		project.runInSandbox("true")
		project.runBerth("fork", "--mount-cwd", "child")
		requireHidden := func(task string) {
			t.Helper()
			const script = `cd /workspace; grep -rlw secret .; git config -f .git/config remote.origin.url
				git log -1 --format=%s`
			testbed.Equal(t, project.runBerth("exec", "--task", task, script).Stdout, "https://example.com/a\nfirst\n")
		}
		requireHidden("child")
		project.runOnHost(`git config http.extraHeader secret`) // which replaces the file, and so drops its mounts
		requireHidden("child")
		if isNative(project.fixture.Target) { // the rest does not depend on the backend
			project.runBerth("stop", "--task", "child")
			requireHidden("child")
			project.runBerth("fork", "--task", "child", "grandchild")
			requireHidden("grandchild")
		}
	})
}

func TestMountedSubdirectoryUndoesASwitchBesideOtherHooks(t *testing.T) {
	t.Parallel()
	const writeHooks = `for name in post-checkout pre-commit; do
		printf '#!/bin/sh\necho ran %s\n' $name >$hooks/$name; chmod +x $hooks/$name; done`
	for name, setup := range map[string]string{
		"hooksPath":     "hooks=$PWD/.husky; mkdir $hooks; git config core.hooksPath web/.husky; " + writeHooks,
		"replaced hook": "hooks=$(git rev-parse --git-common-dir)/hooks; " + writeHooks,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			project := newMountedProject(t, testbed.On(t, "native"))
			project.runOnHost(`mkdir web; echo one >web/file; git add .; git commit -qm second; git branch inside
				git switch -qc outside; echo two >file; git commit -qam outside; git switch -q main`)
			subdirectory := project.selectDir("repo/web")
			subdirectory.runInSandbox(setup)
			testbed.Contains(t, subdirectory.runInSandbox("git switch outside 2>&1 || git branch --show-current"), "was undone", "\nmain\n")
			testbed.Equal(t, subdirectory.runInSandbox(`exec 2>&1; git switch -q inside; echo two >file; git commit -qam third
				git show --name-only --format=`), "ran post-checkout\nran pre-commit\nweb/file\n")
		})
	}
}

func TestMountedSubdirectoryUndoesASwitchInTheCallThatInstallsHooks(t *testing.T) {
	t.Parallel()
	project := newMountedProject(t, testbed.On(t, "native"))
	project.runOnHost(`mkdir -p web/.husky; echo one | tee web/file >web/.husky/pre-commit; git add .; git commit -qm second
		git switch -qc outside; echo two >file; git commit -qam outside; git switch -q main`)
	output := project.selectDir("repo/web").runInSandbox(`git config core.hooksPath web/.husky/_
		git switch outside 2>&1 || git branch --show-current`)
	testbed.Contains(t, output, "was undone", "\nmain\n")
}

func TestMountedSubdirectoryUndoesAnIncompleteSwitch(t *testing.T) {
	t.Parallel()
	project := newMountedProject(t, testbed.On(t, "native"))
	project.runOnHost(`mkdir "it's"; echo one | tee deleted "it's/file" >"it's/edited"; git add .; git commit -qm second
		git switch -qc inside; echo two >"it's/file"; git commit -qam inside
		git switch -qc outside; echo two | tee file added >"it's/added"; git rm -q deleted; git add .; git commit -qm outside
		git switch -q main; echo staged >>"it's/edited"; git add .; echo unstaged >>"it's/edited"`)
	subdirectory := project.selectDir("repo/it's")
	const readState = `git status -sb; git rev-parse HEAD main outside; git ls-files -s; cat file "it's"/*`
	for _, command := range []string{"switch outside", "checkout --detach outside", "switch -C main outside"} {
		expectedState := project.runOnHost(readState)
		testbed.Contains(t, subdirectory.runInSandbox("git "+command+" 2>&1 || echo failed"), "the switch was undone", "failed")
		testbed.Equal(t, project.runOnHost(readState), expectedState)
	}
	testbed.Equal(t, subdirectory.runInSandbox(`git switch -q --detach; git switch -q outside 2>/dev/null || git status -sb
		git switch -q inside; git commit -qam third; git show --name-only --format=; cat file`),
		"## HEAD (no branch)\nMM edited\nit's/edited\ntwo\n")
}
