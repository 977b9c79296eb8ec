package e2b_test

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/e2b"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/testbed"
)

const apiKey = "e2b_0123456789abcdef"

// controlPlane calls a Handler in this process. Its template is a plain image, which has no `user` account.
type controlPlane struct {
	t       *testing.T
	fixture *testbed.Fixture
	handler *e2b.Handler
	stop    func()
}

func newControlPlane(t *testing.T, settings ...string) *controlPlane {
	t.Helper()
	t.Parallel()
	plane := &controlPlane{t: t, fixture: testbed.NewFixture(t)}
	plane.fixture.AddImage(testbed.Busybox)
	plane.fixture.Set(append(settings, "e2b.base_image", testbed.Busybox)...)
	plane.start()
	return plane
}

func (p *controlPlane) start() {
	sandboxManager := manager.New(config.Home{Root: p.fixture.Home, Profile: config.DefaultProfile})
	handler := e2b.New(sandboxManager, e2b.Options{Key: apiKey, Domain: "e2b.localhost:80", Log: io.Discard})
	p.handler = handler
	p.stop = sync.OnceFunc(func() {
		handler.Close()
		sandboxManager.Close()
	})
	p.t.Cleanup(p.stop)
}

type response struct {
	SandboxID    string `json:"sandboxID"`
	AccessToken  string `json:"envdAccessToken"`
	TrafficToken string `json:"trafficAccessToken"`
	State        string `json:"state"`
	text         string
	header       http.Header
}

// expectStatus sends "METHOD URL" with the key, which headerPairs may replace.
func (p *controlPlane) expectStatus(status int, line, body string, headerPairs ...string) response {
	p.t.Helper()
	method, target, _ := strings.Cut(line, " ")
	request := httptest.NewRequestWithContext(p.t.Context(), method, target, strings.NewReader(body))
	request.Header.Set("X-API-Key", apiKey)
	for index := 0; index+1 < len(headerPairs); index += 2 {
		request.Header.Set(headerPairs[index], headerPairs[index+1])
	}
	recorder := httptest.NewRecorder()
	p.handler.ServeHTTP(recorder, request)
	if recorder.Code != status {
		p.t.Errorf("%s %.200s: got %d, expected %d: %s", line, body, recorder.Code, status, recorder.Body)
	}
	result := response{text: recorder.Body.String(), header: recorder.Header()}
	_ = json.Unmarshal(recorder.Body.Bytes(), &result) // not every body is an object
	return result
}

func (p *controlPlane) createSandbox(headerPairs ...string) response {
	p.t.Helper()
	return p.expectStatus(http.StatusCreated, "POST /v2/sandboxes", `{"templateID": "base"}`, headerPairs...)
}

func formatSignedURL(token, operation, path string) string {
	digest := sha256.Sum256([]byte(path + ":" + operation + "::" + token))
	return "/files?" + url.Values{"path": {path}, "signature": {"v1_" + base64.RawStdEncoding.EncodeToString(digest[:])}}.Encode()
}

func TestEveryRouteNeedsItsOwnCredential(t *testing.T) {
	p := newControlPlane(t)
	first := p.createSandbox()
	second := p.createSandbox()
	for _, line := range []string{"GET /v2/sandboxes", "DELETE /sandboxes/" + first.SandboxID, "GET /snapshots", "POST /v3/templates"} {
		p.expectStatus(http.StatusUnauthorized, line, "", "X-API-Key", "")
		p.expectStatus(http.StatusUnauthorized, line, "", "X-API-Key", first.AccessToken)
	}
	p.expectStatus(http.StatusUnauthorized, "PUT /templates/uploads/"+strings.Repeat("0", 64), "")

	envdURL := "http://49983-" + first.SandboxID + ".e2b.localhost"
	interpreterURL := "http://49999-" + first.SandboxID + ".e2b.localhost"
	p.expectStatus(http.StatusOK, "GET "+envdURL+"/files?path=/etc/group", "", "X-Access-Token", first.AccessToken)
	for _, line := range []string{"GET " + envdURL + "/files?path=/etc/group", "POST " + interpreterURL + "/execute"} {
		p.expectStatus(http.StatusUnauthorized, line, "")
		p.expectStatus(http.StatusUnauthorized, line, "", "X-Access-Token", second.AccessToken, "E2b-Sandbox-Id", second.SandboxID)
		p.expectStatus(http.StatusUnauthorized, line, "", "X-Access-Token", first.TrafficToken, "E2b-Traffic-Access-Token", first.TrafficToken)
	}
	p.expectStatus(http.StatusUnauthorized, "GET "+interpreterURL+"/contexts", "", "E2b-Traffic-Access-Token", second.TrafficToken)

	preflight := p.expectStatus(http.StatusNoContent, "OPTIONS "+envdURL+"/files", "", "Origin", "https://app.test")
	testbed.Equal(t, preflight.header.Get("Access-Control-Allow-Origin"), "*")

	signedURL := formatSignedURL(first.AccessToken, "read", "/etc/group")
	testbed.Contains(t, p.expectStatus(http.StatusOK, "GET "+signedURL, "").text, "root:x:0:")
	p.expectStatus(http.StatusUnauthorized, "POST "+signedURL, "")
	p.expectStatus(http.StatusUnauthorized, "GET "+signedURL+"&username=root", "")
	p.expectStatus(http.StatusUnauthorized, "GET "+strings.Replace(signedURL, "group", "passwd", 1), "")
	p.expectStatus(http.StatusUnauthorized, "GET "+signedURL, "", "E2b-Sandbox-Id", second.SandboxID)
	testbed.Contains(t, p.expectStatus(http.StatusOK, "GET "+signedURL, "", "E2b-Sandbox-Port", "49999").text, "root:x:0:")

	// A sandbox that E2B's API did not create is invisible to it, even under a task that looks like an ID.
	task := strings.Repeat("a", len(first.SandboxID))
	p.fixture.OK("create", "--task", task, "--backend", "native")
	p.expectStatus(http.StatusNotFound, "DELETE /sandboxes/"+task, "")
	p.expectStatus(http.StatusBadGateway, "GET http://8000-"+task+".e2b.localhost/", "")
	testbed.Equal(t, strings.Contains(p.expectStatus(http.StatusOK, "GET /v2/sandboxes", "").text, task), false)
}

func TestUnsupportedAndInvalidRequestsCreateNothing(t *testing.T) {
	p := newControlPlane(t, "network", "allowlist", "network_allow", `["listed.test"]`)
	for fields, cause := range map[string]string{
		`"volumeMounts": [{"name": "a", "path": "/a"}]`:     "volumeMounts",
		`"iam": {"tokens": {}}`:                             "iam",
		`"pausedRetentionSeconds": 3600`:                    "pausedRetentionSeconds",
		`"network": {"rules": {"a.test": []}}`:              "network.rules",
		`"network": {"egressProxy": {"address": "a.test"}}`: "network.egressProxy",
		`"network": {"exposeLocalhostPorts": false}`:        "exposeLocalhostPorts",
		`"network": {"blockEverything": true}`:              "blockEverything",
		`"network": {"denyOut": ["a.test"]}`:                "only addresses",
		`"network": {"allowOut": ["listed.test"]}`:          "denyOut must have",
		`"timeout": -1`:           "negative",
		`"envVars": {"A=B": "c"}`: "variable",
		`"metadata": {"a": "` + strings.Repeat("b", 5000) + `"}`: "4096",
	} {
		rejected := p.expectStatus(http.StatusBadRequest, "POST /v2/sandboxes", `{"templateID": "base", `+fields+`}`)
		testbed.Contains(t, rejected.text, `"code":400`, cause)
		testbed.Equal(t, rejected.header.Get("Should-Retry"), "false")
	}
	looserRequest := `{"templateID": "base", "network": {"denyOut": ["0.0.0.0/0"], "allowOut": ["other.test"]}}`
	p.expectStatus(http.StatusForbidden, "POST /v2/sandboxes", looserRequest)
	p.expectStatus(http.StatusNotFound, "POST /v2/sandboxes", `{"templateID": "../unknown"}`)
	p.expectStatus(http.StatusNotImplemented, "POST /volumes", `{"name": "a"}`)
	p.expectStatus(http.StatusBadRequest, "GET /v2/sandboxes?limit=-1", "")
	p.expectStatus(http.StatusNotFound, "DELETE /templates/"+url.PathEscape(testbed.Busybox), "")
	sandboxes, err := berth.List(t.Context(), p.fixture.Options())
	testbed.Must(t, err)
	testbed.Equal(t, len(sandboxes), 0)
}

func TestStateAndIdempotencyKeysSurviveARestart(t *testing.T) {
	p := newControlPlane(t, "max_sandboxes", "2")
	paused := p.createSandbox()
	p.expectStatus(http.StatusNoContent, "POST /sandboxes/"+paused.SandboxID+"/pause", "")
	responses := make([]response, 3)
	var requests sync.WaitGroup
	for index := range responses {
		requests.Go(func() { responses[index] = p.createSandbox("Idempotency-Key", "a") })
	}
	requests.Wait()

	p.stop()
	p.start()
	replayed := p.createSandbox("Idempotency-Key", "a")
	for _, earlier := range responses {
		testbed.Equal(t, earlier.text, replayed.text)
	}
	mismatch := p.expectStatus(http.StatusConflict, "POST /v2/sandboxes", `{"templateID": "base", "timeout": 9}`, "Idempotency-Key", "a")
	testbed.Contains(t, mismatch.text, "idempotency_request_mismatch")
	p.expectStatus(http.StatusTooManyRequests, "POST /v2/sandboxes", `{"templateID": "base"}`)

	p.expectStatus(http.StatusNoContent, "DELETE /sandboxes/"+replayed.SandboxID, "")
	testbed.Equal(t, p.expectStatus(http.StatusOK, "GET /sandboxes/"+paused.SandboxID, "").State, "paused")
	resumed := p.expectStatus(http.StatusCreated, "POST /sandboxes/"+paused.SandboxID+"/connect", `{"timeout": 60}`)
	testbed.Equal(t, resumed.AccessToken, paused.AccessToken)
}

func TestABerthSnapshotIsATemplate(t *testing.T) {
	p := newControlPlane(t)
	p.fixture.OK("exec", "--task", "source", "--image", testbed.Busybox, "echo saved >/opt/file")
	p.fixture.OK("snapshot", "save", "--task", "source", "ready")
	created := p.expectStatus(http.StatusCreated, "POST /v2/sandboxes", `{"templateID": "source:ready"}`)
	testbed.Equal(t, p.expectStatus(http.StatusOK, "GET "+formatSignedURL(created.AccessToken, "read", "/opt/file"), "").text, "saved\n")
	p.expectStatus(http.StatusNotFound, "POST /v2/sandboxes", `{"templateID": "source:other"}`)
}

func TestMetricsDoNotStartASandbox(t *testing.T) {
	p := newControlPlane(t)
	id := p.createSandbox().SandboxID
	p.stop()
	p.fixture.OK("stop", "--task", id)
	p.start()
	testbed.Equal(t, p.expectStatus(http.StatusOK, "GET /sandboxes/"+id+"/metrics", "").text, "[]\n")
	testbed.Contains(t, p.fixture.OK("ls", "--state", "stopped"), id)
}

func TestUnknownFieldsThatAreEmptyAreAccepted(t *testing.T) {
	request := `{"templateID": "base", "newOption": null, "newList": [], "network": {"newRules": {}}}`
	newControlPlane(t).expectStatus(http.StatusCreated, "POST /v2/sandboxes", request)
}

func TestAPausedSandboxKeepsItsAutoPause(t *testing.T) {
	p := newControlPlane(t)
	id := p.expectStatus(http.StatusCreated, "POST /v2/sandboxes", `{"templateID": "base", "autoPause": true}`).SandboxID
	p.expectStatus(http.StatusNoContent, "POST /sandboxes/"+id+"/pause", "")
	testbed.Contains(t, p.expectStatus(http.StatusOK, "GET /sandboxes/"+id, "").text, `"onTimeout":"pause"`)

	var forks []struct{ Sandbox response }
	forkResponse := p.expectStatus(http.StatusCreated, "POST /sandboxes/"+id+"/fork", `{"timeout": 3600}`)
	testbed.Must(t, json.Unmarshal([]byte(forkResponse.text), &forks))
	testbed.Contains(t, p.expectStatus(http.StatusOK, "GET /sandboxes/"+forks[0].Sandbox.SandboxID, "").text, `"onTimeout":"pause"`)
}

func TestTheDefaultTagCannotBeRemovedInAnyCase(t *testing.T) {
	p := newControlPlane(t)
	p.fixture.OK("image", "tag", testbed.Busybox, "localhost/e2b/app:default")
	p.expectStatus(http.StatusBadRequest, "DELETE /templates/tags", `{"name": "app", "tags": ["DEFAULT"]}`)
	p.expectStatus(http.StatusOK, "GET /v2/templates/app", "")
}

// pollingContext calls poll whenever its error is read.
type pollingContext struct {
	context.Context
	poll func()
}

func (c pollingContext) Err() error {
	c.poll()
	return c.Context.Err()
}

func TestForksAreRemovedIfTheirClientDisconnects(t *testing.T) {
	p := newControlPlane(t)
	id := p.createSandbox().SandboxID
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cancelAfterSecondFork := func() {
		if records, _ := filepath.Glob(filepath.Join(p.fixture.Home, "sandboxes", "default", "*", "sandbox.json")); len(records) == 3 {
			cancel()
		}
	}
	request := httptest.NewRequestWithContext(pollingContext{ctx, cancelAfterSecondFork}, http.MethodPost, "/sandboxes/"+id+"/fork",
		strings.NewReader(`{"count": 3, "timeout": 3600}`))
	request.Header.Set("X-API-Key", apiKey)
	p.handler.ServeHTTP(httptest.NewRecorder(), request)
	testbed.Equal(t, strings.Count(p.expectStatus(http.StatusOK, "GET /v2/sandboxes", "").text, `"sandboxID"`), 1)
}
