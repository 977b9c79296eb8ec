package dashboard

import (
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/berth/berth/internal/testbed"
)

func TestStreamSendsChangedResponses(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.OK("exec", "--task", "a", "echo text > file")
	base, token := serveDashboard(t, fixture, "127.0.0.1")
	status, _ := sendRequest(t, "GET", base+streamPath, "")
	testbed.Equal(t, status, http.StatusUnauthorized)
	options := &websocket.DialOptions{Subprotocols: []string{streamProtocol, token}}
	socket, _, err := websocket.Dial(t.Context(), base+streamPath, options) //nolint:bodyclose // the socket owns the body
	testbed.Must(t, err)
	defer func() { _ = socket.CloseNow() }()
	subscribe := func(id int, url string) {
		testbed.Must(t, wsjson.Write(t.Context(), socket, streamRequest{Type: "subscribe", ID: id, URL: url}))
	}
	// waitForEvent skips heartbeats, and the events of other subscriptions and of intermediate states.
	waitForEvent := func(id int, text string) (event streamEvent) {
		for event.ID != id || !strings.Contains(string(event.Body), text) {
			event = streamEvent{}
			testbed.Must(t, wsjson.Read(t.Context(), socket, &event))
		}
		return event
	}

	for _, url := range []string{"/api/v1/sandboxes/a/files?path=file", "/api/v1/boards/default/events", "%"} {
		subscribe(1, url)
		testbed.Equal(t, waitForEvent(1, "did not respond with JSON").Status, http.StatusBadRequest)
	}
	subscribe(2, "/api/v1/boards/default/tasks")
	waitForEvent(2, `"tasks":[]`)
	fixture.OK("kanban", "create", "from another process")
	waitForEvent(2, "from another process")

	subscribe(3, "/api/v1/sandboxes/a/jobs")
	waitForEvent(3, `"jobs":[]`)
	fixture.OK("stop", "--task", "a")
	testbed.Equal(t, waitForEvent(3, "not_running").Status, http.StatusConflict)
	testbed.Contains(t, fixture.OK("ls"), "stopped")
}

func TestPasswordSignInKeepsTheLocation(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	testbed.Need(t, "chromium")
	base, token := serveDashboard(t, fixture, "127.0.0.1", "BERTH_DASHBOARD_BASIC_AUTH_PASSWORD=long enough")
	page := newTab(t, startProxy(t, "tcp", strings.TrimPrefix(base, "http://")), "")
	page.navigate("/#/sandboxes?profile=default&search=x")
	page.fill("[name=username]", "admin")
	page.fill("[name=password]", "incorrect")
	page.click("button", "Sign in")
	page.waitForText(".notice", "do not match")
	page.fill("[name=password]", "long enough")
	page.click("button", "Sign in")
	page.waitForText("h2", "No sandbox matches")

	evaluate[bool](page, `(localStorage.setItem("berth.token", "expired"), true)`)
	page.closeConnections()
	page.waitForText(".notice", "Your session has ended")

	// An OIDC sign-in ends with a redirect that has the token in its fragment.
	page.navigate("/?redirected#token=" + token)
	page.waitForText("h1", "Overview")
	page.waitUntil(`!location.href.includes("token")`)
}

func TestPrivateSandboxOfTheDashboardCanBeRemoved(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.Set("container_persistent", "false")
	base, token := serveDashboard(t, fixture, "127.0.0.1")
	status, _ := sendRequest(t, "POST", base+"/api/v1/sandboxes?token="+token, `{"task": "a"}`)
	testbed.Equal(t, status, http.StatusCreated)
	_, plan := sendRequest(t, "POST", base+"/api/v1/plans?token="+token, `{"operation": "rm", "sandboxes": [{"task": "a"}]}`)
	deletes, _, _ := strings.Cut(plan, `"keeps"`)
	testbed.Contains(t, deletes, "/workspace")
}
