package scenarios

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestATaskKeepsItsWorkspaceWhenTheProfileTurnsToAuto(t *testing.T) {
	o := newTargetFixture(t, "local")
	id := o.addTask("--max-retries=1", "--command", `test -e first || { touch first; exit 1; }; echo "$BERTH_KANBAN_WORKSPACE"`)
	o.dispatchUntilQuiescent(id)
	o.Set("backend", "auto")
	o.kanban("unblock", id)
	o.dispatchUntilDone(id)
	testbed.Equal(t, o.showTask(id).Task.Result, o.board.OwnPath(id))
	testbed.Equal(t, o.showTask(id).Task.WorkspacePath, o.board.OwnPath(id))
}

func TestWorkspaceTransferPreservesSandboxOnlyVolume(t *testing.T) {
	o := newTargetFixture(t, "native")
	o.createProfile("critic")
	data := filepath.Join(o.Dir, "data")
	testbed.Must(t, os.Mkdir(data, 0o755))
	id := o.addTask("--max-retries=1", "--command", `test $BERTH_KANBAN_RUN_ID = 3`)
	o.dispatchUntilQuiescent(id)
	o.OK("recreate", "--task", id, "--volume", data+":/workspace/data")
	o.kanban("assign", id, "critic")
	o.kanban("unblock", id)
	o.dispatchUntilQuiescent(id)

	userFile := o.Write("data/precious", "mine\n")
	o.kanban("assign", id, "default")
	o.kanban("unblock", id)
	o.dispatchUntilDone(id)
	testbed.Equal(t, readFile(t, userFile), "mine\n")
}
