package scenarios

import (
	"encoding/json"
	"testing"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/testbed"
)

// describeRepository prints all that a refused merge must leave as it is.
const describeRepository = `git for-each-ref; git status --porcelain --ignored; git diff; git diff --cached
cat *.log; ls .git/MERGE* || true`

func TestMergeKeepsUncommittedChanges(t *testing.T) {
	o := newTargetFixture(t, "native")
	o.setUpRepository("echo '*.log' >.gitignore; echo b >b; echo c >c; " + initRepository + "git branch release")
	id := o.addWorktreeTask("echo last >>a; echo task >new.log; ln -s /etc link; git add -f .; git commit -qm 'the work'")
	empty := o.addWorktreeTask("touch uncommitted")
	scratch := o.addTask("--command=true")
	testbed.Contains(t, o.Berth("kanban", "diff", id).Stderr, "has no branch")
	o.dispatchUntilDone()
	testbed.Contains(t, o.Berth("kanban", "diff", empty).Stderr, "which a merge omits: uncommitted\n")
	testbed.Equal(t, len(o.listEvents(id, kanban.UncommittedChanges)), 0)
	testbed.Contains(t, o.Berth("kanban", "merge", empty).Stderr, "no commit to merge")
	testbed.Contains(t, o.Berth("kanban", "merge", scratch).Stderr, "only a worktree")
	testbed.Contains(t, o.Berth("kanban", "merge", id, "--into=--all").Stderr, "has no branch")

	o.runOnHost("sed -i 1s/1/host/ a; git commit -qam host; echo staged >b; git add b; echo unstaged >c")
	testbed.Contains(t, o.kanban("show", id), "not merged into main", "the work", "3 files changed, +3 -0")
	diff := o.Berth("kanban", "diff", id)
	testbed.Contains(t, diff.Stdout, "+last\n")
	testbed.Contains(t, diff.Stderr, "link out of the project")

	blockingFiles := map[string]string{"git checkout -q a; echo mine >new.log": "new.log", "echo mine >other.log; echo mine >>a": " a "}
	for script, path := range blockingFiles {
		o.runOnHost("rm -f *.log; " + script)
		before := o.runOnHost(describeRepository)
		testbed.Contains(t, o.Berth("kanban", "merge", id).Stderr, "nothing was merged", path)
		testbed.Equal(t, o.runOnHost(describeRepository), before)
	}
	o.runOnHost("rm *.log; git checkout -q a")
	o.kanban("merge", id, "--into=release")
	testbed.Equal(t, o.git("log", "--format=%s", "release"), "the work\none")
	o.kanban("merge", id)
	testbed.Equal(t, o.runOnHost("git status --porcelain; sed -n '1p;$p' a; cat b c"), "M  b\n M c\nhost\nlast\nstaged\nunstaged")

	tip := o.git("rev-parse", "main")
	o.git("branch", "--delete", "wt/"+id)
	o.kanban("merge", id)
	testbed.Equal(t, o.git("rev-parse", "main"), tip)
	testbed.Contains(t, o.kanban("show", id), ", merged into main", "the work", "3 files changed")
}

func TestMergeConflictReturnsToTheWorker(t *testing.T) {
	o := newTargetFixture(t, "native")
	o.setUpRepository(initRepository)
	o.Set("worker.command", `if grep -q 'git merge origin/main'
then berth exec 'git merge -q origin/main; echo both >a; git commit -qam resolved'
else berth exec 'echo task >a; git commit -qam work'
fi; berth kanban request-review "$BERTH_KANBAN_TASK"`)
	id := o.addTask("--workspace=worktree")
	o.dispatchUntilQuiescent(id)
	o.runOnHost("echo host >a; git commit -qam host; touch mine.log")
	before := o.runOnHost(describeRepository)
	outcome := o.Berth("kanban", "merge", id)
	testbed.Equal(t, outcome.Code, 1)
	testbed.Contains(t, outcome.Stderr, "conflict: a", "--send-back")
	testbed.Equal(t, o.showTask(id).Task.Status, kanban.Review)

	var result manager.TaskMergeResult
	testbed.Must(t, json.Unmarshal([]byte(o.Berth("kanban", "merge", id, "--send-back", "--json").Stdout), &result))
	testbed.Equal(t, result.SentBack, true)
	testbed.Equal(t, o.runOnHost(describeRepository), before)
	testbed.Contains(t, o.Berth("kanban", "merge", id).Stderr, "which is ready")

	o.dispatchUntilQuiescent(id)
	testbed.Contains(t, o.kanban("merge", id), id+" is done")
	testbed.Equal(t, readFile(t, o.Dir, "a"), "both\n")
}
