package daytona

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestStartOnVersion2Fails(t *testing.T) {
	const search, get, policy = "GET /sandboxes/search", "GET /sandboxes/1", "GET /sandboxes/1/network-policy"
	absent := step{search, 200, `{"sandboxes": [{"id": "2", "name": "box2", "status": "running"}]}`}
	found := step{search, 200, `{"sandboxes": [{"id": "1", "name": "box", "status": "running"}]}`}
	build := step{"POST /images", 202, `{"id": "img_1"}`}
	ready := step{"GET /images/img_1", 200, `{"status": "ready"}`}
	reportStatus := func(status string) step {
		return step{get, 200, `{"id": "1", "labels": {"berth": "1"}, "error": "boot_timed_out", "status": "` + status + `"}`}
	}
	running := reportStatus("running")
	for name, c := range map[string]struct {
		steps    []step
		expected string
	}{
		"failed build": {[]step{absent, build, {ready.request, 200, `{"status": "failed", "error": "no such image"}`}}, "no such image"},
		"budget": {[]step{
			absent, build, ready, {"POST /sandboxes", 402, `{"code": "PROJECT_BUDGET_EXCEEDED", "message": "over budget", "source": "api"}`},
		}, "over budget"},
		"failed boot": {[]step{
			absent, build, ready, {"POST /sandboxes", 202, `{"id": "1"}`}, reportStatus("queued"), reportStatus("failed"),
		}, "boot_timed_out"},
		"policy ignored": {[]step{found, running, {policy, 200, `{"desired": null}`}}, "terminal.network"},
		"policy widened": {[]step{found, running, {policy, 200, `{"desired": {"block_all": true, "allow_domains": ["a.test"]}}`}}, "another one"},
		"policy pending, then failed": {[]step{
			found, running, {policy, 200, `{"desired": {"block_all": true}}`},
			found, running, {policy, 200, `{"desired": {"block_all": true}, "error": "no firewall"}`},
		}, "no firewall"},
		"wrong server": {[]step{{search, 404, "<html>"}}, "DAYTONA_V2_API_URL"},
	} {
		t.Run(name, func(t *testing.T) {
			s, m := newScriptedService(t, c.steps...)
			t.Setenv("DAYTONA_V2_API_URL", os.Getenv("DAYTONA_API_URL"))
			m.Offline = true
			if err := s.Start(t.Context(), m); !strings.Contains(fmt.Sprint(err), c.expected) {
				t.Errorf("got %v, expected %q", err, c.expected)
			}
		})
	}
}

func TestEitherVariableSelectsVersion2(t *testing.T) {
	s, _ := newScriptedService(t)
	t.Setenv("DAYTONA_API_URL", "https://"+v2Host)
	if v0URL, v2URL := s.getURLs(); v0URL != defaultURL || v2URL != "https://"+v2Host {
		t.Errorf("got %s and %s", v0URL, v2URL)
	}
}
