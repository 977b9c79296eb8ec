package api

import (
	"fmt"
	"os"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth/internal/testbed"
)

// Each stated limit is passed by one, through each interface that can carry that much.
func TestInputPastALimitIsRefused(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "local")
	fixture.Set("kanban.dispatch_in_gateway", "false")
	c := serveSite(t, fixture)
	mcp, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), &sdk.CommandTransport{Command: fixture.Command("mcp")}, nil)
	testbed.Must(t, err)
	t.Cleanup(func() { _ = mcp.Close() })
	job, task := strings.TrimSpace(fixture.OK("jobs", "start", "true")), strings.TrimSpace(fixture.OK("kanban", "create", "a", "--triage"))
	testbed.Must(t, os.Truncate(fixture.Write("large", "text\n"), 64<<20+1))

	past := func(limit int) string { return strings.Repeat("x", limit+1) }
	var files strings.Builder
	for n := range 1001 {
		fmt.Fprintf(&files, "*** Add File: f%d\n+x\n", n)
	}
	const box, tasks = "/sandboxes/default", "/boards/default/tasks"
	type tool struct {
		name string
		args object
	}
	huge, body, patch := past(8<<20), past(1<<20), "*** Begin Patch\n"+files.String()+"*** End Patch"
	for _, limit := range []struct {
		says, route string
		body        any
		cli         []string
		stdin       string
		mcp         tool
	}{
		{says: "8388608", route: "POST " + box + "/exec", body: object{"command": huge}, mcp: tool{"terminal", object{"command": huge}}},
		{says: "8388608", mcp: tool{"execute_code", object{"code": huge}}},
		{says: "8388608", route: "POST " + box + "/jobs", body: object{"command": "x", "stdin": huge[1:]}, cli: []string{"jobs", "start", "-i", "x"}, stdin: huge[1:]},
		{says: "8388608", route: "POST " + box + "/files/patch", body: object{"patch": huge}, mcp: tool{"patch", object{"mode": "patch", "patch": huge}}},
		{says: "1000", route: "POST " + box + "/files/patch", body: object{"patch": patch}, mcp: tool{"patch", object{"mode": "patch", "patch": patch}}},
		{says: "67108864", route: "POST " + box + "/files/edit", body: object{"path": "large", "old": "text", "new": ""},
			mcp: tool{"patch", object{"path": "large", "old_string": "text", "new_string": ""}}},
		{says: "33554432", route: "POST " + box + "/exec", body: `{"command": "` + past(32<<20-15) + `"}`},
		{says: "4194304", route: "POST " + box + "/exec", body: object{"command": "x", "max_output": 4<<20 + 1}},
		{says: "at most 64", route: "POST " + box + "/exec", body: object{"command": "x", "shell": past(64)}, cli: []string{"exec", "--shell", past(64), "x"}},
		{says: "4096", route: "POST " + box + "/exec", body: object{"command": "x", "workdir": past(4096)}, cli: []string{"exec", "--workdir", past(4096), "x"},
			mcp: tool{"terminal", object{"command": "x", "workdir": past(4096)}}},
		{says: "4096", route: "GET " + box + "/files?path=" + past(4096), cli: []string{"cp", ":" + past(4096), "x"}, mcp: tool{"read_file", object{"path": past(4096)}}},
		{says: "4096", route: "POST /sandboxes", body: object{"task": past(4096)}, cli: []string{"exec", "--task", past(4096), "x"}},
		{says: "4096", route: "POST " + box + "/fork", body: object{"task": past(4096)}, cli: []string{"fork", past(4096)}},
		{says: "1 to 64", route: "POST " + box + "/snapshots", body: object{"name": past(64)}, cli: []string{"snapshot", "save", past(64)}},
		{says: "256", route: "POST " + box + "/jobs", body: object{"command": "x", "key": past(256)}, cli: []string{"jobs", "start", "--key", past(256), "x"}},
		{says: "128 KiB", route: "POST " + box + "/jobs", body: object{"command": "x", "env": object{"A": past(128 << 10)}}},
		{says: "65536", route: "POST " + box + "/jobs/" + job + "/wait", body: object{"pattern": past(64 << 10)}, cli: []string{"jobs", "wait", job, "--for", past(64 << 10)},
			mcp: tool{"process", object{"action": "wait", "session_id": job, "pattern": past(64 << 10)}}},
		{says: "65536", route: "GET " + box + "/files/search?pattern=" + past(64<<10), mcp: tool{"search_files", object{"pattern": past(64 << 10)}}},
		{says: "10000", route: "GET " + box + "/files/search?pattern=x&limit=10001", mcp: tool{"search_files", object{"pattern": "x", "limit": 10001}}},
		{says: "50 lines", route: "GET " + box + "/files/search?pattern=x&context=51", mcp: tool{"search_files", object{"pattern": "x", "context": 51}}},
		{says: "2097152", route: "GET " + box + "/files/lines?path=large&max_bytes=2097153"},
		{says: "1000", route: "POST " + tasks, body: object{"title": past(1000)}, cli: []string{"kanban", "create", past(1000)}},
		{says: "1048576", route: "POST " + tasks, body: object{"title": "x", "body": body}, cli: []string{"kanban", "create", "x", "--body", "-"}, stdin: body},
		{says: "1048576", route: "POST " + tasks + "/" + task + "/comments", body: object{"body": body}},
		{says: "1048576", route: "POST " + tasks + "/" + task + "/move", body: object{"action": "complete", "summary": body}},
		{says: "2147483647", route: "POST " + tasks, body: object{"title": "x", "priority": 1 << 31}, cli: []string{"kanban", "create", "x", "--priority", "2147483648"}},
		{says: "10000", route: "POST " + tasks, body: object{"title": "x", "parents": strings.Split(past(10000), "")}},
	} {
		check := func(description string, refused bool, text string) {
			if !refused || !strings.Contains(text, limit.says) || len(text) > 400 {
				t.Errorf("%.80s: refused %t, with %.500q; expected %q", description, refused, text, limit.says)
			}
		}
		if limit.route != "" {
			a := c.do(c.newRequest(t.Context(), limit.route, limit.body))
			check(limit.route, a.status == 400 || a.status == 413, a.text)
		}
		if limit.cli != nil {
			cmd := fixture.Command(limit.cli...)
			cmd.Stdin = strings.NewReader(limit.stdin)
			out := testbed.Run(t, cmd)
			check(strings.Join(limit.cli, " "), out.Code == 125, out.Stderr)
		}
		if limit.mcp.name != "" {
			res, err := mcp.CallTool(t.Context(), &sdk.CallToolParams{Name: limit.mcp.name, Arguments: limit.mcp.args})
			testbed.Must(t, err)
			check(limit.mcp.name, res.IsError, res.Content[0].(*sdk.TextContent).Text)
		}
	}
	testbed.Equal(t, c.call(200, "GET "+box+"/files?path=large&offset=4611686018427387904", nil).text, "")

	// A setting that would make the file too large to read is not written.
	settings := fixture.Write(fixture.Home+"/config.yaml", "terminal:\n  backend: local\n# "+past(4<<20-100)+"\n")
	testbed.Contains(t, fixture.Berth("config", "set", "cwd", "/"+past(100)).Stderr, "limit of 4 MiB", settings)
	fixture.OK("config", "set", "timeout", "1")
}
