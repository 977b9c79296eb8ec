package scenarios

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestLongToolResultsArePaged(t *testing.T) {
	o := newTargetFixture(t, "native")
	o.Set("worker.command", o.writeStubWorker())
	body := strings.Repeat("\"語\"\n", 12_000) + "end"
	o.addTask("--body", body)
	const taskCount = 25
	for range taskCount {
		o.kanban("create", strings.Repeat(`"`, 1000), "--assignee=person")
	}
	o.startGateway()
	worker := o.startAgent(1)
	testbed.Contains(t, worker.env, `"HTTPS_PROXY"`, `"DAYTONA_API_KEY"`, `"alwaysLoad":true`)

	readAllPages := func(tool string) (context string, rowCount int) {
		for offset, more := 0, true; more; more = offset > 0 {
			var page struct {
				Context    string `json:"worker_context"`
				NextOffset int    `json:"next_offset"`
				Tasks      []any
			}
			text := worker.call(tool, fmt.Sprintf(`{"offset": %d}`, offset))
			if err := json.Unmarshal([]byte(text), &page); err != nil || len(text) >= 40_000 {
				t.Fatalf("%s returned %d bytes (%v): %.200s", tool, len(text), err, text)
			}
			context += page.Context
			rowCount += len(page.Tasks)
			offset = page.NextOffset
		}
		return context, rowCount
	}
	context, _ := readAllPages("kanban_show")
	testbed.Equal(t, strings.Contains(context, body), true)
	_, rowCount := readAllPages("kanban_list")
	testbed.Equal(t, rowCount, taskCount+1)
}
