package api

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestFleetRoutes(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.Set("max_sandboxes", "3")
	c := serveSite(t, fixture)
	base := c.call(201, "POST /sandboxes", object{"task": "base", "labels": object{"role": "base"}, "ttl_seconds": 3600})
	testbed.Equal(t, base.get("labels.role", "on_expiry"), "base remove")
	labels := object{"run": "a&b=c", "role": "try"}
	forks := c.call(201, "POST /sandboxes/base/forks", object{"task": "try", "count": 2, "labels": labels})
	testbed.Equal(t, forks.get("sandboxes.1.origin.task", "sandboxes.1.expires_at"), "base "+base.get("expires_at"))
	c.expectRefusal(429, "sandbox_limit", "POST /sandboxes", object{"task": "extra"}, "max_sandboxes is 3")
	rejected := c.do(c.newRequest(t.Context(), "POST /sandboxes/base/fork", object{"task": "extra"}))
	testbed.Equal(t, rejected.header.Get("Retry-After"), "1")

	const list = "GET /sandboxes?label=run%3Da%26b%3Dc&label=role%3Dtry&limit=1"
	first := c.call(200, list, nil)
	second := c.call(200, list+"&cursor="+first.get("next_cursor"), nil)
	testbed.Equal(t, first.get("sandboxes.#", "sandboxes.0.task")+" "+second.get("sandboxes.0.task"), "1 try-1 try-2")
	c.expectRefusal(400, "invalid", "GET /sandboxes?label=", nil)

	updated := c.call(200, "PATCH /sandboxes/base", object{"labels": object{"owner": "ci"}, "remove_labels": []string{"role"}})
	testbed.Equal(t, updated.get("labels.owner", "expires_at"), "ci "+base.get("expires_at"))
	c.expectRefusal(400, "invalid", "PATCH /sandboxes/base", object{"ttl_seconds": -1})
	c.expectRefusal(400, "invalid", "PATCH /sandboxes/base", object{"annotations": object{"e2b": "x"}})

	testbed.Equal(t, c.call(200, "POST /sandboxes/base/pause", nil).get("state"), "paused")
	c.expectRefusal(409, "paused", "POST /sandboxes/base/exec", object{"command": "true"})
	testbed.Equal(t, c.call(200, "POST /sandboxes/base/resume", nil).get("state"), "running")
	paused := c.call(200, "POST /bulk/pause", object{"tasks": []string{"base", "missing"}})
	testbed.Equal(t, paused.get("results.0.task", "results.1.code"), "base no_sandbox")
	testbed.Equal(t, c.call(200, "POST /bulk/resume", object{"labels": object{"owner": "ci"}}).get("results.#"), "1")
	testbed.Equal(t, c.call(200, "POST /bulk/stop", object{"all": true}).get("results.#"), "3")

	for _, empty := range []object{{}, {"labels": object{}}, {"tasks": []string{}}, {"all": false, "purge": true}} {
		c.expectRefusal(400, "invalid", "POST /bulk/remove", empty)
	}
	testbed.Equal(t, c.call(200, "POST /bulk/remove", object{"labels": labels}).get("results.#"), "2")
	testbed.Equal(t, c.call(200, "GET /sandboxes?state=removed", nil).get("sandboxes.#"), "2")
	testbed.Equal(t, c.call(200, "POST /bulk/remove", object{"all": true, "purge": true}).get("results.#"), "3")
	testbed.Equal(t, c.call(200, "GET /sandboxes?state=removed&state=stopped", nil).get("sandboxes.#"), "0")
}
