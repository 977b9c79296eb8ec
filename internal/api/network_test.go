package api

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestACallerChangesAnAllowlistWithinTheProfiles(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	c := serveSite(t, fixture)
	const network = " /sandboxes/api/network"
	c.call(403, "POST /sandboxes", object{"task": "api", "allow": []string{"host.berth.internal:80"}})
	c.call(403, "POST /sandboxes", object{"task": "api", "secrets": object{"HOME": []string{"a.test"}}})
	testbed.Equal(t, c.call(201, "POST /sandboxes", object{"task": "api", "allow": []string{"a.test"}}).get("network"), "allowlist")
	for _, entry := range []string{"localhost:80", "host.berth.internal", "127.0.0.0/8"} {
		c.call(403, "POST"+network+"/allow", object{"entries": []string{entry}})
	}
	c.call(400, "POST"+network+"/allow", object{"entries": []string{"https://b.test"}})

	fixture.Set("network", "allowlist", "network_allow", `["*.b.test:443"]`)
	c.call(403, "POST"+network+"/allow", object{"entries": []string{"www.b.test"}})
	c.call(200, "POST"+network+"/allow", object{"entries": []string{"www.b.test:443"}})
	c.call(200, "POST"+network+"/deny", object{"entries": []string{"a.test"}})
	testbed.Equal(t, c.call(200, "GET"+network, nil).get("allowed.#", "allowed.0", "denied.0"), "1 www.b.test:443 a.test")
}
