package conformance

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// mountedProject runs scripts in one directory, on the host and in the sandbox that mounts it, as an unprivileged user.
type mountedProject struct {
	t       *testing.T
	fixture *testbed.Fixture
	dir     string
}

// forEachMountedProject runs test in the repository "repo", which has one commit.
func forEachMountedProject(t *testing.T, test func(*testing.T, mountedProject)) {
	t.Parallel()
	applies := func(target testbed.Target) bool { return isNative(target) || target.Name == "docker" }
	testbed.EachIf(t, applies, func(t *testing.T, fixture *testbed.Fixture) { test(t, newMountedProject(t, fixture)) })
}

func newMountedProject(t *testing.T, fixture *testbed.Fixture) mountedProject {
	testbed.NeedPrograms(t, "git")
	fixture.Write("repo/file", "one\n")
	if os.Geteuid() == 0 && fixture.Target.Name != testbed.NativeImage { // TestSubordinateIDs runs that one unprivileged
		fixture.AsUser()
	}
	fixture.Env = append(fixture.Env, "GIT_CONFIG_GLOBAL="+fixture.Write("gitconfig", ""))
	project := mountedProject{t, fixture, "repo"}
	project.runOnHost(`git config --global user.name Test; git config --global user.email test@example.com
		git config --global protocol.file.allow always; git init -q -b main; git add .; git commit -qm first`)
	return project
}

func (p mountedProject) selectDir(dir string) mountedProject {
	p.dir = dir
	return p
}

func (p mountedProject) runCommand(cmd *exec.Cmd) testbed.Outcome {
	p.t.Helper()
	cmd.Dir = filepath.Join(p.fixture.Dir, p.dir)
	outcome := testbed.Run(p.t, cmd)
	if outcome.Code != 0 {
		p.t.Fatalf("%q: %+v", cmd.Args, outcome)
	}
	return outcome
}

func (p mountedProject) runOnHost(script string) string {
	p.t.Helper()
	cmd := p.fixture.Command()
	cmd.Path = "/bin/sh"
	cmd.Args = []string{"sh", "-ec", script}
	return p.runCommand(cmd).Stdout
}

// runInSandbox stops at the script's first failure.
func (p mountedProject) runInSandbox(script string, flags ...string) string {
	p.t.Helper()
	return p.runBerth(append(append([]string{"exec", "--mount-cwd"}, flags...), "(set -e; "+script+"\n)")...).Stdout
}

func (p mountedProject) runBerth(args ...string) testbed.Outcome {
	p.t.Helper()
	return p.runCommand(p.fixture.Command(args...))
}

// readHostSettings returns the files that name what the host's git runs. It omits Berth's placeholders.
func (p mountedProject) readHostSettings() string {
	p.t.Helper()
	return p.runOnHost(`find . -type f -size +0 \( -name 'config*' -o -path '*/hooks/*' -o -path '*/.husky/*' -o -path '*/worktrees/*dir' \) \
		-exec cksum {} + | sort`)
}

func TestMountedProjectHasOrdinaryGit(t *testing.T) {
	forEachMountedProject(t, func(t *testing.T, project mountedProject) {
		project.runOnHost(`git init -q ../lib; git -C ../lib commit -q --allow-empty -m lib; git submodule -q add ../lib
			mkdir a b; touch a/file b/file; git add .; git commit -qm second; git worktree add -q ../other
			git clone -q . nested; echo nested >>.git/info/exclude
			mkdir -p .husky/_; echo '*' >.husky/_/.gitignore; git config core.hooksPath .husky/_
			git config --global core.excludesFile "$PWD/../ignore"; echo .env.local >../ignore
			git config --global commit.gpgSign true; git config http.extraHeader secret`)
		expectedSettings := project.readHostSettings()
		testbed.Contains(t, project.runBerth("exec", "--mount-cwd", "true").Stderr, "not signed")

		testbed.Equal(t, project.runInSandbox(`git init -q --bare /tmp/remote; git remote add origin /tmp/remote
			git push -qu origin main main:feature >/dev/null; git switch -q --track origin/feature >/dev/null; git branch -M renamed
			git rebase -q main renamed; git rev-parse --abbrev-ref HEAD @{upstream}
			git config user.name Agent; git config core.hooksPath .husky/_
			printf '#!/bin/sh\necho hook >/tmp/hook' >.husky/_/pre-commit; chmod +x .husky/_/pre-commit; cp .husky/_/pre-commit .git/hooks
			git -C lib commit -q --allow-empty -m inner; touch .env.local; git add -A; git commit -qm third; cat /tmp/hook
			git submodule -q update; git reset -q --hard --recurse-submodules; git -C lib config core.pager x; git -C nested config core.pager x
			git sparse-checkout set a; ls -d */file; git sparse-checkout disable
			git worktree prune; git gc -q; git worktree list --porcelain | head -n 1
			git config http.extraHeader || grep secret .git/config || true`),
			"renamed\norigin/feature\nhook\na/file\nnested/file\nworktree /workspace\n")

		testbed.Equal(t, project.runInSandbox(`exec 2>/dev/null
			for dir in .git .git/modules/lib .git/worktrees/other nested/.git; do
				echo '#' >>$dir/config.worktree; rm $dir/config.worktree && echo removed $dir/config.worktree
				(echo x >$dir/commondir) && echo wrote $dir/commondir
				mv $dir $dir.aside && echo moved $dir
			done
			echo '#' >>.git/config; mv .husky aside && echo moved .husky; true`), "")
		testbed.Equal(t, project.readHostSettings(), expectedSettings)
		testbed.Equal(t, project.runOnHost(`git status --short; git ls-files .env.local; git log -1 --format='%an %s'
			git -C ../other status -sb`), "Agent third\n## other\n")

		// The settings outlast a restart, and are not another sandbox's.
		project.runBerth("stop", "--mount-cwd")
		testbed.Equal(t, project.runInSandbox(`git config a.b c; git remote`), "origin\n")
		testbed.Equal(t, project.runInSandbox(`git remote; git log -1 --format=%s`, "--task", "second"), "third\n")
	})
}

func TestMountedProjectFollowsTheHostWhileBusy(t *testing.T) {
	forEachMountedProject(t, func(t *testing.T, project mountedProject) {
		project.runInSandbox(`git remote add own /own; sleep 600 >/dev/null 2>&1 & echo $! >/tmp/pid`)
		project.runOnHost(`git remote add origin https://example.com/a; git config core.hooksPath .husky/_
			git branch packed; git gc -q; git commit -q --allow-empty -m second`)
		expectedSettings := project.readHostSettings()
		testbed.Equal(t, project.runInSandbox(`kill -0 $(cat /tmp/pid); git remote; git config a.b c; echo '#' >>.git/config
			echo x >.husky/_/pre-commit; git log -1 --format=%s; git branch -qd packed; git branch inner; git gc -q`), "origin\nown\nsecond\n")
		testbed.Equal(t, project.readHostSettings(), expectedSettings)
		testbed.Equal(t, project.runOnHost(`git branch --format='%(refname:short)'`), "inner\nmain\n")

		// A worktree made in the sandbox works on both sides, and its maker can remove it.
		project.runInSandbox(`git worktree add -q trees/one`)
		testbed.Equal(t, project.runOnHost(`git worktree prune; git -C trees/one commit -q --allow-empty -m outer; git -C trees/one status -sb`),
			"## one\n")
		testbed.Equal(t, project.runInSandbox(`git worktree prune; git -C trees/one log -1 --format=%s
			git worktree remove trees/one`), "outer\n")

		// The host's path, which a virtualenv's scripts name, leads to the project.
		testbed.Equal(t, project.runInSandbox("cat "+project.runOnHost("pwd -P | tr -d '\n'")+"/file"), "one\n")
		project.runBerth("rm", "--mount-cwd", "--purge", "--yes")
		testbed.Equal(t, project.runOnHost(`find . -name commondir -o -name config.worktree -o -name '*berth*' -o -name .husky`), "")
	})
}

func TestMountedProjectMayBePartOfARepository(t *testing.T) {
	forEachMountedProject(t, func(t *testing.T, project mountedProject) {
		project.runOnHost(`mkdir sub; touch sub/file; echo .env >.gitignore; echo secret >.env; git add .; git commit -qm second
			git worktree add -q ../linked`)
		expectedFiles := project.runOnHost("ls -A .git .git/worktrees/linked | grep -v COMMIT_EDITMSG")
		expectedSettings := project.readHostSettings()
		for _, dir := range []string{"linked", "repo/sub"} {
			part := project.selectDir(dir)
			testbed.Equal(t, part.runInSandbox(`git status --short; git remote add origin /remote; echo two >>/workspace/file
				git commit -qam `+dir+`; git show --name-only --format= | wc -l`), "1\n")
			testbed.Equal(t, part.runOnHost(`git status --short; git log -1 --format=%s`), dir+"\n")
		}
		testbed.Equal(t, project.selectDir("repo/sub").runInSandbox(`cat ../.env; (echo x >../file) 2>/dev/null || cat ../file`), "one\n")
		testbed.Equal(t, project.readHostSettings(), expectedSettings)
		for _, dir := range []string{"linked", "repo/sub"} {
			project.selectDir(dir).runBerth("rm", "--mount-cwd", "--purge", "--yes")
		}
		testbed.Equal(t, project.runOnHost("ls -A .git .git/worktrees/linked | grep -v COMMIT_EDITMSG"), expectedFiles)
	})
}

func TestMountedProjectKeepsTheAgentSettingsOfABranch(t *testing.T) {
	t.Parallel()
	project := newMountedProject(t, testbed.On(t, "native"))
	project.runOnHost(`mkdir .claude; echo berth >.mcp.json; echo main >.claude/settings.json; git add .; git commit -qm second
		git switch -qc feature; echo berth feature >.mcp.json; echo feature | tee .claude/settings.json >.claude/added
		git add .; git commit -qm third; git switch -q main`)
	testbed.Equal(t, project.runInSandbox(`git switch -q feature 2>/dev/null || true; echo two >>file; git commit -qam fourth
		git show --name-only --format=; git status -sb`), "file\n## feature\n")
	testbed.Equal(t, project.runOnHost(`cat .mcp.json .claude/*`), "berth\nmain\n")
	project.runOnHost(`echo edited >.claude/settings.json`)
	testbed.Equal(t, project.runInSandbox(`cat .claude/settings.json`), "edited\n")
}

func TestMountedProjectGuardsALinkedHooksDirectory(t *testing.T) {
	t.Parallel()
	project := newMountedProject(t, testbed.On(t, "native"))
	project.runOnHost(`mkdir -p tools/hooks; echo true >tools/hooks/pre-commit; rm -rf .git/hooks; ln -s ../tools/hooks .git/hooks`)
	testbed.Equal(t, project.runInSandbox(`echo false >.git/hooks/pre-commit; rm .git/hooks 2>/dev/null || echo guarded`), "guarded\n")
	testbed.Equal(t, project.runOnHost(`cat .git/hooks/pre-commit`), "true\n")
}

func TestMountedProjectSharesVirtualenvs(t *testing.T) {
	t.Parallel()
	testbed.NeedPrograms(t, "/usr/bin/python3")
	project := newMountedProject(t, testbed.On(t, "native"))
	// This writes a script and an editable install as pip does.
	const install = `/usr/bin/python3 -m venv --without-pip $name; echo 'print("imported")' >module.py
		pwd -P >$(echo $name/lib/*/site-packages)/module.pth
		printf '#!%s\nimport module\n' "$(pwd -P)/$name/bin/python" >$name/bin/tool; chmod +x $name/bin/tool`
	project.runOnHost("name=venv; " + install)
	project.runInSandbox("name=.venv; " + install)
	const script = `venv/bin/tool; . .venv/bin/activate; tool`
	testbed.Equal(t, project.runOnHost(script), "imported\nimported\n")
	testbed.Equal(t, project.runInSandbox(script), "imported\nimported\n")
}

func TestMountedProjectCommitsLFSPointers(t *testing.T) {
	t.Parallel()
	testbed.NeedPrograms(t, "git-lfs")
	project := newMountedProject(t, testbed.On(t, "native"))
	project.runOnHost(`git lfs install --skip-repo; git lfs track '*.bin'`)
	project.runInSandbox(`echo content >a.bin; git add .; git commit -qm second`)
	testbed.Contains(t, project.runOnHost(`git show HEAD:a.bin; rm a.bin; git checkout -q a.bin; cat a.bin`), "oid sha256:", "content\n")
}

func TestMountedProjectGetsARepositoryWhileBusy(t *testing.T) {
	t.Parallel()
	applies := func(target testbed.Target) bool { return supportsParking(target) || target.Name == "singularity" }
	testbed.EachIf(t, applies, func(t *testing.T, fixture *testbed.Fixture) {
		project := mountedProject{t, fixture, "."}
		project.runInSandbox(`sleep 600 >/dev/null 2>&1 & echo $! >/tmp/pid`)
		for _, script := range []string{"git init -q", "git config a.b 1; git config a.b 2"} { // which may bring the first inode back
			project.runOnHost(script)
			expectedSettings := project.readHostSettings()
			project.runInSandbox(`kill -0 $(cat /tmp/pid); echo '#' >>.git/config; echo x >.git/hooks/pre-commit`)
			testbed.Equal(t, project.readHostSettings(), expectedSettings)
		}
		project.runBerth("stop", "--mount-cwd")
		project.runOnHost("rm -rf .git")
		testbed.Equal(t, project.runInSandbox(`ls -A`), "")
	})
}
