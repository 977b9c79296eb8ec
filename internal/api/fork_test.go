package api

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestForksWithServicesAndSettings(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	c := serveSite(t, fixture)
	c.call(201, "POST /sandboxes", object{"task": "base", "network": "allowlist"})
	service := c.call(201, "POST /sandboxes/base/jobs", object{"command": `echo "mode $MODE."; exec sleep 600`, "restart": true})
	testbed.Equal(t, service.get("restart"), "true")

	forks := c.call(201, "POST /sandboxes/base/forks", object{"task": "try", "count": 2, "network": "none", "env": object{"MODE": "fork"}})
	testbed.Equal(t, forks.get("sandboxes.#", "sandboxes.1.task", "sandboxes.1.network", "sandboxes.1.state"), "2 try-2 none running")
	waited := c.call(200, "POST /sandboxes/try-2/jobs/"+service.get("id")+"/wait", object{"pattern": `mode.*\.`})
	testbed.Equal(t, waited.get("line", "job.restarts"), "mode fork. 1")

	c.call(403, "POST /sandboxes/base/fork", object{"task": "looser", "network": "open"})
	c.call(409, "POST /sandboxes/base/forks", object{"task": "try", "count": 3})
	c.call(400, "POST /sandboxes/base/forks", object{"task": "other", "count": 1001})
	c.call(400, "POST /sandboxes/base/fork", object{"task": "other", "network": "closed"})
	c.call(400, "POST /sandboxes/base/fork", object{"task": "other", "env": object{"A B": "x"}})
	c.call(400, "POST /sandboxes/base/exec", object{"command": "true", "user": "a b"})
	testbed.Equal(t, c.call(200, "GET /sandboxes", nil).get("sandboxes.#"), "3")
}
