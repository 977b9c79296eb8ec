package service_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/service"
	"github.com/berth/berth/internal/testbed"
)

// userManager runs this machine's systemd as nobody's user manager, in a container
// that has a control group of its own. When it exits it starts again, as at a reboot.
const userManager = `mount -t tmpfs none /sys/fs/cgroup; mkdir /sys/fs/cgroup/systemd
if [ "$0" = v1 ]; then mount -t cgroup -o none,name=systemd none /sys/fs/cgroup/systemd; else mount -t cgroup2 none /sys/fs/cgroup; fi
mkdir -p /run/systemd/system $XDG_RUNTIME_DIR $HOME; chown -R nobody $XDG_RUNTIME_DIR $HOME /sys/fs/cgroup
while setpriv --reuid nobody --regid nogroup --clear-groups /usr/lib/systemd/systemd --user --log-target=console; do :; done`

func TestSystemd(t *testing.T) {
	testbed.Need(t, "docker")
	if _, err := os.Stat("/usr/lib/systemd/systemd"); err != nil {
		testbed.Skip(t, "needs systemd's programs")
	}
	t.Parallel()
	cgroups := "v1"
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		cgroups = "v2"
	}
	const root = `/home/u/it's "100%" $odd`
	id := testbed.Docker(t, "run", "--detach", "--network", "none", "--pids-limit", "512", "--cgroupns", "private",
		"--cap-add", "SYS_ADMIN", "--security-opt", "apparmor=unconfined", "--volume", "/usr:/usr:ro", "--volume", filepath.Dir(testbed.Binary())+":/opt/bin:ro",
		"-e", "PATH=/opt/bin:/usr/bin:/usr/sbin", "-e", "HOME=/home/u", "-e", "XDG_RUNTIME_DIR=/run/u", "-e", "BERTH_HOME="+root, "-e", "BERTH_GUEST=/opt/bin",
		testbed.Debian, "sh", "-ec", userManager, cgroups)
	t.Cleanup(func() { testbed.Docker(t, "rm", "--force", id) })
	try := func(script string) testbed.Outcome {
		return testbed.Run(t, exec.Command("docker", "exec", "--user", "nobody", id, "sh", "-ec", script))
	}
	sh := func(script string) string {
		t.Helper()
		return testbed.Docker(t, "exec", "--user", "nobody", id, "sh", "-ec", script)
	}
	status := func(profile string) (s service.Status) {
		testbed.Must(t, json.Unmarshal([]byte(sh("berth gateway status --json -p "+profile)), &s))
		return s
	}
	replaced := func(script string) {
		t.Helper()
		old := status("default").PID
		try(fmt.Sprintf("PID=%d; %s", old, script))
		testbed.WaitUntil(t, "another gateway after "+script, func() bool {
			s := status("default")
			return s.State == "running" && s.PID != old && s.Manager == "systemd" && s.Desired == "running"
		})
	}
	testbed.WaitUntil(t, "systemd", func() bool { return try("systemctl --user is-system-running").Code == 0 })

	testbed.Contains(t, sh("berth gateway start"), "running for", "systemd (/home/u/.config/systemd/user/berth-gateway.")
	replaced("kill -9 $PID")

	// A worker is in the unit's control group, and must outlive it.
	sh(`berth config set backend local; berth kanban create waits --assignee default --command 'echo once >>/tmp/begun; until [ -e /tmp/go ]; do sleep 0.1; done'`)
	testbed.WaitUntil(t, "the worker", func() bool { return try("test -e /tmp/begun").Code == 0 })
	replaced("berth gateway restart")
	testbed.Equal(t, sh("touch /tmp/go; berth kanban wait --timeout 60s >&2; cat /tmp/begun"), "once")

	sh(`berth profile create bad; echo 'terminal: {timeout: soon}' >"$BERTH_HOME/profiles/bad/config.yaml"`)
	testbed.Contains(t, try("berth -p bad gateway start").Stderr, "did not start", "terminal.timeout")
	testbed.Equal(t, status("bad").State, "failed")
	testbed.Equal(t, sh("berth -p bad logs --level error | wc -l"), "1")
	sh("berth -p bad config set timeout 5; berth -p bad gateway start; berth profile rename bad mended")
	testbed.Equal(t, status("mended").State, "running")
	sh("berth -p mended gateway stop")

	replaced("systemctl --user exit")
	testbed.Equal(t, status("mended").State, "stopped")
	sh("systemctl --user stop 'berth-gateway.*'")
	testbed.Equal(t, status("default").State, "stopped")
	sh("berth profile delete mended --yes; berth gateway uninstall")
	testbed.Equal(t, sh("find ~/.config/systemd ! -type d; systemctl --user list-units --all --no-legend 'berth*'"), "")
	testbed.Equal(t, status("default").Desired, "running")
}
