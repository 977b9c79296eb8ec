//go:build vm

package vm_test

import (
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

const (
	inUserScope = "systemd-run --quiet --user --scope "
	// printLimits prints defaultLimits in a sandbox with no settings.
	printLimits   = "berth exec 'cd /sys/fs/cgroup && cat cpu.max memory.max memory.swap.max pids.max'"
	defaultLimits = "100000 100000\n5368709120\n0\n2048\n"
)

func purgeAfterTest(t *testing.T, user string) {
	t.Cleanup(func() { mustRun(t, user, "berth rm --purge --yes") })
}

func TestLimitsDoNotDependOnTheCaller(t *testing.T) {
	setUpVM(t, true)
	purgeAfterTest(t, testUser)
	created := mustRun(t, testUser, inUserScope+printLimits)
	testbed.Equal(t, created, testbed.Outcome{Stdout: defaultLimits})
	testbed.Equal(t, mustRun(t, testUser, "berth stop >/dev/null; "+printLimits).Stdout, defaultLimits)

	// systemd resets the controllers of its tree when it reloads.
	testbed.Equal(t, mustRun(t, testUser, "systemctl --user daemon-reload; "+printLimits).Stdout, defaultLimits)

	// A caller that lacks the session's variables, as cron does, changes the limits while a process runs.
	const changedLimits = "50000 100000\n134217728\n0\n2048\n"
	resized := mustRun(t, testUser, `berth exec 'sleep 600 &'
		env -u XDG_RUNTIME_DIR -u DBUS_SESSION_BUS_ADDRESS berth create --cpu 0.5 --memory 128 >/dev/null
		systemctl --user daemon-reload; `+printLimits)
	testbed.Equal(t, resized.Stdout, changedLimits)
	testbed.Equal(t, mustRun(t, testUser, "berth stop >/dev/null; env -u XDG_RUNTIME_DIR "+printLimits).Stdout, changedLimits)

	mustRun(t, testUser, "berth stop")
	testbed.WaitUntil(t, "the sandbox's cgroup to be removed", func() bool {
		return mustRun(t, "root", "find /sys/fs/cgroup -name 'berth-*'").Stdout == ""
	})
}

func TestSandboxOutlivesItsCaller(t *testing.T) {
	setUpVM(t, true)
	for user, systemdRun := range map[string]string{testUser: "systemd-run --user", "root": "systemd-run"} {
		purgeAfterTest(t, user)
		// When the service ends, systemd kills what is left in its cgroup.
		mustRun(t, user, systemdRun+" --wait --setenv BERTH_GUEST --setenv HOME berth exec 'sleep 600 &'")
		mustRun(t, "root", "loginctl list-sessions --no-legend | awk '$3 == \"tester\" {print $1}' | xargs -r loginctl terminate-session || true")
		testbed.Equal(t, mustRun(t, user, "berth exec 'pgrep -c sleep'; "+printLimits), testbed.Outcome{Stdout: "1\n" + defaultLimits})
	}
}

func TestCreationWithoutLingerNamesIt(t *testing.T) {
	setUpVM(t, false)
	purgeAfterTest(t, testUser)
	created := mustRun(t, testUser, inUserScope+"berth exec 'X=kept; sleep 600 &'")
	testbed.Contains(t, created.Stderr, "loginctl enable-linger")
	testbed.WaitUntil(t, "the user's manager to stop after the logout", func() bool {
		return mustRun(t, "root", "systemctl show --value --property ActiveState user@1000.service").Stdout == "inactive\n"
	})
	restarted := mustRun(t, testUser, printLimits+"; berth exec 'echo $X'")
	testbed.Equal(t, restarted.Stdout, defaultLimits+"kept\n")

	// A caller with no login has no manager. It is told which limit is lost, and keeps the others.
	mustRun(t, testUser, "berth stop")
	unmanaged := mustRun(t, "root", `systemctl stop user@1000.service
		setpriv --reuid tester --regid tester --init-groups env HOME=/home/tester berth exec 'cat /sys/fs/cgroup/memory.max; ulimit -u'`)
	testbed.Equal(t, unmanaged.Stdout, "5368709120\n2048\n")
	testbed.Contains(t, unmanaged.Stderr, "container_cpu", "loginctl enable-linger")
	if strings.Contains(unmanaged.Stderr, "container_memory") {
		t.Errorf("the memory limit is reported as lost: %s", unmanaged.Stderr)
	}

	// The guest's monitor enforces it.
	killed := mustRun(t, testUser, `berth create --memory 32 >/dev/null
		berth exec 'python3 -Sc "import time; data = bytes([1]) * (128 << 20); time.sleep(60)"; echo $?'`)
	testbed.Equal(t, killed.Stdout, "137\n")
	testbed.Contains(t, killed.Stderr, "killed at the sandbox's memory limit")
}

func TestLimitsHoldWhenSystemdRefusesTheScope(t *testing.T) {
	setUpVM(t, true)
	purgeAfterTest(t, "root")
	created := mustRun(t, "root", `unshare --mount sh -c 'mount --bind /bin/false /usr/bin/busctl && berth create'`)
	testbed.Contains(t, created.Stderr, "systemd did not create a scope")
	testbed.Equal(t, mustRun(t, "root", printLimits).Stdout, defaultLimits)
}
