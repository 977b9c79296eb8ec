package api

import (
	"net/http/httptest"
	"testing"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/testbed"
)

func TestTheKeyDoesNotOpenSessionRoutes(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "local")
	fixture.Set("kanban.dispatch_in_gateway", "false")
	c := serveSite(t, fixture)
	c.call(201, "POST /sandboxes", object{"task": "box"})
	for _, line := range []string{
		"GET /profiles", "POST /gateway/stop", "GET /logs/gateway", "POST /boards/default/dispatch",
		"GET /worker", "PUT /worker", "GET /boards/default/defaults", "GET /diffs/0?index=0",
	} {
		c.expectRefusal(404, "no_route", line, nil)
	}
	taskID := c.call(201, "POST /boards/default/tasks", object{"title": "unassigned"}).get("id")
	testbed.Contains(t, c.call(200, "GET /boards/default/waiting", nil).get(taskID), "It ", "assign")
	c.call(200, "GET /sandboxes/box/disk", nil)
}

func TestSessionRoutesMatchTheOpenAPIFile(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "local")
	routes := New(Options{Home: config.Home{Root: fixture.Home, Profile: config.DefaultProfile}, SessionRoutes: true})
	t.Cleanup(routes.Close)
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	c := &caller{t: t, fixture: fixture, url: server.URL}
	testbed.Equal(t, c.call(200, "GET /profiles", nil).get("current", "profiles.0.gateway.state"), "default stopped")
	testbed.Equal(t, c.call(200, "GET /logs/gateway?level=warn", nil).get("entries.#"), "0")
	testbed.Equal(t, c.call(200, "POST /boards/default/dispatch", nil).get("board"), "default")
	c.expectRefusal(400, "invalid", "GET /logs/gateway?lines=0", nil, "1 to 5000")
	c.expectRefusal(400, "invalid", "GET /logs/other", nil, "gateway or dashboard")
	c.expectRefusal(400, "invalid", "POST /gateway/pause", nil, `verb must be start, stop or restart, and is "pause"`)
	c.expectRefusal(404, "not_found", "GET /logs/gateway?before=1-1", nil, "is gone")
	c.expectRefusal(404, "not_found", "GET /diffs/0?index=0", nil, "load the changes again")
	c.expectRefusal(400, "invalid", "PUT /worker", object{"agent": "other"}, "choose from claude")
	c.expectRefusal(422, "setting", "PUT /worker", object{"agent": "claude", "api_key": "a'\nB=c"}, "printable ASCII")
	testbed.Equal(t, c.call(200, "GET /worker", nil).get("agent", "agents.0.key_variable"), " ANTHROPIC_API_KEY")

	const tasks = "/boards/default/tasks"
	c.expectRefusal(400, "invalid", "POST "+tasks, object{"title": "a", "workspace": "dir:relative"}, "absolute path")
	c.expectRefusal(400, "invalid", "POST "+tasks, object{"title": "a", "workspace": "worktree:" + fixture.Dir}, "not in a git repository")
	id := c.call(201, "POST "+tasks, object{"title": "in a directory", "workspace": "dir:" + fixture.Dir}).get("id")
	testbed.Equal(t, c.call(200, "GET "+tasks+"/"+id+"/overview", nil).get("detail.task.workspace_path", "card.waits_for"),
		fixture.Dir+" assignee")
	testbed.Equal(t, c.call(200, "GET "+tasks+"/"+id+"/graph", nil).get("nodes.0.title", "links.#"), "in a directory 0")
	testbed.Equal(t, c.call(200, "GET "+tasks+"?search=other", nil).get("tasks.#"), "0")
	testbed.Equal(t, c.call(200, "GET /boards/default/cards?status=ready&search=DIRECTORY", nil).get("columns.0.cards.0.id"), id)
	c.expectRefusal(409, "conflict", "POST "+tasks+"/"+id+"/move", object{"action": "complete", "expected_status": "review"}, "is ready")
}
