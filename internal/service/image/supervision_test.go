package image_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestServicesOfProfiles(t *testing.T) {
	needImage(t)
	c := bootContainer(t, nil, "gateway", "run")

	t.Run("come and go", func(t *testing.T) {
		c := c.in(t)
		c.sh("berth profile create coder")
		testbed.Equal(t, c.sh("ls /run/service | xargs; s6-svstat -o up /run/service/gateway-coder"), "gateway-coder gateway-default\nfalse")
		testbed.Contains(t, c.runScript("berth -p coder gateway restart").Stderr, "the gateway is stopped")
		testbed.Contains(t, c.sh("berth -p coder gateway start"), "running for", "s6 (/run/service/gateway-coder)")
		first := c.getStatus("coder")
		c.sh("berth -p coder gateway start")
		testbed.Equal(t, c.getStatus("coder").PID, first.PID)
		c.sh("berth -p coder gateway restart")
		if s := c.getStatus("coder"); s.PID == first.PID || s.State != "running" || s.Desired != "running" {
			t.Errorf("after a restart: %+v", s)
		}
		c.killGateway("coder")

		testbed.Contains(t, c.output(), "gateway-coder: ", "gateway started")
		if log := c.sh("cat /opt/data/logs/gateways/coder/current"); !regexp.MustCompile(`(?m)^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+  .*gateway started`).MatchString(log) {
			t.Errorf("the log is %q", log)
		}
		testbed.Contains(t, c.sh("berth -p coder logs"), "INFO  gateway started profile=coder")
		testbed.Contains(t, c.sh("pgrep -af '^s6-log.*coder'"), "n10 s1000000")

		c.sh("berth profile rename coder writer")
		testbed.Equal(t, c.getStatus("writer").State, "running")
		testbed.Contains(t, c.sh("berth -p writer logs"), "profile=coder", "profile=writer")
		c.sh("berth profile delete writer --yes")
		testbed.Equal(t, c.sh("ls /run/service /opt/data/logs/gateways /opt/data/profiles | grep -E 'coder|writer' || true; pgrep -af 'code[r]|write[r]' | grep -v pgrep || true"), "")
	})

	t.Run("bad settings fail once", func(t *testing.T) {
		c := c.in(t)
		c.sh("berth profile create bad; echo 'terminal: {timeout: soon}' >/opt/data/profiles/bad/config.yaml")
		out := c.runScript("berth -p bad gateway start")
		testbed.Equal(t, out.Code, 125)
		testbed.Contains(t, out.Stderr, "did not start", "config.yaml:1: terminal.timeout")
		testbed.Contains(t, c.sh("berth -p bad gateway status"), "failed", "terminal.timeout")
		testbed.Equal(t, c.sh("s6-svstat -o up,wantedup /run/service/gateway-bad; berth -p bad logs --level error | wc -l"), "false false\n1")
		testbed.Contains(t, c.sh("berth -p bad config set timeout 5; berth -p bad gateway start"), "running for")
	})

	t.Run("crashes back off", func(t *testing.T) {
		c := c.in(t)
		c.sh("berth profile create shaky; berth -p shaky gateway start")
		c.killGateway("shaky")
		c.killGateway("shaky")
		c.sh(fmt.Sprint("kill -9 ", c.getStatus("shaky").PID))
		testbed.WaitUntil(t, "a longer pause", func() bool { return strings.Contains(c.sh("berth -p shaky logs"), "starting again in 4s") })
		testbed.Contains(t, c.sh("berth -p shaky logs --level warn"), "starting again in 2s")
		testbed.Contains(t, c.sh("berth -p shaky gateway stop"), "stopped")
		testbed.Equal(t, c.sh("s6-svstat -o up,wantedup /run/service/gateway-shaky"), "false false")
	})
}

func TestBootRestoresWhatWasStarted(t *testing.T) {
	needImage(t)
	c := bootContainer(t, nil, "gateway", "run")
	c.sh(`for p in up down never damaged; do berth profile create $p; done
		berth -p up gateway start; berth -p down gateway start; berth -p down gateway stop; echo '{' >/opt/data/profiles/damaged/gateway_state.json`)
	c.waitForState("default", "running")
	reboot := func(signal, code string) string {
		testbed.Docker(t, "kill", "--signal", signal, c.id)
		testbed.Equal(t, testbed.Docker(t, "wait", c.id), code)
		testbed.Docker(t, "start", c.id)
		c.waitForState("up", "running")
		testbed.Equal(t, c.sh("for p in down never damaged; do s6-svstat -o wantedup /run/service/gateway-$p; done | xargs"), "false false false")
		log := c.sh("tail -5 /opt/data/logs/container-boot.log")
		return regexp.MustCompile(`(?m)^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ `).ReplaceAllString(log, "")
	}
	const others = `
profile=damaged prior_state=damaged action=registered
profile=down prior_state=stopped action=registered
profile=never prior_state=none action=registered
profile=up prior_state=running action=started`
	testbed.Equal(t, reboot("TERM", "0"), "profile=default prior_state=stopped action=started"+others)
	testbed.Contains(t, c.sh("berth -p up logs"), "gateway stopped")
	c.waitForState("default", "running")
	c.sh("berth gateway stop")
	testbed.Equal(t, reboot("KILL", "137"), "profile=default prior_state=stopped action=registered"+others)
	testbed.Equal(t, c.getStatus("default").State, "stopped")
}

func TestOtherWaysToStart(t *testing.T) {
	needImage(t)
	for name, flags := range map[string][]string{
		"berth": {"--init", "--read-only", "--tmpfs", "/run", "--tmpfs", "/tmp"},
		"1234":  {"--user", "1234", "--cap-drop", "ALL"},
	} {
		c := bootContainer(t, flags, "gateway", "run").withUser(name)
		c.sh("berth profile create p; berth -p p gateway start")
		c.killGateway("p")
		testbed.Equal(t, c.waitForState("default", "running").Manager, "s6")
		if strings.Contains(c.output(), "warning") {
			t.Errorf("%q: %s", flags, c.output())
		}
		testbed.Docker(t, "stop", "--time", "60", c.id)
		testbed.Equal(t, testbed.Docker(t, "wait", c.id), "0")
	}
}

func TestSecondSupervisor(t *testing.T) {
	needImage(t)
	data := newVolumeFlags(t)
	c := bootContainer(t, append([]string{"--hostname", "the-first"}, data...), "gateway", "run")
	before := c.waitForState("default", "running")

	out := runToCompletion(t, append([]string{"-e", "BERTH_UID=1500"}, data...), "true")
	testbed.Equal(t, out.Code, 125)
	out = runToCompletion(t, data, "gateway", "run")
	testbed.Equal(t, out.Code, 78)
	testbed.Equal(t, strings.Count(out.Stdout+out.Stderr, "\n"), 1)
	testbed.Contains(t, out.Stderr, "the-first")

	out = runToCompletion(t, data, "sh", "-c", "berth profile list; pgrep s6; berth gateway run")
	testbed.Equal(t, out.Code, 78)
	testbed.Equal(t, strings.Count(out.Stdout, "\n"), 2)
	testbed.Contains(t, out.Stderr, "the-first", "already has a gateway")
	testbed.Equal(t, c.getStatus("default").PID, before.PID)
}

func TestDashboardService(t *testing.T) {
	needImage(t)
	open := bootContainer(t, []string{"-e", "BERTH_DASHBOARD=1"}, "sleep", "infinity")
	testbed.WaitUntil(t, "the dashboard to stay down", func() bool {
		return open.sh("berth logs dashboard") != "" && open.sh("s6-svstat -o up,wantedup /run/service/dashboard") == "false false"
	})
	testbed.Equal(t, strings.Count(open.sh("berth logs dashboard"), "BERTH_DASHBOARD_BASIC_AUTH_PASSWORD"), 1)

	c := bootContainer(t,
		[]string{"-e", "BERTH_DASHBOARD=1", "-e", "BERTH_DASHBOARD_PORT=9200", "-e", "BERTH_DASHBOARD_BASIC_AUTH_PASSWORD=long enough to be one"},
		"sleep", "infinity")
	answers := func() bool { return c.runScript("curl --silent http://127.0.0.1:9200/").Code == 0 }
	const pid = "$(s6-svstat -o pid /run/service/dashboard)"
	testbed.WaitUntil(t, "the dashboard", answers)
	first := c.sh("echo " + pid + "; kill -9 " + pid)
	testbed.WaitUntil(t, "another dashboard", func() bool { return c.sh("echo "+pid) != first && answers() })
	testbed.Contains(t, c.output(), "dashboard: ")

	// Its buttons control a gateway.
	session := c.sh(`berth profile create p; curl -sSf http://127.0.0.1:9200/auth/password -d '{"username": "admin", "password": "long enough to be one"}' | cut -d'"' -f4`)
	press := func(verb string) string {
		return c.sh("curl -sS -w '%{http_code}' -X POST -H 'Authorization: Bearer " + session + "' 'http://127.0.0.1:9200/api/v1/gateway/" + verb + "?profile=p'")
	}
	testbed.Contains(t, press("restart"), "the gateway is stopped", "\n409")
	testbed.Contains(t, press("start"), `"state":"running"`, `"manager":"s6"`)
	started := c.getStatus("p").PID
	testbed.Contains(t, press("restart"), `"state":"running"`)
	testbed.Equal(t, c.getStatus("p").PID == started, false)
	testbed.Contains(t, press("stop"), `"state":"stopped"`, `"desired_state":"stopped"`)
}

func TestAProfilesOwnKeyWins(t *testing.T) {
	needImage(t)
	c := bootContainer(t, []string{"-e", "API_SERVER_ENABLED=1", "-e", "API_SERVER_KEY=of-the-container", "-e", "API_SERVER_PORT=9000"},
		"gateway", "run")
	c.sh("berth profile create p; echo API_SERVER_KEY=of-the-profile >/opt/data/profiles/p/.env; berth -p p gateway start")
	c.waitForState("default", "running")
	testbed.Equal(t, c.sh(`for port in 9000 $(cat /opt/data/profiles/p/api_port); do for key in container profile; do
		curl -s -o /dev/null -w '%{http_code}\n' -H "Authorization: Bearer of-the-$key" http://127.0.0.1:$port/api/v1/boards; done; done | xargs`), "200 401 401 200")
}

// groupSocket relays to the engine through a socket that only its group may use, as Docker's usually is.
func groupSocket(t *testing.T) string {
	testbed.NeedRoot(t)
	path := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", path)
	testbed.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	testbed.Must(t, os.Chown(path, 0, 4444))
	testbed.Must(t, os.Chmod(path, 0o660))
	relay := func(to, from net.Conn) { _, _ = io.Copy(to, from); _ = to.(*net.UnixConn).CloseWrite() }
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if engine, err := net.Dial("unix", strings.TrimPrefix(os.Getenv("DOCKER_HOST"), "unix://")); err == nil {
				go relay(engine, client)
				go func() { relay(client, engine); _, _ = client.Close(), engine.Close() }()
			}
		}
	}()
	return path
}

func TestSandboxesFromInside(t *testing.T) {
	needImage(t)
	// A state root of its own keeps its sandboxes apart from those of other runs on the engine.
	root := "BERTH_HOME=/opt/data/" + strings.Split(tag, ":")[1]
	c := bootContainer(t, slices.Concat([]string{"--volume", groupSocket(t) + ":/var/run/docker.sock", "-e", root}), "gateway",
		"run").withUser("0")
	t.Cleanup(func() { c.sh("berth rm --purge --yes") })
	c.sh("berth config set docker_image " + testbed.Busybox + "; berth exec 'cd /tmp; A=kept; echo file >/workspace/f'")
	testbed.Equal(t, c.sh("berth exec 'echo $PWD $A $(cat /workspace/f); test ! -e /etc/berth-image'"), "/tmp kept file")

	c.sh("berth profile create here; berth -p here config set backend local; berth -p here exec 'A=local'")
	testbed.Equal(t, c.sh("berth -p here exec 'echo $A $(id -un); test -e /etc/berth-image'"), "local berth")

	// A task's worker outlives the gateway that started it.
	c.sh(`berth kanban create waits --assignee here --command 'touch /tmp/begun; until [ -e /tmp/go ]; do sleep 0.1; done; echo once >>/tmp/ran'`)
	testbed.WaitUntil(t, "the worker", func() bool { return c.runScript("test -e /tmp/begun").Code == 0 })
	testbed.Equal(t, c.sh("berth gateway restart >&2; touch /tmp/go; berth kanban wait --timeout 60s >&2; cat /tmp/ran"), "once")
	testbed.Contains(t, c.sh("berth kanban list --json"), `"status":"done"`, `"consecutive_failures":0`)
}
