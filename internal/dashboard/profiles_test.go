package dashboard

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os/exec"
	"testing"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/service"
	"github.com/berth/berth/internal/service/logs"
	"github.com/berth/berth/internal/testbed"
)

// pressGatewayButtons starts, restarts and stops the gateway of the profile other. runBerth returns the CLI's stdout.
func pressGatewayButtons(t *testing.T, page *tab, manager string, runBerth func(args ...string) string) {
	t.Helper()
	getStatus := func() (status service.Status) {
		output := runBerth("profile", "show", "other", "--json")
		testbed.Must(t, json.Unmarshal([]byte(output), &struct{ Gateway *service.Status }{&status}))
		return status
	}
	const card = "[data-profile=other] "
	page.click("nav a", "Profiles")
	runBerth("profile", "create", "other")
	page.doubleClick(card+"button", "Start gateway")
	page.waitForText(card+".badge", "running")
	started := getStatus()
	testbed.Equal(t, started.Manager, manager)
	page.click(card+"button", "Restart")
	testbed.WaitUntil(t, "another gateway", func() bool {
		status := getStatus()
		return status.State == "running" && status.PID != started.PID
	})
	page.waitForAbsence(card+"[aria-busy=true]", "")
	page.waitForText(card+".badge", "running")
	page.click(card+"button", "Stop")
	page.waitForText(card+".badge", "stopped")
	stopped := getStatus()
	testbed.Equal(t, fmt.Sprint(stopped.Alive, " ", stopped.Desired), "false stopped")
	page.waitForText("[data-profile=default] .badge", "stopped")
	page.click(card+"a", "Logs")
	page.waitForText(".log-entry", "gateway stopped")
}

func TestGatewayButtonsWithNoServiceManager(t *testing.T) {
	t.Parallel()
	f := newBoardFixture(t)
	t.Cleanup(func() { f.Berth("--profile", "other", "gateway", "stop") })
	page := openDashboard(t, f.Fixture, "API_SERVER_PORT=0")
	pressGatewayButtons(t, page, service.None, f.OK)

	f.Write(config.Home{Root: f.Home, Profile: "other"}.DotenvPath(), "API_SERVER_ENABLED=1\n")
	page.click("nav a", "Profiles")
	page.click("[data-profile=other] button", "Start gateway")
	page.waitForText(".toast", "API_SERVER_KEY")
}

func TestGatewayButtonsUnderS6(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "chromium")
	testbed.Need(t, "image")
	container := testbed.Docker(t, "create", "--network=none", "--pids-limit=1024", "--env=BERTH_DASHBOARD=1",
		"--env=BERTH_DASHBOARD_BASIC_AUTH_PASSWORD=open sesame", "berth-test/runtime", "sleep", "infinity")
	t.Cleanup(func() { testbed.Docker(t, "rm", "--force", "--volumes", container) })
	testbed.Docker(t, "cp", testbed.Binary(), container+":/usr/local/bin/berth")
	testbed.Docker(t, "start", container)
	testbed.WaitUntil(t, "the dashboard", func() bool {
		return exec.Command("docker", "exec", container, "curl", "--silent", "http://127.0.0.1:9119/").Run() == nil
	})
	proxy := startProxyWithDialer(t, func() (net.Conn, error) { // the container has no network
		connection, relayed := net.Pipe()
		relay := exec.Command("docker", "exec", "--interactive", container,
			"bash", "-c", "exec 3<>/dev/tcp/127.0.0.1/9119; cat <&3 & cat >&3; kill $!")
		relay.Stdin = relayed
		relay.Stdout = relayed
		go func() {
			_ = relay.Run() // the page reports a connection that fails
			_ = relayed.Close()
		}()
		return connection, nil
	})
	page := newTab(t, proxy, "")
	page.navigate("/")
	page.fill("[name=username]", "admin")
	page.fill("[name=password]", "open sesame")
	page.click("button", "Sign in")
	pressGatewayButtons(t, page, service.S6, func(args ...string) string {
		return testbed.Docker(t, append([]string{"exec", "--user=berth", container, "berth"}, args...)...)
	})
	page.selectOption("[name=service]", "dashboard")
	page.waitForText(".log-entry", "signed in")
}

func TestLogIsSearchedAndPagedOnTheServer(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	page := openDashboard(t, fixture)
	page.click("nav a", "Logs")
	page.waitForText("h2", "The log is empty")
	log := slog.New(slog.NewTextHandler(logs.GatewayDir(config.Home{Root: fixture.Home, Profile: config.DefaultProfile}).Writer(), nil))
	log.Error("oldest " + markup)
	for index := range 6000 {
		log.Info(fmt.Sprintf("line %d.", index))
	}
	page.waitForText(".log-entry", "line 5999.")
	page.click("button", "Earlier lines")
	page.waitForText(".log-entry", "line 5400.")
	page.waitForAbsence(".log-entry", "line 5700.")
	page.selectOption("[name=level]", "error")
	page.waitForText(".log-entry", "oldest "+markup)
	page.selectOption("[name=level]", "")
	page.fill("[type=search]", "LINE 3.")
	page.waitUntil(`document.querySelectorAll(".log-entry").length === 1 && %s`, findElement(".log-entry", "line 3."))
}

func TestSignOutEndsTheSessionInEveryTab(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	page := openDashboard(t, fixture)
	other := page.openTab(page.base + "/#/logs")
	other.waitForText("h2", "The log is empty")
	page.click("button", "Sign out")
	page.waitForText("h1", "Sign in")
	other.waitForText(".notice", "Your session has ended")
	testbed.Equal(t, statusWith(t, page.base, page.token), http.StatusUnauthorized)
}
