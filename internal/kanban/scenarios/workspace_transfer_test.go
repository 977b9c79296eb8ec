package scenarios

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/testbed"
)

// handOver waits until the task is blocked, and queues it for profile.
func (o *boardFixture) handOver(id, profile string) {
	o.t.Helper()
	o.dispatchUntilQuiescent(id)
	o.kanban("assign", id, profile)
	o.kanban("unblock", id)
}

func TestHandoverSkipsMountsOnBothSides(t *testing.T) {
	for _, target := range []string{"native", "docker"} {
		t.Run(target, func(t *testing.T) {
			o := newTargetFixture(t, target)
			private := filepath.Dir(o.Write("private/token", "secret\n"))
			reference := filepath.Dir(o.Write("reference/notes", "host\n"))
			o.createProfile("critic", "docker_volumes", `["`+reference+`:/workspace/docs"]`)
			o.Set("docker_volumes", `["`+private+`:/workspace/keys"]`)
			id := o.addTask("--max-retries=1", "--command", `case $BERTH_KANBAN_RUN_ID in
1) mkdir docs; echo task >docs/notes; touch obsolete; false;;
2) echo second: $(ls -A) $(cat docs/notes); mkdir keys; echo task >keys/token; rm obsolete; false;;
3) echo third: $(ls -A) $(cat docs/notes keys/token);;
esac`)
			o.handOver(id, "critic")
			o.handOver(id, "default")
			o.dispatchUntilDone(id)
			testbed.Contains(t, o.kanban("log", id), "second: docs obsolete host\n", "third: docs keys task secret")
			testbed.Equal(t, readFile(t, private, "token")+readFile(t, reference, "notes"), "secret\nhost\n")
		})
	}
}

func TestHandoverSkipsAWorkspaceThatIsAVolume(t *testing.T) {
	o := newTargetFixture(t, "native")
	project := filepath.Dir(o.Write("project/notes", "host\n"))
	o.createProfile("critic", "docker_volumes", `["`+project+`:/workspace"]`)
	id := o.addTask("--max-retries=1", "--command", `case $BERTH_KANBAN_RUN_ID in
1) echo task >notes; false;;
2) touch private; false;;
3) echo $(ls -A) $(cat notes);;
esac`)
	o.handOver(id, "critic")
	o.handOver(id, "default")
	o.dispatchUntilDone(id)
	testbed.Equal(t, o.showTask(id).Task.Result, "notes task")
	testbed.Equal(t, readFile(t, project, "notes"), "host\n")
}

func TestHandoverKeepsUnreadableFilesAndDeletions(t *testing.T) {
	testbed.Each(t, func(t *testing.T, s *testbed.Fixture) {
		o := newBoardFixture(t, s)
		o.createProfile("critic")
		id := o.addTask("--max-retries=1", "--command", `case $BERTH_KANBAN_RUN_ID in
1) mkdir locked old; echo content >locked/file; touch old/file; chmod 0 locked/file locked old; false;;
2) chmod 700 old; rm -r old; false;;
3) echo $(ls -A) $(stat -c %a locked; chmod 700 locked; stat -c %a locked/file; chmod 600 locked/file; cat locked/file);;
esac`)
		o.handOver(id, "critic")
		o.handOver(id, "default")
		o.dispatchUntilDone(id)
		testbed.Equal(t, o.showTask(id).Task.Result, "locked 0 0 content")
	})
}

func TestHandoverToTheHostAppliesDeletions(t *testing.T) {
	o := newTargetFixture(t, "native")
	o.createProfile("host", "backend", "local")
	id := o.addTask("--assignee=host", "--max-retries=1", "--command", `case $BERTH_KANBAN_RUN_ID in
1) touch kept obsolete; false;;
2) rm obsolete; false;;
3) ls -A;;
esac`)
	o.handOver(id, "default")
	o.handOver(id, "host")
	o.dispatchUntilDone(id)
	testbed.Equal(t, o.showTask(id).Task.Result, "kept")
}

func TestHandoverReportsAFailedDeletion(t *testing.T) {
	testbed.NeedRoot(t)
	o := newTargetFixture(t, "native")
	o.createProfile("critic")
	id := o.addTask("--max-retries=1", "--command", `test $BERTH_KANBAN_RUN_ID = 3`)
	o.dispatchUntilQuiescent(id)
	workspace, err := filepath.EvalSymlinks(o.showTask(id).Task.WorkspacePath)
	testbed.Must(t, err)
	o.handOver(id, "critic")
	o.dispatchUntilQuiescent(id)
	const otherUser = 54321
	foreign := filepath.Dir(o.Write(filepath.Join(workspace, "foreign", "file"), ""))
	testbed.Must(t, os.Chown(foreign, otherUser, otherUser))
	o.handOver(id, "default")
	o.dispatchUntilQuiescent(id)
	task := o.showTask(id).Task
	testbed.Equal(t, task.Status, kanban.Blocked)
	testbed.Contains(t, task.BlockReason, "/workspace/foreign/file", "permission denied")
}
