package scenarios

import (
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestTasksStartFromASnapshot(t *testing.T) {
	fixture := newTargetFixture(t, "native", "kanban.failure_limit", "1")
	fixture.OK("exec", "--task", "a:base", "echo saved >file; echo installed >~/package; export MODE=test")
	fixture.OK("snapshot", "save", "--task", "a:base", "ready")
	fixture.OK("exec", "--task", "a:base", "echo later >file")
	for reference, expected := range map[string]string{
		"a:base:other": `no snapshot "other"`, "missing:ready": `no sandbox for the task "missing"`, "ready": "TASK:NAME",
	} {
		testbed.Contains(t, fixture.Berth("kanban", "create", "x", "--assignee=default", "--snapshot", reference).Stderr, expected)
	}
	testbed.Contains(t, fixture.Berth("kanban", "create", "x", "--snapshot=a:base:ready", "--image=any").Stderr, "not both")

	project := filepath.Dir(fixture.Write("project/file", "mounted\n"))
	const command = "--command=echo $(cat file ~/package) $MODE; echo changed >file"
	scratch := fixture.addTask("--snapshot=a:base:ready", command)
	mounted := fixture.addTask("--snapshot=a:base:ready", "--workspace=dir:"+project, command)
	fixture.dispatchUntilDone(scratch, mounted)
	testbed.Equal(t, fixture.showTask(scratch).Runs[0].LastOutput, "saved installed test")
	testbed.Equal(t, fixture.showTask(mounted).Runs[0].LastOutput, "mounted installed test")
	testbed.Contains(t, fixture.kanban("show", scratch), "a:base:ready")
	testbed.Equal(t, fixture.OK("exec", "--task", "a:base", "cat file"), "later\n")

	// A reopened task keeps its sandbox, and a new one fails clearly once the snapshot is gone.
	orphan := fixture.addTask("--snapshot=a:base:ready", command)
	fixture.OK("snapshot", "rm", "--task", "a:base", "ready", "--yes")
	fixture.kanban("reopen", scratch)
	fixture.dispatchUntilDone(scratch)
	testbed.Equal(t, fixture.showTask(scratch).Runs[1].LastOutput, "changed installed test")
	testbed.Equal(t, fixture.dispatchUntilQuiescent(orphan), 1)
	testbed.Contains(t, fixture.showTask(orphan).Task.LastFailureError, "cannot fork the snapshot a:base:ready in profile default")
}

func TestTaskStartsFromAnImage(t *testing.T) {
	fixture := newTargetFixture(t, "docker")
	id := fixture.addTask("--image", testbed.Busybox, "--command=command -v bash || echo busybox")
	fixture.dispatchUntilDone(id)
	testbed.Equal(t, fixture.showTask(id).Runs[0].LastOutput, "busybox")
}
