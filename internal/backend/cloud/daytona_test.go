package cloud_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func TestDaytonaVersion2(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "daytona")
	fixture.OK("exec", "echo one >file")
	onV0 := inspectSandbox(t, fixture).ID

	// A sandbox stays on its platform until it is recreated.
	withV0 := fixture.Env
	fixture.Env = append(fixture.Env, "DAYTONA_V2_API_URL="+strings.TrimSuffix(os.Getenv("DAYTONA_API_URL"), "/api")+"/v2")
	testbed.Equal(t, inspectSandbox(t, fixture).ID, onV0)
	fixture.Set("container_cpu", "3", "container_memory", "1g", "network", "allowlist", "network_allow", `["*.example.test", "192.0.2.1"]`)
	fixture.OK("recreate", "--yes")
	testbed.Equal(t, containerExists(onV0), false)
	onV2 := inspectSandbox(t, fixture).ID
	testbed.Contains(t, getRequestJSON(t, onV2), `"cores_max":1.5`, `"memory_max_mib":1024`, `"persistent":true`, `"on_timeout":"stop"`,
		`"timeout_seconds":86400`, `"idle_expiry_seconds":-1`,
		`"block_all":true,"allow_cidrs":["192.0.2.1/32"],"allow_domains":["*.example.test"]`)

	// A caller without the variable reaches it too.
	fixture.Env = withV0
	fixture.OK("exec", "echo two >/opt/installed")
	fixture.OK("stop")
	testbed.Equal(t, inspectSandbox(t, fixture).State, berth.Stopped)
	testbed.Equal(t, fixture.OK("exec", "cat file /opt/installed"), "one\ntwo\n")
	fixture.OK("rm", "--purge", "--yes")
	testbed.Equal(t, containerExists(onV2), false)
}

func callDaytonaAPI(t *testing.T, method, sandboxPath string) {
	t.Helper()
	url := os.Getenv("DAYTONA_API_URL") + "/sandbox/" + sandboxPath
	request, err := http.NewRequestWithContext(t.Context(), method, url, http.NoBody) //nolint:gosec // the testbed sets the variable
	testbed.Must(t, err)
	request.Header.Set("Authorization", "Bearer "+os.Getenv("DAYTONA_API_KEY"))
	response, err := http.DefaultClient.Do(request) //nolint:gosec // as above
	testbed.Must(t, err)
	testbed.Must(t, response.Body.Close())
	testbed.Equal(t, response.StatusCode, http.StatusOK)
}

func TestDaytonaStopArchiveKeepsNoShellAfterRemoval(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "daytona")
	fixture.OK("exec", "echo work >file; echo home >~/$(printf %0200d 0); export A=1")
	callDaytonaAPI(t, http.MethodPost, inspectSandbox(t, fixture).ID+"/ttl/60")
	fixture.OK("stop")
	fixture.OK("rm", "--yes")
	testbed.Equal(t, fixture.OK("exec", `cat file ~/000*; echo "[$A]"`), "work\nhome\n[]\n")
}

func TestDaytonaTimeToLiveLosesNoStoppedFiles(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "daytona")
	fixture.OK("exec", "echo work >file")
	id := inspectSandbox(t, fixture).ID
	callDaytonaAPI(t, http.MethodPost, id+"/ttl/60")
	fixture.OK("stop")
	testbed.Contains(t, fixture.Berth("exec", "echo more >>file; export A=1").Stderr, "daytona will destroy this sandbox at 20")
	fixture.OK("stop")

	callDaytonaAPI(t, http.MethodDelete, id)
	testbed.WaitUntil(t, "the sandbox to be destroyed", func() bool { return !containerExists(id) })
	testbed.Equal(t, fixture.OK("exec", "cat file; echo $A"), "work\nmore\n1\n")
}

func TestDaytonaAllowlistLimits(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "daytona")
	var addresses []string
	for host := range 11 {
		addresses = append(addresses, fmt.Sprintf(`"192.0.2.%d"`, host))
	}
	for entries, reason := range map[string]string{strings.Join(addresses, ","): "at most 10", `"2001:db8::1"`: "only IPv4"} {
		fixture.Set("network", "allowlist", "network_allow", "["+entries+"]")
		assertRejected(t, fixture.Berth("exec", "true"), "network_allow", reason)
		testbed.Equal(t, fixture.OK("ls", "--json"), "[]\n")
	}
}
