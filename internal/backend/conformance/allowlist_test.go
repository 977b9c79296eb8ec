package conformance

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func readNetwork(t *testing.T, fixture *testbed.Fixture, task string) (info berth.NetworkInfo) {
	t.Helper()
	testbed.Must(t, json.Unmarshal([]byte(fixture.OK("network", "ls", "--json", "--task", task)), &info))
	return info
}

func TestTheAllowlistChangesWhileTheSandboxRuns(t *testing.T) {
	t.Parallel()
	isTarget := func(target testbed.Target) bool { return target.Name == "native" || target.Name == "docker" }
	testbed.EachIf(t, isTarget, func(t *testing.T, fixture *testbed.Fixture) {
		server := newWebServer(t)
		request := buildFetchCommand(fixture, server.host())
		fixture.OK("create", "--task", "api", "--allow", "set:pypi")
		sandbox := fixture.Open("api")
		testbed.Sh(t, sandbox, "sleep 600 >/dev/null 2>&1 & PID=$!")
		assertRejected(t, sandbox, request, "`berth network allow "+server.host()+" --task api`")
		testbed.Contains(t, fixture.OK("network", "ls", "--task", "api"), "network: allowlist", "pypi.org", "refused", server.host())

		fixture.OK("network", "allow", server.host(), "--task", "api")
		testbed.Equal(t, testbed.Sh(t, sandbox, "kill -0 $PID && "+request), "served /page")
		testbed.Equal(t, len(readNetwork(t, fixture, "api").Refused), 0)

		fixture.OK("network", "deny", "pypi.org", "--task", "api")
		fixture.OK("fork", "--task", "api", "copy")
		inherited := readNetwork(t, fixture, "copy")
		testbed.Equal(t, fmt.Sprint(inherited.Allowed, inherited.Denied), "[files.pythonhosted.org "+server.host()+"] [pypi.org]")

		// A client that attached before the denial restarts the proxy with it.
		fixture.OK("network", "deny", server.host(), "--task", "api")
		killProxy(t, fixture)
		assertRejected(t, sandbox, request, "denied")
		testbed.Equal(t, fixture.OK("exec", "--task", "copy", request), "served /page")
		fixture.OK("recreate", "--task", "api", "--yes")
		testbed.Contains(t, fixture.Berth("exec", "--task", "api", request).Stderr, "denied")
	})
}

func TestASandboxKeepsItsListWhenTheProfilesGrows(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.Set("network", "allowlist", "network_allow", `["a.test", "b.test:443", "*.c.test"]`)
	fixture.OK("exec", "sleep 600 >/dev/null 2>&1 & PID=$!")
	for _, step := range []struct{ profileEntries, expected string }{
		{`["a.test", "b.test:443", "*.c.test", "d.test"]`, "a.test b.test:443 *.c.test"},
		{`["b.test", "www.c.test", "d.test"]`, "b.test:443 www.c.test"},
	} {
		fixture.Set("network_allow", step.profileEntries)
		testbed.Equal(t, fixture.Berth("exec", "kill -0 $PID"), testbed.Outcome{})
		testbed.Equal(t, strings.Join(readNetwork(t, fixture, "default").Allowed, " "), step.expected)
	}
	fixture.OK("create", "--allow", "d.test")
	fixture.OK("exec", "kill -0 $PID")
	testbed.Equal(t, strings.Join(readNetwork(t, fixture, "default").Allowed, " "), "b.test:443 www.c.test d.test")
	fixture.OK("recreate", "--yes")
	testbed.Equal(t, strings.Join(readNetwork(t, fixture, "default").Allowed, " "), "b.test www.c.test d.test")
}

func TestBadNetworkInput(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "local")
	fixture.OK("create")
	for arguments, expected := range map[string]string{ //nolint:gosec // test data
		"network allow https://example.test": "is a URL",
		"network allow set:nmp":              "set:npm",
		"network allow":                      "one or more entries",
		"network deny example.test":          "on local does not connect through Berth's proxy",
		"create --secret TOKEN":              "NAME@HOST",
		"create --secret A=hunter2@a.test":   "NAME@HOST",
		"create --secret A@https://hunter2":  "A needs hosts, not URLs",
	} {
		outcome := fixture.Berth(strings.Fields(arguments)...)
		testbed.Equal(t, outcome.Code, 125)
		testbed.Contains(t, outcome.Stderr, expected)
		testbed.Equal(t, strings.Contains(outcome.Stderr, "hunter2"), false)
	}
}
