package conformance

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

// projectFixture runs commands in a project on the host, as the fixture's user.
type projectFixture struct {
	*testbed.Fixture
	t *testing.T
}

// newProjectFixture makes Dir a repository with one commit, and then runs script there.
func newProjectFixture(t *testing.T, fixture *testbed.Fixture, script string) projectFixture {
	t.Helper()
	testbed.NeedPrograms(t, "git")
	const gitConfig = "[user]\nname = A Name\nemail = a@example.com\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n"
	fixture.Env = append(fixture.Env, "GIT_CONFIG_GLOBAL="+fixture.Write("../gitconfig", gitConfig))
	project := projectFixture{fixture, t}
	project.runOnHost("git init -q; seq 20 > a; mkdir sub; echo b > sub/b; echo '*.log' > .gitignore; git add .; git commit -qm one")
	project.runOnHost(script)
	return project
}

func (p projectFixture) runOnHost(script string) string {
	p.t.Helper()
	cmd := p.Command()
	cmd.Path = "/bin/sh"
	cmd.Args = []string{"sh", "-ec", script}
	cmd.Env = append(cmd.Env, "BERTH="+testbed.Binary())
	outcome := testbed.Run(p.t, cmd)
	if outcome.Code != 0 {
		p.t.Fatalf("%s: %+v", script, outcome)
	}
	return outcome.Stdout
}

// runInCopy runs script in a subshell of the default task's copy.
func (p projectFixture) runInCopy(script string) string {
	p.t.Helper()
	return p.OK("exec", "--copy-cwd", "(set -e; "+script+"\n)")
}

func selectTargets(names ...string) func(testbed.Target) bool {
	return func(target testbed.Target) bool { return slices.Contains(names, target.Name) }
}

func TestCopiedProjectRoundTrip(t *testing.T) {
	targets := selectTargets("native", "native-image", "local", "docker-busybox", "podman", "ssh", "kubernetes", "singularity",
		"modal", "daytona")
	testbed.EachIf(t, targets, func(t *testing.T, fixture *testbed.Fixture) {
		project := newProjectFixture(t, fixture, "echo u > untracked; echo i > ignored.log")
		testbed.Equal(t, project.runInCopy("ls; echo last >> a; rm sub/b"), "a\nsub\nuntracked\n")
		if fixture.Target.Confined {
			testbed.Equal(t, project.runInCopy("pwd; tail -n 1 "+fixture.Dir+"/a"), "/workspace\nlast\n")
		}
		project.runOnHost("test -e sub/b; { echo first; seq 2 20; } > a")
		testbed.Equal(t, project.OK("diff", "--stat"), "modified  a      +1 -0\ndeleted   sub/b  +0 -1\n2 files changed, +1 -1\n")
		project.OK("apply")
		testbed.Equal(t, project.runOnHost("sed -n '1p;$p' a; git status -s"), "first\nlast\n M a\n D sub/b\n?? untracked\n")
		project.OK("sync")
		testbed.Equal(t, project.runInCopy("head -n 1 a"), "first\n")
		testbed.Equal(t, project.OK("diff"), "")
	})
}

func TestCopiedProjectFollowsSnapshotsAndForks(t *testing.T) {
	testbed.EachIf(t, selectTargets("native", "docker", "ssh"), func(t *testing.T, fixture *testbed.Fixture) {
		project := newProjectFixture(t, fixture, "")
		project.runInCopy("echo 1 > first")
		project.OK("snapshot", "save", "one")
		project.OK("fork", "other")
		project.runOnHost("echo host > host")
		project.OK("sync")
		project.runInCopy("rm a")

		// With the baseline of the sync, the file "host" would look deleted.
		project.OK("snapshot", "restore", "one", "--yes")
		const expected = "added  first  +1 -0\n1 file changed, +1 -0\n"
		testbed.Equal(t, project.OK("diff", "--stat"), expected)
		project.OK("rm", "--purge", "--yes")
		testbed.Equal(t, project.OK("diff", "--stat"), expected) // the fork is the only copy left
		project.OK("exec", "--task", "other", "--copy-cwd", "echo 2 > second")
		project.runOnHost("test ! -e second")
		project.OK("apply", "--task", "other")
		testbed.Equal(t, project.runOnHost("cat first second host"), "1\n2\nhost\n")
	})
}

func TestGitInACopiedProject(t *testing.T) {
	testbed.EachIf(t, selectTargets("native", "docker"), func(t *testing.T, fixture *testbed.Fixture) {
		if fixture.Target.Name == "docker" {
			fixture.Set("docker_image", testbed.BuildImage(t, "FROM "+testbed.Debian, "RUN useradd -m -u 1234 dev", "USER dev", "WORKDIR /srv"))
		}
		project := newProjectFixture(t, fixture, `git config --global core.excludesFile "$PWD/../ignore"; echo .env.local > ../ignore
			git config --global commit.gpgSign true; git config core.hooksPath .hooks; echo .hooks >> .git/info/exclude
			mkdir -p .venv/bin .claude; ln -s /bin/sh .venv/bin/python; echo '*' > .venv/.gitignore
			printf '#!%s/.venv/bin/python\necho venv\n' "$PWD" > .venv/bin/tool; chmod +x .venv/bin/tool
			echo berth > .mcp.json; echo main > .claude/settings.json; git add .; git commit --no-gpg-sign -qm settings
			git switch -qc topic; echo topic > .claude/settings.json; git commit --no-gpg-sign -qam topic; git switch -q main`)
		created := project.Berth("create", "--copy-cwd", "--include", ".venv")
		testbed.Contains(t, created.Stderr, "not signed")
		hostState := project.runOnHost("cat .git/config; ls .git/hooks")

		testbed.Equal(t, project.runInCopy(`.venv/bin/tool; git init -q --bare /tmp/remote; git remote add up /tmp/remote
			git push -qu up main topic:feature; git switch -q --track up/feature; git config core.abbrev 9
			echo secret > .env.local; echo more >> a; git add -A; git commit -qm work; git show --format=%an --name-only HEAD
			cat .claude/settings.json; git worktree add -q /tmp/tree main; git -C /tmp/tree log -1 --format=%s
			mkdir .hooks; echo evil > .hooks/pre-commit; : > .git/info/exclude; git config core.hooksPath .husky
			sleep 600 >/dev/null 2>&1 &`), "venv\nA Name\n\na\ntopic\nsettings\n")
		testbed.Equal(t, project.runOnHost("cat .git/config; ls .git/hooks"), hostState)
		project.runOnHost("git config user.name Other")

		applied := project.Berth("apply")
		testbed.Equal(t, applied.Code, 0)
		testbed.Contains(t, applied.Stderr, "review .claude/settings.json", ".env.local, .hooks/pre-commit")
		project.runOnHost("test ! -e .hooks; test ! -e .env.local")
		project.OK("apply", "--branch", "work")
		testbed.Equal(t, project.runOnHost("git log --format=%s work"), "work\ntopic\nsettings\none\n")

		const commitInSecondRepository = "git init -q /tmp/second; cd /tmp/second; git commit -q --allow-empty -m one; git log -1 --format=%an"
		testbed.Equal(t, project.runInCopy(commitInSecondRepository), "A Name\n")
		project.OK("sync")
		testbed.Equal(t, project.runInCopy(commitInSecondRepository), "Other\n")
		testbed.Equal(t, project.runInCopy("git config --global user.name Agent; "+commitInSecondRepository), "Agent\n")
	})
}

func TestCopiedProjectIsFoundFromItsDirectory(t *testing.T) {
	t.Parallel()
	project := newProjectFixture(t, testbed.On(t, "native"), "")
	testbed.Equal(t, project.runOnHost(`cd sub; $BERTH exec --copy-cwd --task a 'pwd; git log --format=%s; echo 1 >> b; echo 1 >> ../a'
		$BERTH diff --stat b`), "/workspace/sub\none\nmodified  sub/b  +1 -0\n1 file changed, +1 -0\n")
	project.OK("exec", "--copy-cwd", "--task", "b", "echo 2 >> a")
	project.OK("create", "--task", "plain")
	for _, test := range [][2]string{
		{"diff", "choose one with --task: a, b"},
		{"diff --task plain", "has no copy"},
		{"create --task plain --copy-cwd", "already has a sandbox"},
		{"fork --task a plain", "already has a sandbox"},
		{"create --task a --mount-cwd", "and not a mount"},
		{"create --task a --include *.log", "berth sync --include"},
		{"create --task c --include *.log", "needs --copy-cwd"},
		{"recreate --task a --include *.log", "berth sync --include"},
		{"reset --task a --yes --include *.log", "berth sync --include"},
		{"reset --task plain --yes --purge --include *.log", "needs --copy-cwd"},
	} {
		testbed.Contains(t, project.Berth(strings.Fields(test[0])...).Stderr, test[1])
	}
	project.OK("apply", "--task", "a")
	conflict := project.Berth("apply", "--task", "b")
	testbed.Equal(t, conflict.Code, 1)
	testbed.Contains(t, conflict.Stderr, "conflict: a: both sides changed the same lines")

	project.OK("stop", "--task", "a")
	project.OK("stop", "--task", "b")
	pruned := project.Berth("prune", "--older-than", "0s", "--yes")
	testbed.Contains(t, pruned.Stdout+pruned.Stderr, `kept "b" in `+project.Dir, "has not brought to the host: a")
	testbed.Equal(t, strings.Count(project.OK("ls"), "\n"), 2)
	testbed.Contains(t, project.OK("ls"), "stopped", project.Dir+" (copy)")
	testbed.Contains(t, project.Berth("rm", "--task", "b", "--purge", "--yes").Stderr, "has not brought to the host: a")
}

func TestForkOfAMountedProjectKeepsItsName(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.OK("create", "--mount-cwd")
	testbed.Contains(t, fixture.Berth("mcp", "install", "claude", "--copy-cwd").Stderr, "mounted, and not a copy")
	testbed.Contains(t, fixture.OK("mcp", "install", "claude"), "--mount-cwd")
	fixture.OK("fork", "k2")
	testbed.Contains(t, fixture.Berth("exec", "--task", "k2", "--mount-cwd", "true").Stderr, "already has a sandbox")
}

func TestIncompleteOrLostCopyIsMadeAgain(t *testing.T) {
	t.Parallel()
	project := newProjectFixture(t, testbed.On(t, "native"), "")
	options := project.Options()
	options.CopyDir = true
	sandbox, err := berth.Open(t.Context(), options)
	testbed.Must(t, err)
	info, err := sandbox.Inspect(t.Context())
	testbed.Must(t, errors.Join(err, sandbox.Close()))

	// This is what a client leaves that is killed during the copy: a running guest, some files and no baseline.
	project.runInCopy("rm -r sub; echo half > a")
	testbed.Must(t, os.Remove(filepath.Join(info.Dir, "project", "baseline")))
	testbed.Equal(t, project.OK("exec", "tail -qn 1 a sub/b"), "20\nb\n")

	project.runInCopy("find . -mindepth 1 -delete")
	project.OK("stop")
	testbed.Equal(t, project.OK("diff"), "")

	project.runInCopy("echo x > a")
	project.OK("reset", "--purge", "--yes")
	testbed.Equal(t, project.OK("exec", "tail -n 1 a"), "20\n")
}

func TestPurgingResetCopiesIncludedFiles(t *testing.T) {
	t.Parallel()
	project := newProjectFixture(t, testbed.On(t, "native"), "echo included > a.log")
	project.runInCopy("test ! -e a.log")
	project.OK("reset", "--purge", "--yes", "--include", "*.log")
	testbed.Equal(t, project.runInCopy("cat a.log"), "included\n")
}
