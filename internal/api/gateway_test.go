package api

import (
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/testbed"
)

func TestEveryRouteNeedsTheKey(t *testing.T) {
	t.Parallel()
	c := serveSite(t, testbed.On(t, "local"))
	lines := []string{"GET /", "POST /mcp", "GET /mcp", "DELETE /mcp", "POST /health", "GET /health/../api/v1/sandboxes", "GET /api/v1/unknown", "OPTIONS /api/v1/sandboxes"}
	for _, r := range listRoutes() {
		lines = append(lines, r.method+" "+Prefix+regexp.MustCompile(`\{\w+\}`).ReplaceAllString(r.path, "default"))
	}
	sendRequest := func(line, authorization string) apiResponse {
		method, path, _ := strings.Cut(line, " ")
		req, err := http.NewRequestWithContext(t.Context(), method, c.url+path+"?key="+testKey, strings.NewReader(`{"task":"x"}`))
		testbed.Must(t, err)
		if authorization != "" {
			req.Header.Set("Authorization", authorization)
		}
		return c.do(req)
	}
	for _, line := range lines {
		for _, authorization := range []string{"", "Bearer", "Bearer wrong-key", "Bearer " + testKey[:8], "Bearer " + testKey + "x", "Basic " + testKey, testKey} {
			if a := sendRequest(line, authorization); a.status != http.StatusUnauthorized || a.get("code") != "unauthorized" ||
				a.header.Get("WWW-Authenticate") == "" {
				t.Errorf("%s with %q: got %d %s", line, authorization, a.status, a.text)
			}
		}
	}
	testbed.Equal(t, c.call(200, "GET /sandboxes", nil).get("sandboxes.#"), "0")
	testbed.Equal(t, sendRequest("GET /health", "").text+sendRequest("GET /api/v1/health", "").text, strings.Repeat(`{"status":"ok"}`+"\n", 2))

	// A new key applies at once, and without a good one no one gets in.
	opens := func(key string) bool {
		return sendRequest("GET /api/v1/health/", "bearer "+key).status != http.StatusUnauthorized
	}
	c.fixture.Write(c.fixture.Home+"/.env", "API_SERVER_ENABLED=1\nAPI_SERVER_KEY=the-second-key\n")
	testbed.WaitUntil(t, "the new key", func() bool { return opens("the-second-key") })
	testbed.Equal(t, opens(testKey), false)
	c.fixture.Write(c.fixture.Home+"/.env", "API_SERVER_ENABLED=1\nAPI_SERVER_KEY=short\n")
	testbed.WaitUntil(t, "the fault to show", func() bool {
		return strings.Contains(c.fixture.Berth("gateway", "status").Stdout, "at least 8 characters")
	})
	testbed.Equal(t, opens("the-second-key") || opens("short") || opens(""), false)
}

func TestBadSettingsStopTheGateway(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "local")
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	defer func() { _ = taken.Close() }()
	for _, c := range []struct {
		setting, named string
		code           int
	}{
		{"API_SERVER_KEY=", varKey, 78}, {"API_SERVER_KEY=1234567", varKey, 78}, {"API_SERVER_ENABLED=perhaps", varEnabled, 78},
		{"API_SERVER_PORT=70000", varPort, 78}, {fmt.Sprint("API_SERVER_PORT=", taken.Addr().(*net.TCPAddr).Port), varPort, 125},
	} {
		fixture.Env = []string{"API_SERVER_ENABLED=true", "API_SERVER_PORT=0", "API_SERVER_KEY=" + testKey, c.setting}
		out := fixture.Berth("gateway", "run")
		testbed.Equal(t, out.Code, c.code)
		testbed.Contains(t, out.Stderr, c.named)
	}
}

func TestProfilesKeepPortsOfTheirOwn(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "local")
	fixture.Env = []string{"API_SERVER_ENABLED=true", "API_SERVER_KEY=" + testKey}
	fixture.OK("profile", "create", "one")
	fixture.OK("profile", "create", "two")
	first := runGateway(t, fixture, "one")
	testbed.Contains(t, fixture.OK("-p", "one", "gateway", "status"), first.url)
	testbed.Contains(t, first.url, "http://127.0.0.1:8")

	// Stopping does not wait for a client that follows, and tells it.
	next := first.followEvents(first.newRequest(t.Context(), "GET /boards/default/events", nil))
	first.stop()
	testbed.Equal(t, next().get("code"), "unavailable")
	testbed.Equal(t, runGateway(t, fixture, "one").url, first.url)

	// The port that a profile would take is passed over if a stopped one has it.
	two := config.Home{Root: fixture.Home, Profile: "two"}
	second := runGateway(t, fixture, "two")
	second.stop()
	fixture.Write(fixture.Home+"/profiles/one/"+portFile, fmt.Sprint(readStoredPort(two)))
	fixture.Write(two.Dir()+"/"+portFile, "")
	if again := runGateway(t, fixture, "two"); again.url == second.url || again.url == first.url {
		t.Errorf("two profiles share %s", again.url)
	}
}
