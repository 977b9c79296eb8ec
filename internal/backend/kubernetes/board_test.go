package kubernetes_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestTwentyBoardTasks(t *testing.T) {
	fixture := testbed.On(t, "kubernetes")
	fixture.Set("kanban.max_in_progress", "10")
	var ids []string
	for i := range 20 {
		text := fmt.Sprintf(`test -z "$(ls)" && touch mine && echo "task %d in $HOSTNAME"`, i)
		var task struct{ ID string }
		testbed.Must(t, json.Unmarshal([]byte(fixture.OK("kanban", "create", fmt.Sprint("task ", i), "--assignee", "default", "--command", text, "--json")), &task))
		ids = append(ids, task.ID)
	}
	fixture.OK("kanban", "wait", "--dispatch")

	pods := map[string]bool{}
	for i, id := range ids {
		log := fixture.OK("kanban", "log", id)
		runs := regexp.MustCompile(fmt.Sprintf(`task %d in (berth-\S+-0)\n`, i)).FindAllStringSubmatch(log, -1)
		if len(runs) != 1 {
			t.Fatalf("task %d did not run once in a pod: %q", i, log)
		}
		pods[runs[0][1]] = true
	}
	testbed.Equal(t, len(pods), 20)
	var tasks []struct{ Status string }
	testbed.Must(t, json.Unmarshal([]byte(fixture.OK("kanban", "list", "--json")), &tasks))
	testbed.Equal(t, fmt.Sprint(tasks), "["+strings.Repeat("{done} ", 19)+"{done}]")
}
