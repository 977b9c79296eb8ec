package scenarios

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestWorkerPullsFromOriginAndCannotPush(t *testing.T) {
	o := newTargetFixture(t, "native")
	o.setUpRepository(initRepository + "git branch side")
	id := o.addWorktreeTask(`mkdir -p sub; cd sub; git fetch -q; git pull -q --ff-only; git pull -q --rebase origin main
echo $(git ls-remote --heads origin | cut -d/ -f3) / $(git log --format=%s FETCH_HEAD); git push origin HEAD:other 2>&1 | head -n1`)
	o.dispatchUntilDone()
	testbed.Contains(t, o.kanban("log", id), "main side wt / one\n", "origin is read-only")

	o.runOnHost("git commit -qm two --allow-empty; git branch -qD side")
	o.kanban("reopen", id)
	o.dispatchUntilDone()
	testbed.Contains(t, o.kanban("log", id), "main wt / two one\n")
	testbed.Equal(t, o.git("branch", "--list", "other"), "")
}
