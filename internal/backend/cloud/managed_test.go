package cloud_test

import (
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestManagedModalKeepsFilesAndReportsTheirLoss(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, testbed.ManagedModal)
	fixture.Set("container_cpu", "2", "container_disk", "4096", "network", "none")
	assertRejected(t, fixture.Berth("exec", "true"), "terminal.network", "modal_mode: direct")
	fixture.Set("network", "open")
	output := fixture.OK("exec", `echo saved >file; export A=1; head -c 3000000 /dev/zero; printf '\377'`)
	testbed.Equal(t, output == strings.Repeat("\x00", 3000000)+"\xff", true)
	testbed.Contains(t, getRequestJSON(t, inspectSandbox(t, fixture).ID), `"cpu":2`, `"diskMiB":4096`, `"timeoutMs":3600000`,
		`"persistentFilesystem":true`)

	fixture.OK("stop")
	testbed.Equal(t, fixture.OK("exec", `cat file; echo $A; echo unsaved >file`), "saved\n1\n")
	testbed.Docker(t, "rm", "--force", inspectSandbox(t, fixture).ID)
	assertRejected(t, fixture.Berth("exec", "true"), "without a snapshot", "is lost")
	testbed.Equal(t, fixture.OK("exec", "cat file"), "saved\n")

	sandboxID := inspectSandbox(t, fixture).ID
	fixture.OK("rm", "--purge", "--yes")
	testbed.Equal(t, containerExists(sandboxID), false)
	testbed.Equal(t, fixture.OK("exec", "ls"), "")
}

func TestManagedModalNamesARejectedToken(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, testbed.ManagedModal)
	fixture.Env = append(fixture.Env, "TOOL_GATEWAY_USER_TOKEN=expired")
	assertRejected(t, fixture.Berth("exec", "true"), "401", "invalid token", "TOOL_GATEWAY_USER_TOKEN")
}
