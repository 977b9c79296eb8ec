package api

import (
	"net/http"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestEmptyAndIgnoredInputIsRejected(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.OK("exec", "--task", "a", "echo kept >file")
	fixture.OK("snapshot", "save", "--task", "a", "one")
	c := serveSite(t, fixture)
	for _, test := range []struct{ line, body, expected string }{
		{"DELETE /sandboxes/a?purge=", "", "purge"},
		{"DELETE /sandboxes/a?purge=true&purge=false", "", "purge"},
		{"DELETE /sandboxes/a?purge=true&task=", "", "task"},
		{"DELETE /sandboxes/a?purge=true&mount=", "", "mount"},
		{"DELETE /sandboxes/b?purge=true&task=a", "", "task"},
		{"DELETE /sandboxes/-?purge=true&task=a&task=b", "", "task"},
		{"DELETE /sandboxes/a?purge=true", `{"dry_run":true}`, "dry_run"},
		{"DELETE /sandboxes/a/snapshots/one", `{"name":"two"}`, "name"},
		{"POST /sandboxes/a/snapshots/one/restore", `{"task":"b"}`, "task"},
		{"POST /sandboxes/a/fork", `{"task":"b","snapshot":""}`, "snapshot"},
		{"POST /sandboxes/a/fork", `{"task":"b","network":""}`, "network"},
		{"POST /sandboxes/a/exec", `{"command":"rm file","shell":""}`, "shell"},
		{"GET /sandboxes/a/files?path=file&shell=", "", "shell"},
		{"GET /boards/default/tasks?assignee=", "", "assignee"},
		{"GET /sandboxes//a", "", "empty"},
	} {
		res := c.do(c.newRequest(t.Context(), test.line, test.body))
		if res.status != http.StatusBadRequest {
			t.Errorf("%s %s: status %d, expected 400", test.line, test.body, res.status)
		}
		testbed.Contains(t, res.text, test.expected)
	}
	mcpRequest := c.newRequest(t.Context(), "POST /?task=", "{}")
	mcpRequest.URL.Path = "/mcp"
	testbed.Contains(t, c.do(mcpRequest).text, "task is empty")
	testbed.Equal(t, fixture.OK("exec", "--task", "a", "cat file"), "kept\n")
	testbed.Contains(t, fixture.OK("snapshot", "ls", "--task", "a"), "one")
}
