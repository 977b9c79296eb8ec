package conformance

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// mountedRepository is a repository with a submodule and a linked worktree, in which the CLI runs.
type mountedRepository struct {
	t       *testing.T
	fixture *testbed.Fixture
	// initialFiles lists what its git directory held before Berth ran.
	initialFiles string
}

func newMountedRepository(t *testing.T, fixture *testbed.Fixture) *mountedRepository {
	t.Helper()
	testbed.NeedPrograms(t, "git")
	if exec.Command("/usr/bin/python3", "-c", "import pygit2").Run() != nil {
		testbed.Skip(t, "python3-pygit2 is not installed")
	}
	const gitConfig = "[user]\nname = Test\nemail = test@example.com\n[protocol]\nallow = always\n"
	fixture.Env = append(fixture.Env, "GIT_CONFIG_GLOBAL="+fixture.Write("gitconfig", gitConfig))
	r := &mountedRepository{t: t, fixture: fixture}
	fixture.Write("repo/file", "")
	r.runOnHost(`for r in ../lib .; do git init -q --template= $r; git -C $r commit -q --allow-empty -m first; done
		git submodule -q add ../lib; git commit -qm second; git worktree add -q ../other`)
	r.initialFiles = r.listGitFiles()
	return r
}

func (r *mountedRepository) run(cmd *exec.Cmd) string {
	r.t.Helper()
	cmd.Dir = filepath.Join(r.fixture.Dir, "repo")
	out := testbed.Run(r.t, cmd)
	if out.Code != 0 {
		r.t.Fatalf("%q: %+v", cmd.Args, out)
	}
	return out.Stdout
}

func (r *mountedRepository) runBerth(args ...string) string {
	r.t.Helper()
	return r.run(r.fixture.Command(args...))
}

func (r *mountedRepository) runOnHost(script string) string {
	r.t.Helper()
	cmd := r.fixture.Command()
	cmd.Path = "/bin/sh"
	cmd.Args = []string{"sh", "-ec", script}
	return r.run(cmd)
}

func (r *mountedRepository) listGitFiles() string { return r.runOnHost("find .git | sort") }

func (r *mountedRepository) assertLibgit2Opens() {
	r.t.Helper()
	const script = `/usr/bin/python3 -c 'import pygit2
for path in ".", "lib", "../other":
    repository = pygit2.Repository(path)
    print(repository[repository.head.target].message, end="")'`
	testbed.Equal(r.t, r.runOnHost(script), "second\nfirst\nsecond\n")
}

// writeVersion1Files writes, in place, what Berth 1.0 put in a repository.
func (r *mountedRepository) writeVersion1Files() {
	r.runOnHost(`for dir in .git .git/modules/lib; do echo . >$dir/commondir; : >$dir/config.worktree; done`)
}

func forEachMountingTarget(t *testing.T, test func(*testing.T, *mountedRepository)) {
	mounts := func(target testbed.Target) bool { return target.Name == "native" || target.Name == "docker" }
	testbed.EachIf(t, mounts, func(t *testing.T, fixture *testbed.Fixture) { test(t, newMountedRepository(t, fixture)) })
}

func TestLibgit2OpensAMountedRepository(t *testing.T) {
	t.Parallel()
	forEachMountingTarget(t, func(t *testing.T, r *mountedRepository) {
		const tamper = `(echo x >.git/commondir) 2>/dev/null || echo guarded; `
		r.runBerth("exec", "--mount-cwd", "--task", "a", "true")
		r.assertLibgit2Opens()

		// A sandbox that 1.0 started keeps its processes and its guards through the repair.
		r.runBerth("exec", "--mount-cwd", "--task", "b", "sleep 600 & echo $! >/tmp/pid")
		r.writeVersion1Files()
		testbed.Equal(t, r.runBerth("exec", "--mount-cwd", "--task", "b", tamper+buildCountAliveScript("/tmp/pid")), "guarded\n1\n")
		r.assertLibgit2Opens()

		r.writeVersion1Files()
		r.runBerth("rm", "--mount-cwd", "--task", "a", "--purge", "--yes")
		r.assertLibgit2Opens()
		testbed.Equal(t, r.runBerth("exec", "--mount-cwd", "--task", "b", tamper+buildCountAliveScript("/tmp/pid")), "guarded\n1\n")

		r.runBerth("rm", "--mount-cwd", "--task", "b", "--yes")
		testbed.Equal(t, r.listGitFiles(), r.initialFiles)
		r.assertLibgit2Opens()
	})
}

func TestRemovalKeepsTheGitGuardsOfAnotherStateRoot(t *testing.T) {
	t.Parallel()
	forEachMountingTarget(t, func(t *testing.T, r *mountedRepository) {
		other := testbed.On(t, r.fixture.Target.Name)
		r.runBerth("exec", "--mount-cwd", "true")
		r.run(other.Command("exec", "--mount-cwd", "true"))
		guardedFiles := r.listGitFiles()

		r.runBerth("rm", "--mount-cwd", "--purge", "--yes")
		testbed.Equal(t, r.listGitFiles(), guardedFiles)
		r.run(other.Command("rm", "--mount-cwd", "--purge", "--yes"))
		testbed.Equal(t, r.listGitFiles(), r.initialFiles)
	})
}

func TestDoctorRepairsARepositoryWithNoSandbox(t *testing.T) {
	t.Parallel()
	r := newMountedRepository(t, testbed.On(t, "native"))
	r.writeVersion1Files()
	cmd := r.fixture.Command("doctor")
	cmd.Dir = filepath.Dir(r.fixture.Write("repo/subdirectory/file", ""))
	testbed.Contains(t, testbed.Run(t, cmd).Stdout, "repaired")
	r.assertLibgit2Opens()
	testbed.Equal(t, r.listGitFiles(), r.initialFiles)
}
