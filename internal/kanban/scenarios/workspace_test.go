package scenarios

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/testbed"
)

func TestACommandOnEveryBackend(t *testing.T) {
	testbed.Each(t, func(t *testing.T, s *testbed.Fixture) {
		o := newBoardFixture(t, s)
		id := o.addTask("--command", `test -e first || { echo kept >first; echo once; exit 1; }; cat first`)
		o.dispatchUntilDone(id)
		testbed.Equal(t, o.kanban("log", id), "once\nkept")
		testbed.Equal(t, strings.TrimSpace(o.OK("ls", "--json")), "[]")
		path := o.showTask(id).Task.WorkspacePath
		if path != "" { // it is on this machine
			testbed.Equal(t, readFile(t, path, "first"), "kept\n")
			path, _ = filepath.EvalSymlinks(path)
		}
		gcArgs := []string{"gc", "--yes"}
		if path == "" {
			testbed.Contains(t, o.Berth("kanban", "gc", "--yes").Stderr, "cannot be checked")
			gcArgs = append(gcArgs, "--discard-unsaved")
		}
		testbed.Contains(t, o.kanban(gcArgs...), "deleted 1 workspaces")
		if _, err := os.Stat(path); err == nil {
			t.Errorf("gc left %s", path)
		}
	})
}

func TestCleanupPreservesUserFiles(t *testing.T) {
	for _, target := range []string{"local", "native"} {
		t.Run(target, func(t *testing.T) {
			o := newTargetFixture(t, target)
			userFile := filepath.Dir(o.Write("project/precious", "mine\n"))
			o.addTask("--workspace=dir:project", "--command=echo made >made")
			o.addTask("--workspace=dir:vanishing", "--command=true")
			o.addTask("--command", "mkdir locked; ln -s "+userFile+" locked/link; chmod 0 locked")
			swapped := o.addTask("--command=true")
			o.dispatchUntilDone()
			testbed.Must(t, os.Remove(filepath.Join(o.Dir, "vanishing")))
			testbed.Must(t, os.Remove(o.board.OwnPath(swapped)))
			testbed.Must(t, os.Symlink(userFile, o.board.OwnPath(swapped)))

			testbed.Contains(t, o.Berth("kanban", "gc").Stderr, "pass --yes")
			testbed.Contains(t, o.kanban("gc", "--yes", "--older-than=1d"), "deleted 0 workspaces")
			testbed.Contains(t, o.kanban("gc", "--yes", "--discard-unsaved"), "deleted 4 workspaces")
			testbed.Equal(t, readFile(t, userFile, "precious")+readFile(t, userFile, "made"), "mine\nmade\n")
			left, _ := filepath.Glob(filepath.Join(o.board.Dir(), "work*", "*"))
			testbed.Equal(t, strings.Join(left, " "), "")
		})
	}
}

func (o *boardFixture) git(args ...string) string {
	o.t.Helper()
	cmd := exec.Command("git", append([]string{"-C", o.Dir}, args...)...)
	out := testbed.Run(o.t, cmd)
	if out.Code != 0 {
		o.t.Fatalf("git %q: %+v", args, out)
	}
	return strings.TrimSpace(out.Stdout)
}

func TestWorktrees(t *testing.T) {
	for _, target := range []string{"native", "docker"} {
		t.Run(target, func(t *testing.T) {
			o := newTargetFixture(t, target)
			testbed.NeedPrograms(t, "git")
			o.git("init", "--initial-branch=main")
			o.git("config", "user.name", "Tester")
			o.git("config", "user.email", "tester@example.com")
			o.git("commit", "--allow-empty", "--message=base")
			// Every git that the host runs is noted.
			real, _ := exec.LookPath("git")
			script := o.Write("../spy/git.sh", "#!/bin/sh\necho \"$PWD $*\" >>\"$0.calls\"\nexec "+real+" \"$@\"\n")
			spy := strings.TrimSuffix(script, ".sh")
			testbed.Must(t, exec.Command("install", "-m", "755", script, spy).Run()) // a file written here may be busy in a child that is being forked
			o.Env = append(o.Env, "PATH="+filepath.Dir(spy)+":"+os.Getenv("PATH"))

			commit := func(name string) string {
				return "echo " + name + " >" + name + " && git add . && git commit -qm " + name
			}
			first := o.addTask("--workspace=worktree", "--command", commit("one")+"; echo draft >uncommitted")
			second := o.addTask("--workspace=worktree", "--parent", first, "--branch=feature/two", "--command",
				"git merge -q origin/wt/"+first+" && "+commit("two"))
			checkedOut := o.addTask("--workspace=worktree", "--branch=main", "--command", commit("three"))
			broken := o.addTask("--workspace=worktree", "--command", commit("four")+"; rm -f .git/HEAD")
			otherBranchTask := o.addTask("--workspace=worktree", "--command", commit("five")+"; git checkout -qb aside; "+commit("six"))
			detached := o.addTask("--workspace=worktree", "--command", "git checkout -q --detach; "+commit("seven"))
			o.dispatchUntilDone()

			testbed.Equal(t, o.git("log", "-1", "--format=%s", "wt/"+otherBranchTask), "five")
			testbed.Equal(t, o.git("log", "--format=%s by %an", "feature/two"), "two by Tester\none by Tester\nbase by Tester")
			testbed.Equal(t, o.git("log", "--format=%s", "main")+o.git("status", "--short"), "base")
			testbed.Equal(t, o.git("for-each-ref", "--format=%(subject)", "refs/heads/main-"+checkedOut+"-*"), "three")
			testbed.Equal(t, readFile(t, o.showTask(first).Task.WorkspacePath, "uncommitted"), "draft\n")
			copyDir, err := filepath.EvalSymlinks(o.board.OwnPath(second))
			testbed.Must(t, err)
			for call := range strings.Lines(readFile(t, spy+".calls")) {
				if strings.Contains(call, copyDir) || strings.Contains(call, o.board.OwnPath(second)) && !strings.Contains(call, ".temp/") {
					t.Errorf("the host ran git in the copy: %s", call)
				}
			}

			o.Write(o.board.OwnPath(first)+".new-1/half", "")
			o.Write(o.board.OwnPath(first)+".bundle", "")
			testbed.Must(t, os.Remove(filepath.Join(o.board.OwnPath(first), "uncommitted")))
			out := o.Berth("kanban", "gc", "--yes")
			left, _ := filepath.Glob(o.board.OwnPath(first) + "*")
			testbed.Equal(t, strings.Join(left, " "), "")
			testbed.Contains(t, out.Stdout+out.Stderr, "deleted 3 workspaces", "kept the workspace of "+broken,
				"kept the workspace of "+otherBranchTask, "kept the workspace of "+detached)
			testbed.Equal(t, o.git("show", "wt/"+first+":one"), "one")
		})
	}
}

func TestVirtualenvOfATaskDirectoryRunsOnBothSides(t *testing.T) {
	testbed.NeedPrograms(t, "/usr/bin/python3")
	o := newTargetFixture(t, "native")
	const installTool = `; printf '#!%s/.venv/bin/python\nprint("ran")\n' "$(pwd -P)" >.venv/bin/$name; chmod +x .venv/bin/$name`
	projectDir := filepath.Dir(o.Write("project/README", ""))
	runOnHost := func(script string) string {
		cmd := o.Command()
		cmd.Path = "/bin/sh"
		cmd.Args = []string{"sh", "-ec", script}
		cmd.Dir = projectDir
		return testbed.Run(t, cmd).Stdout
	}
	runOnHost("/usr/bin/python3 -m venv --without-pip .venv; name=from-host" + installTool)
	id := o.addTask("--workspace=dir:project", "--command=.venv/bin/from-host; name=from-task"+installTool)
	o.dispatchUntilDone(id)
	testbed.Equal(t, o.showTask(id).Task.Result, "ran")
	testbed.Equal(t, runOnHost(".venv/bin/from-task"), "ran\n")
}

func TestDirectoriesThatCannotBeMounted(t *testing.T) {
	o := newTargetFixture(t, "local")
	file := o.Write("file", "mine\n")
	for dir, reason := range map[string]string{file: "not a directory", file + "/below": "not a directory", o.Home: "holds BERTH_HOME"} {
		testbed.Contains(t, o.Berth("kanban", "create", "x", "--workspace=dir:"+dir).Stderr, reason)
		// One that is on the board all the same fails, and can be deleted.
		task, err := o.board.Create(t.Context(), kanban.Draft{Title: "x", Assignee: "default", Command: "true", Workspace: "dir:" + dir})
		testbed.Must(t, err)
		o.dispatchUntilQuiescent(task.ID)
		testbed.Contains(t, o.showTask(task.ID).Task.BlockReason, reason)
		testbed.Equal(t, len(o.listEvents(task.ID, "cleanup_failed")), 0)
		o.kanban("archive", "--rm", "--yes", task.ID)
	}
	testbed.Equal(t, readFile(t, file)+o.kanban("list", "--archived", "--json"), "mine\n[]")
}

func TestALinkCannotMoveATasksDirectory(t *testing.T) {
	o := newTargetFixture(t, "local")
	first, second := filepath.Dir(o.Write("first/name", "first")), filepath.Dir(o.Write("second/name", "second"))
	link, later := filepath.Join(o.Dir, "link"), filepath.Join(o.Dir, "later")
	testbed.Must(t, os.Symlink(first, link))
	pinned, replaced := o.addTask("--workspace=dir:link", "--command=cat name"), o.addTask("--workspace=dir:later", "--command=cat name")
	testbed.Must(t, os.Remove(link))
	testbed.Must(t, os.Symlink(second, link))
	testbed.Must(t, os.Symlink(second, later))
	o.dispatchUntilQuiescent()
	testbed.Equal(t, o.showTask(pinned).Task.Result, "first")
	testbed.Contains(t, o.showTask(replaced).Task.BlockReason, "has become a link")
}

func TestDeletionsAreHandedOverToo(t *testing.T) {
	o := newTargetFixture(t, "native")
	o.createProfile("critic")
	id := o.addTask("--max-retries=1", "--command", `case $BERTH_KANBAN_RUN_ID in
1) mkdir old; touch kept .old old/file; chmod 500 old; false;;
2) chmod 700 old; rm -r old .old; false;;
3) ls -A;;
esac`)
	for _, profile := range []string{"critic", "default"} {
		o.dispatchUntilQuiescent(id)
		o.kanban("assign", id, profile)
		o.kanban("unblock", id)
	}
	o.dispatchUntilDone(id)
	testbed.Equal(t, o.showTask(id).Task.Result, "kept")
}
