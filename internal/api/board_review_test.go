package api

import (
	osexec "os/exec"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestTaskReviewOverHTTP(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	testbed.NeedPrograms(t, "git")
	runOnHost := func(script string) {
		cmd := osexec.Command("sh", "-ec", script)
		cmd.Dir = fixture.Dir
		testbed.Equal(t, testbed.Run(t, cmd).Code, 0)
	}
	runOnHost("git init -qb main; git config user.name A; git config user.email a@example.com; echo old >a; git add a; git commit -qm one")
	id := fixture.OK("kanban", "create", "x", "--assignee=default", "--workspace=worktree", "--command=echo task >a; git commit -qam work")
	fixture.OK("kanban", "wait", "--dispatch")
	runOnHost("git branch release; echo host >a; git commit -qam host")

	c := serveSite(t, fixture)
	task := "/boards/default/tasks/" + strings.TrimSpace(id)
	testbed.Equal(t, c.call(200, "GET "+task, nil).get("changes.commits.0.subject", "changes.files.0.path"), "work a")
	testbed.Equal(t, c.call(200, "GET "+task+"/changes?into=release", nil).get("into", "commit_count"), "release 1")
	c.call(404, "GET "+task+"/patch?into=missing", nil)
	c.expectRefusal(409, "merge_conflict", "POST "+task+"/merge", object{}, "main: a")
	testbed.Equal(t, c.call(200, "POST "+task+"/merge", object{"into": "release"}).get("changes.merged"), "true")
	c.expectRefusal(409, "merge_conflict", "POST "+task+"/merge", object{"send_back": true}, "sent back")
	testbed.Contains(t, c.call(200, "GET "+task, nil).get("comments.0.body"), "git merge origin/main")
}
