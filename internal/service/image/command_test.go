package image_test

import (
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/berth/berth/internal/testbed"
)

func TestTheContainersCommand(t *testing.T) {
	needImage(t)
	for _, c := range []struct {
		flags, command []string
		code           int
		expectedText   string
	}{
		{nil, nil, 0, "Manage sandboxes:"},
		{nil, []string{"profile", "list"}, 0, "* default"},
		{nil, []string{"sh", "-c", "echo $(id -un) $(id -u) $(id -G) $HOME; exit 7"}, 7, "berth 10000 10000 /opt/data/home\n"},
		{nil, []string{"sh", "-c", "kill -9 $$"}, 137, ""},
		{nil, []string{"/no/such/program"}, 127, "/no/such/program"},
		{nil, []string{"-p", "nobody", "gateway", "run"}, 78, `there is no profile "nobody"`},
		{[]string{"-e", "BERTH_UID=me"}, []string{"true"}, 78, "BERTH_UID"},
		{[]string{"--cap-drop", "ALL"}, []string{"true"}, 126, "cannot change from root"},
	} {
		out := runToCompletion(t, c.flags, c.command...)
		if out.Code != c.code || !strings.Contains(out.Stdout+out.Stderr, c.expectedText) || c.code == 0 && out.Stderr != "" {
			t.Errorf("%q %q: %+v, expected code %d and %q", c.flags, c.command, out, c.code, c.expectedText)
		}
	}
}

func TestTheCommandHasTheTerminal(t *testing.T) {
	needImage(t)
	// Only the foreground process group may read the terminal, and only it gets Ctrl-C.
	cmd := exec.Command("docker", runArgs([]string{"--rm", "-it"}, "bash", "-c",
		`trap 'exit 9' INT; read -r line; echo "got $line" >/dev/stdout; while sleep 0.1; do :; done`)...)
	terminal, err := pty.Start(cmd)
	testbed.Must(t, err)
	defer func() { _ = terminal.Close() }()
	_, _ = io.WriteString(terminal, "hello\n")
	for seen, buffer := "", make([]byte, 256); !strings.Contains(seen, "got hello"); {
		n, err := terminal.Read(buffer)
		if seen += string(buffer[:n]); err != nil {
			t.Fatalf("%v after %q", err, seen)
		}
	}
	_, _ = io.WriteString(terminal, "\x03")
	_ = cmd.Wait()
	testbed.Equal(t, cmd.ProcessState.ExitCode(), 9)
}

func TestExecAndSignals(t *testing.T) {
	needImage(t)
	c := bootContainer(t, nil, "sh", "-c", "trap 'exit 3' TERM; echo trapped; while :; do sleep 0.1; done")
	root := c.withUser("0")

	root.sh("berth profile create dropped; BERTH_DOCKER_EXEC_AS_ROOT=0 berth -p dropped config set timeout 9")
	testbed.Equal(t, c.sh("find /opt/data /run/service ! -user berth"), "")
	testbed.Equal(t, c.sh("ps -eo user= | sort -u"), "berth")
	for _, yes := range []string{"1", "true", "YES"} {
		testbed.Equal(t, root.sh("export BERTH_HOME=/tmp/"+yes+"; BERTH_DOCKER_EXEC_AS_ROOT="+yes+" berth config set timeout 9; stat -c %U $BERTH_HOME/config.yaml"), "root")
	}
	out := root.runScript("setpriv --bounding-set -setuid berth version")
	testbed.Equal(t, out.Code, 126)
	testbed.Contains(t, out.Stderr, "BERTH_DOCKER_EXEC_AS_ROOT")

	const asRoot = "export BERTH_HOME=/tmp/1 BERTH_DOCKER_EXEC_AS_ROOT=1; "
	out = root.runScript(asRoot + "berth gateway run")
	testbed.Equal(t, out.Code, 78)
	testbed.Contains(t, out.Stderr, "BERTH_ALLOW_ROOT_GATEWAY")
	root.sh(asRoot + `BERTH_ALLOW_ROOT_GATEWAY=1 berth gateway run & until berth gateway status | grep -q 'running for'; do kill -0 $!; sleep 0.05; done; berth gateway stop; wait $!`)

	orphan := c.sh("sh -c 'sleep 0.1 >/dev/null & echo $!'")
	testbed.WaitUntil(t, "the orphan to be reaped", func() bool { return c.runScript("test -e /proc/"+orphan).Code != 0 })

	testbed.WaitUntil(t, "the trap", func() bool { return strings.Contains(c.output(), "trapped") })
	testbed.Docker(t, "stop", "--time", "60", c.id)
	testbed.Equal(t, testbed.Docker(t, "wait", c.id), "3")
}

func TestFirstBootNeverOverwrites(t *testing.T) {
	needImage(t)
	data := newVolumeFlags(t)
	with := func(auth, script string) string {
		out := runToCompletion(t, slices.Concat(data, []string{"-e", "BERTH_AUTH_JSON_BOOTSTRAP=" + auth}), "sh", "-ec", "cd /opt/data; "+script)
		testbed.Equal(t, out.Stderr, "")
		return out.Stdout
	}
	testbed.Equal(t, with(`{"key": "first"}`, `stat -c '%a %U' . auth.json .env config.yaml; echo "[$BERTH_AUTH_JSON_BOOTSTRAP]"; berth config set timeout 9; echo A=1 >.env`),
		"700 berth\n600 berth\n600 berth\n600 berth\n[]\n")
	testbed.Equal(t, with(`{"key": "second"}`, "berth config get timeout; cat .env auth.json"), "9\nA=1\n"+`{"key": "first"}`)
}

func TestRemappedUser(t *testing.T) {
	needImage(t)
	data := newVolumeFlags(t)
	first := bootContainer(t, data, "sleep", "infinity")
	first.sh(`cd /opt/data; mkdir keys; touch keys/token daytona_known_hosts; berth config set credential_files '["keys/token"]'
		berth profile create old --clone; berth profile use old; berth gateway start; berth kanban boards create side; berth kanban create one; berth profile use default`)
	const kept = "sandboxes/old/task-1/workspace/"
	first.sh("cd /opt/data; mkdir -p " + kept + "; touch " + kept + "mine " + kept + "roots")
	first.withUser("0").sh("cd /opt/data; mkdir notes; touch notes/a profiles/old/b logs/by-root; chown 55 notes/a; chown 0 " + kept +
		"roots; ln -s /etc/shadow logs/link")
	testbed.Docker(t, "stop", first.id)

	c := bootContainer(t, slices.Concat(data, []string{"-e", "BERTH_UID=1500", "-e", "BERTH_GID=1600"}), "sleep", "infinity")
	c.withUser("0").sh("berth profile create new; berth -p new gateway start")
	c.waitForState("old", "running")
	testbed.Equal(t, c.sh("echo $(id -u) $(id -g); ps -eo uid= | sort -u | xargs"), "1500 1600\n1500")
	testbed.Equal(t, c.sh(`cd /opt/data; find . /run/service /etc/shadow ! -uid 1500 -printf '%p %U\n' | sort | xargs`),
		"./notes 0 ./notes/a 55 ./profiles/old/b 0 ./"+kept+"roots 0 /etc/shadow 0")
}

func TestOwnershipIsBestEffort(t *testing.T) {
	needImage(t)
	out := runToCompletion(t, []string{"--cap-drop", "CHOWN"}, "sh", "-ec", "berth gateway start; id -u")
	testbed.Equal(t, out.Code, 0)
	testbed.Contains(t, out.Stderr, "warning: cannot change owners")
	testbed.Contains(t, out.Stdout, "running for", "10000\n")
}
