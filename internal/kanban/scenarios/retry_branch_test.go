package scenarios

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestChildReadsTheRewrittenCommitsOfARetry(t *testing.T) {
	o := newTargetFixture(t, "native")
	testbed.NeedPrograms(t, "git")
	o.git("init", "--initial-branch=main")
	o.git("config", "user.name", "Tester")
	o.git("config", "user.email", "tester@example.com")
	o.git("commit", "--allow-empty", "--message=base")
	o.git("commit", "--allow-empty", "--message=mine")
	const failOnce = "--command=test -e result || { echo broken >result; git add .; git commit -qm first; exit 1; }; echo fixed >result; "
	amended := o.addTask("--workspace=worktree", failOnce+"git commit -qa --amend -m second")
	child := o.addTask("--workspace=worktree", "--parent", amended, "--command=git show origin/wt/"+amended+":result")
	// This one also drops a commit of the user's.
	squashed := o.addTask("--workspace=worktree", failOnce+"git reset -q --soft HEAD~2; git commit -qam second")
	otherChild := o.addTask("--parent", squashed, "--command=true")
	o.dispatchUntilDone()

	testbed.Equal(t, o.kanban("log", child), "fixed")
	testbed.Equal(t, o.git("log", "--format=%s", "wt/"+amended), "second\nmine\nbase")
	testbed.Equal(t, o.git("log", "--format=%s", "wt/"+squashed), "first\nmine\nbase")
	branch := o.git("for-each-ref", "--format=%(refname:short)", "refs/heads/wt/"+squashed+"-*")
	testbed.Equal(t, o.git("show", branch+":result"), "fixed")
	testbed.Contains(t, o.kanban("context", otherChild), branch)
}
