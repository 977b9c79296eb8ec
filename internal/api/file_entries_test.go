package api

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestEntryAndJobControlRoutes(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.Set("docker_forward_env", `["TOKEN"]`, "kanban.dispatch_in_gateway", "false")
	c := serveSite(t, fixture, "TOKEN=tok-0123456789")
	c.call(201, "POST /sandboxes", object{"task": "box"})
	t.Run("entries", func(t *testing.T) { testEntryRoutes(t, c.withProfile(t)) })
	t.Run("job control", func(t *testing.T) { testJobControlRoutes(t, c.withProfile(t)) })
}

func testEntryRoutes(t *testing.T, c *caller) {
	const files = box + "/files"
	testbed.Equal(t, c.call(200, "POST "+files+"/mkdir", object{"path": "a/b"}).get("action", "path"), "created /workspace/a/b")
	readEvent := c.followEvents(c.newRequest(t.Context(), "GET "+files+"/watch?path=a", nil))
	testbed.Equal(t, readEvent().name, "ready")
	c.call(200, "POST "+files+"/move", object{"path": "a/b", "destination": "a/c"})
	testbed.Equal(t, readEvent().get("type", "name", "path"), "rename b /workspace/a/b")

	c.call(200, "POST "+files+"/attributes", object{"path": "a/c", "xattrs": object{"user.note": "text"}})
	c.sh("box", "ln -s $TOKEN a/c/link")
	testbed.Contains(t, c.call(200, "GET "+files+"/describe?path=a/c", nil).text, `"type":"directory"`, `"user.note":"text"`)
	listing := c.call(200, "GET "+files+"/entries?path=a&depth=2&mask=true", nil)
	testbed.Equal(t, listing.get("entries.#", "entries.1.path"), "2 /workspace/a/c/link")
	testbed.Contains(t, listing.get("entries.1.link_target"), "TOKEN")

	c.expectRefusal(400, "invalid", "POST "+files+"/remove", object{"path": "a"}, "recursive")
	c.expectRefusal(400, "invalid", "POST "+files+"/remove", object{"recursive": true}, "path")
	c.call(200, "POST "+files+"/remove", object{"path": "a", "recursive": true})
	c.expectRefusal(404, "not_found", "GET "+files+"/watch?path=a", nil)
}

func testJobControlRoutes(t *testing.T, c *caller) {
	const job = box + "/jobs/tag:own"
	c.call(201, "POST "+box+"/jobs", object{"args": []string{"sh", "-c", "read line; echo $TOKEN >&2; exec cat"}, "tag": "own"})
	readEvent := c.followEvents(c.newRequest(t.Context(), "GET "+job+"/output", nil))
	testbed.Equal(t, readEvent().name, "start")
	c.call(204, "POST "+job+"/input", "\n")
	event := readEvent()
	testbed.Equal(t, event.name, "stderr")
	testbed.Contains(t, event.get("text"), "TOKEN")
	c.expectRefusal(400, "invalid", "POST "+job+"/resize", object{"rows": 1, "cols": 1}, "no terminal")
	c.expectRefusal(400, "invalid", "POST "+job+"/signal", object{"signal": "LOUD"}, "LOUD")
	c.call(200, "POST "+job+"/signal", object{"signal": "term"})
	testbed.Equal(t, readEvent().get("signal", "exit_code"), "SIGTERM 143")
}
