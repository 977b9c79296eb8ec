package conformance

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestSandboxesShareAProxyUnderTheirOwnPolicies(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	allowed, refused := newWebServer(t), newWebServer(t)
	fixture.Set("network_allow", `["`+allowed.host()+`"]`)
	fixture.OK("exec", "--task", "first", "true")
	fixture.Set("network_allow", `["`+refused.host()+`"]`)
	testbed.Equal(t, fixture.OK("exec", "--task", "second", buildFetchCommand(fixture, refused.host())), "served /page")
	testbed.Contains(t, fixture.Berth("exec", "--task", "second", buildFetchCommand(fixture, allowed.host())).Stderr, "may not connect")
	fixture.Set("network_allow", `["`+allowed.host()+`"]`)
	testbed.Contains(t, fixture.Berth("exec", "--task", "first", buildFetchCommand(fixture, refused.host())).Stderr, "may not connect")
	testbed.Equal(t, len(listProxyPIDs(fixture)), 1)

	fixture.OK("stop", "--task", "second")
	testbed.Equal(t, fixture.OK("exec", "--task", "first", buildFetchCommand(fixture, allowed.host())), "served /page")
}

func TestOneCallRestoresTheNetworkOfEverySandbox(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	server := newWebServer(t)
	fixture.Set("network_allow", `["`+server.host()+`"]`)
	fixture.OK("exec", "--task", "called", "true")
	// The job starts its request on a signal from the host, which is no call.
	signalDir := t.TempDir()
	fixture.OK("create", "--task", "background", "--volume", signalDir+":/opt/signal")
	fixture.OK("exec", "--task", "background",
		"(until [ -e /opt/signal/go ]; do sleep 0.05; done; "+buildFetchCommand(fixture, server.host())+") >/dev/null 2>&1 &")

	pids := listProxyPIDs(fixture)
	testbed.Equal(t, len(pids), 1)
	testbed.Must(t, syscall.Kill(pids[0], syscall.SIGKILL))
	testbed.WaitUntil(t, "the proxy to exit", func() bool {
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pids[0]))
		descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pids[0]))
		return len(threads) <= 1 && len(descriptors) == 0
	})
	fixture.OK("exec", "--task", "called", "true")
	testbed.Must(t, os.WriteFile(signalDir+"/go", nil, 0o644))
	testbed.WaitUntil(t, "the background job's request", func() bool { return server.hits.Load() == 1 })
}

func TestARotatedSecretIsMaskedInARefusedHostName(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.Set("network", "allowlist", "docker_forward_env", `["API_TOKEN"]`)
	for _, value := range []string{"First-Secret-Value", "Second-Secret-Value"} {
		fixture.Env = append(fixture.Env, "API_TOKEN="+value)
		testbed.Contains(t, fixture.Berth("exec", buildFetchCommand(fixture, "$API_TOKEN.test")).Stderr,
			"may not connect to [masked:API_TOKEN].test:80")
	}
	if record := fixture.OK("audit"); strings.Contains(strings.ToLower(record), "secret-value") {
		t.Errorf("the audit record has a secret:\n%s", record)
	}
}
