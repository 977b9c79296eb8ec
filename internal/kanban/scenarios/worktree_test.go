package scenarios

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

const gitConfig = "[user]\nname = A Name\nemail = a@example.com\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n"

// initRepository makes a repository whose one commit has the file a.
const initRepository = "git init -q; seq 20 >a; git add .; git commit -qm one\n"

// setUpRepository gives the fixture's user a git configuration, and runs script in its directory.
func (o *boardFixture) setUpRepository(script string) {
	o.t.Helper()
	testbed.NeedPrograms(o.t, "git")
	o.Env = append(o.Env, "GIT_CONFIG_GLOBAL="+o.Write("../gitconfig", gitConfig))
	o.runOnHost(script)
}

// runOnHost runs script as the fixture's user, and returns its stdout without the final newline.
func (o *boardFixture) runOnHost(script string) string {
	o.t.Helper()
	cmd := o.Command()
	cmd.Path = "/bin/sh"
	cmd.Args = []string{"sh", "-ec", script}
	outcome := testbed.Run(o.t, cmd)
	if outcome.Code != 0 {
		o.t.Fatalf("%s: %+v", script, outcome)
	}
	return strings.TrimSuffix(outcome.Stdout, "\n")
}

// addWorktreeTask adds a task that fails with the first failure of script.
func (o *boardFixture) addWorktreeTask(script string, flags ...string) string {
	o.t.Helper()
	return o.addTask(append(flags, "--workspace=worktree", "--max-retries=1", "--command=(set -e; "+script+"\n)")...)
}

func selectTargets(names ...string) func(testbed.Target) bool {
	return func(target testbed.Target) bool { return slices.Contains(names, target.Name) }
}

func TestWorktreeRunsWithoutAMount(t *testing.T) {
	testbed.EachIf(t, selectTargets("local", "ssh"), func(t *testing.T, fixture *testbed.Fixture) {
		o := newBoardFixture(t, fixture)
		o.setUpRepository(initRepository + "echo dirty >a")
		o.createProfile("critic")
		id := o.addWorktreeTask(`if test $BERTH_KANBAN_RUN_ID = 1; then echo last >>a; git commit -qam first; echo draft >b; exit 1; fi
git add b; git commit -qm second; echo $(git log --format=%s) $(head -n1 a)`)
		o.handOver(id, "critic")
		unsaved := o.addWorktreeTask("echo draft >notes", "--parent", id)
		o.dispatchUntilDone()
		testbed.Equal(t, o.showTask(id).Task.Result, "second first one 1")
		testbed.Equal(t, o.git("show", "wt/"+id+":b"), "draft")
		// The first profile's copy still has b as an untracked file.
		testbed.Contains(t, o.Berth("kanban", "gc", "--dry-run").Stderr, unsaved, `untracked files: "notes"`)
	})
}

func TestGCDeletesARemoteCopyWithNoUnsavedWork(t *testing.T) {
	testbed.EachIf(t, selectTargets("ssh", "kubernetes"), func(t *testing.T, fixture *testbed.Fixture) {
		o := newBoardFixture(t, fixture)
		o.setUpRepository(initRepository)
		id := o.addWorktreeTask("echo last >>a; git commit -qam work")
		o.dispatchUntilDone()
		outcome := o.Berth("kanban", "gc", "--yes")
		testbed.Contains(t, outcome.Stdout+outcome.Stderr, "deleted 1 workspaces")
		testbed.Equal(t, o.git("log", "--format=%s", "wt/"+id), "work\none")
	})
}

func TestWorktreeHasOrdinaryGit(t *testing.T) {
	testbed.EachIf(t, selectTargets("native", "docker"), func(t *testing.T, fixture *testbed.Fixture) {
		testbed.NeedPrograms(t, "git-lfs")
		fixture.Set("home_mode", "profile")
		if fixture.Target.InContainer() {
			program, _ := exec.LookPath("git-lfs")
			fixture.Set("docker_volumes", `["`+program+`:/usr/local/bin/git-lfs:ro"]`)
		}
		o := &boardFixture{Fixture: fixture, t: t}
		o.AsUser()
		o.setUpRepository("mkdir ../lib; cd ../lib; " + initRepository + "cd -; git lfs install --skip-repo; " + initRepository + `
git submodule -q add ../lib lib; git lfs track '*.bin'; echo old >old.bin; git add .; git commit -qm two; echo dirty >lib/a
echo .env.local >../ignore; git config --global core.excludesFile "$PWD/../ignore"; git config commit.gpgsign true
echo stashed >a; git -c commit.gpgsign=false stash -q; cp .git/config ../config`)
		id := o.addWorktreeTask(`test -z "$(git status --porcelain; git stash list)"; echo $(head -qn1 lib/a old.bin)
git init -q --bare ~/.remote; git remote add other ~/.remote; git config a.b c; git push -qu other HEAD &>/dev/null
echo new >new.bin; touch .env.local; cd lib; echo more >>a; git commit -qam inner; cd ..; git add -A; git commit -qm work
rm -r ~/.remote .env.local`)
		outcome := o.Berth("kanban", "wait", "--dispatch")
		testbed.Equal(t, o.kanban("log", id), "1 old")
		testbed.Contains(t, outcome.Stderr, "are not signed")
		testbed.Contains(t, o.kanban("show", id), "are not signed")
		testbed.Equal(t, o.runOnHost("cmp .git/config ../config; git diff --name-only main wt/"+id), "lib\nnew.bin")
		testbed.Contains(t, o.runOnHost("git show wt/"+id+":new.bin"), "oid sha256:")
		collected := o.Berth("kanban", "gc", "--yes")
		testbed.Contains(t, collected.Stdout+collected.Stderr, "deleted 1 workspaces")
		o.kanban("merge", id)
		testbed.Equal(t, o.runOnHost("cat new.bin lib/a; git -C lib log -1 --format=%s $(git rev-parse HEAD:lib)"), "new\ndirty\ninner")
	})
}

func TestWorktreeFollowsTheRepository(t *testing.T) {
	testbed.EachIf(t, selectTargets("native", "docker"), func(t *testing.T, fixture *testbed.Fixture) {
		o := &boardFixture{Fixture: fixture, t: t}
		o.AsUser()
		o.setUpRepository("git init -q")
		first := o.addWorktreeTask(`test -e first || { touch first; git add .; git commit -qm first; exit; }
echo $(git log -1 --format=%s main) $(ls)`)
		o.dispatchUntilDone()
		o.kanban("merge", first)
		o.runOnHost("touch host; git add .; git commit -qm host")
		o.kanban("reopen", first)
		left := o.addWorktreeTask("touch left; git add .; git commit -qm left --allow-empty; echo $(git log -1 --format=%s main)")
		right := o.addWorktreeTask("touch right; git add .; git commit -qm right")
		o.dispatchUntilDone()
		testbed.Equal(t, o.kanban("log", first), "host first host")

		o.runOnHost("touch later; git add .; git commit -qm later")
		o.kanban("reopen", left)
		child := o.addWorktreeTask("echo $(ls)", "--parent", left, "--parent", right)
		o.dispatchUntilDone()
		testbed.Equal(t, o.kanban("log", left), "host\nlater")
		testbed.Equal(t, o.kanban("log", child), "first host later left right")
	})
}

func TestWorktreeOfABareRepository(t *testing.T) {
	o := newTargetFixture(t, "native")
	o.setUpRepository(initRepository + "git clone -q --bare . ../bare.git")
	id := o.addTask("--workspace=worktree:../bare.git", "--command=git diff-index --quiet HEAD || exit; echo last >>a; git commit -qam work")
	o.dispatchUntilDone()
	o.kanban("merge", id)
	testbed.Equal(t, o.runOnHost("git -C ../bare.git log --format=%s main"), "work\none")
}

func TestWorktreeHasNoOutputOfOtherFilters(t *testing.T) {
	o := newTargetFixture(t, "native")
	o.setUpRepository(`git init -q; git config filter.crypt.clean 'tr a-z A-Z'; git config filter.crypt.smudge 'tr A-Z a-z'
git config filter.crypt.required true; echo 'key filter=crypt' >.gitattributes; echo secret >key; git add .; git commit -qm one`)
	id := o.addWorktreeTask("cat key; git status --porcelain")
	o.dispatchUntilDone()
	testbed.Equal(t, o.kanban("log", id), "SECRET")
}

func TestReopenedTaskHasItsReviewersWork(t *testing.T) {
	o := newTargetFixture(t, "native")
	o.setUpRepository(initRepository)
	o.Set("worker.command", `berth exec 'echo $(ls); touch first; git add first; git commit -qm first'
berth kanban request-review "$BERTH_KANBAN_TASK" --reviewer critic`)
	o.createProfile("critic", "worker.command", `berth exec 'touch notes'; berth kanban complete "$BERTH_KANBAN_TASK"`)
	id := o.addTask("--workspace=worktree")
	o.dispatchUntilDone()
	o.kanban("reopen", id)
	o.dispatchUntilDone()
	testbed.Contains(t, o.kanban("log", id), "a first notes\n")
}

func TestCloneOfBerth1KeepsItsWork(t *testing.T) {
	o := newTargetFixture(t, "native")
	o.setUpRepository(initRepository)
	id := o.addWorktreeTask("git commit -qam second; echo $(git log --format=%s) / $(git log --format=%s origin/main)")
	clone := o.board.OwnPath(id)
	o.runOnHost("git branch wt/" + id + "; git clone -q --no-local -c user.name=A -c user.email=a@example.com -b wt/" + id + " . " + clone +
		"; git commit -qm later --allow-empty; cd " + clone + "; git commit -qm first --allow-empty; echo draft >a; touch notes")
	o.dispatchUntilDone()
	testbed.Equal(t, o.kanban("log", id), "second first one / later one")
	testbed.Equal(t, o.git("show", "wt/"+id+":a"), "draft")
	testbed.Contains(t, o.Berth("kanban", "gc", "--yes").Stderr, `untracked files: "notes"`)
	o.kanban("gc", "--yes", "--discard-unsaved")
	testbed.Equal(t, o.runOnHost("ls "+clone+"* 2>/dev/null || true")+strings.TrimSpace(o.OK("ls", "--json")), "[]")
}

func TestWorktreeReplacesTheWorkspaceOfASnapshot(t *testing.T) {
	o := newTargetFixture(t, "native")
	o.setUpRepository(initRepository)
	o.OK("exec", "--task=base", "touch /workspace/old ~/tool")
	o.OK("snapshot", "save", "--task=base", "ready")
	id := o.addTask("--workspace=worktree", "--snapshot=base:ready", "--command=test -e draft || { touch draft; exit 1; }; echo $(ls) $(ls ~)")
	o.dispatchUntilDone()
	testbed.Equal(t, o.kanban("log", id), "a draft tool")
}

func TestWorktreeNeedsNoGitInTheImage(t *testing.T) {
	o := newTargetFixture(t, "docker-busybox")
	o.setUpRepository(initRepository)
	id := o.addWorktreeTask("head -n1 a; command -v git || true")
	o.dispatchUntilDone()
	testbed.Equal(t, o.kanban("log", id), "1")
	testbed.Equal(t, len(o.listEvents(id, "branch_not_fetched")), 0)
}
