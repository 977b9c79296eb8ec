package ssh_test

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestIdleMastersLeaveSessionsForOtherSandboxes(t *testing.T) {
	const defaultMaxSessions = 10
	fixture := testbed.On(t, "ssh")
	line := fixture.NewLine(testbed.SSHPath("config"))
	fixture.Set("ssh_config", line.Path, "connection_persist_seconds", "600")
	for index := range defaultMaxSessions + 1 {
		fixture.OK("exec", "--task", strconv.Itoa(index), "true")
	}
	testbed.Equal(t, line.ResetConnections(), 1)
}

func TestClientRunsInDirectoryOfItsConfig(t *testing.T) {
	fixture := testbed.On(t, "ssh")
	config := fixture.Write("settings/config", "UserKnownHostsFile relative_hosts\nInclude "+testbed.SSHPath("config"))
	fixture.Set("ssh_config", config)
	fixture.OK("exec", "true")
	_, err := os.Stat(filepath.Join(filepath.Dir(config), "relative_hosts"))
	testbed.Must(t, err)
}
