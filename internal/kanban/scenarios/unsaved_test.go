package scenarios

import (
	"os"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestPruneKeepsTheSandboxesOfUnfinishedTasks(t *testing.T) {
	o := newTargetFixture(t, "native")
	o.kanban("boards", "create", "side")
	const block = "--command=echo draft >notes; exit 78"
	blocked := o.addTask(block)
	onSide := o.addTask("--board=side", block)
	parent := o.addTask("--command=echo draft >notes")
	child := o.kanban("create", "unassigned", "--parent", parent, "--initial-status=blocked")
	done := o.addTask("--command=true")
	o.dispatchUntilQuiescent(blocked, parent, done)
	o.dispatchUntilQuiescent("--board=side", onSide)

	out := o.Berth("prune", "--older-than=0", "--yes")
	testbed.Contains(t, out.Stderr, blocked+" on board default is blocked", onSide+" on board side is blocked", child, "deleted 1 sandbox")
	o.OK("prune", "--older-than=0", "--yes", "--discard-unsaved")
	testbed.Equal(t, readFile(t, o.showTask(blocked).Task.WorkspacePath, "notes"), "draft\n")
	testbed.Equal(t, readFile(t, o.showTask(parent).Task.WorkspacePath, "notes"), "draft\n")
	testbed.Equal(t, o.OK("exec", "--task", onSide+"@side", "cat notes"), "draft\n")
}

func TestGCKeepsUnsavedWork(t *testing.T) {
	o := newTargetFixture(t, "native")
	testbed.NeedPrograms(t, "git", "git-lfs")
	o.git("init", "--initial-branch=main")
	o.git("config", "user.name", "Tester")
	o.git("config", "user.email", "tester@example.com")
	o.Write("tracked", "base\n")
	o.git("add", "tracked")
	o.git("commit", "--message=base")
	o.kanban("boards", "create", "side", "--switch")

	const commitLFS = "git lfs install --skip-repo; git lfs track '*.bin'; echo data >a.bin; git add .; git commit -qm lfs"
	edited := o.addTask("--workspace=worktree", "--command=echo edit >tracked")
	lfs := o.addTask("--workspace=worktree", "--command="+commitLFS)
	archived := o.addTask("--workspace=worktree", "--command=git checkout -qb aside; git commit -qm aside --allow-empty")
	scratch := o.addTask("--command=git init -q app; echo draft >app/notes")
	o.addTask("--workspace=worktree", "--command=echo edit >tracked; git commit -qam fetched")
	o.dispatchUntilDone()
	o.kanban("archive", archived)
	testbed.Must(t, os.Rename(o.Dir+"/.git/lfs", o.Dir+"/../lfs")) // the fetched content

	reasons := []string{
		edited + `: /workspace: uncommitted changes: "tracked"`, lfs + ": /workspace: LFS objects",
		archived + ": /workspace: unsaved commits", scratch + ": /workspace/app: untracked files",
	}
	for _, args := range [][]string{{"gc", "--dry-run"}, {"gc"}, {"boards", "rm", "side"}, {"gc", "--yes"}} {
		testbed.Contains(t, o.Berth(append([]string{"kanban"}, args...)...).Stderr, reasons...)
	}
	testbed.Contains(t, o.Berth("kanban", "archive", "--rm", edited).Stderr, reasons[0], "pass --yes")

	clone := o.Home + "/kanban/boards/side/workspaces/" + edited
	testbed.Equal(t, readFile(t, clone, "tracked"), "edit\n")
	testbed.Must(t, os.WriteFile(clone+"/tracked", []byte("base\n"), 0o600))
	testbed.Equal(t, strings.HasPrefix(o.kanban("gc", "--yes"), "deleted 1 workspaces"), true)
	testbed.Contains(t, o.kanban("gc", "--yes", "--discard-unsaved"), "deleted 3 workspaces")
}
