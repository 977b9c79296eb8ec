package daytona

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/cloud"
	"github.com/berth/berth/internal/config"
	_ "github.com/berth/berth/internal/rapidseed"
)

// step is a request that must come next, and its answer.
type step struct {
	request string
	status  int
	body    string
}

func state(name string) step {
	return step{"GET /sandbox/box", 200, `{"id": "1", "labels": {"berth": "1"}, "errorReason": "no room", "state": "` + name + `"}`}
}

func refusal(request string, status int, message string) step {
	return step{request, status, fmt.Sprintf(`{"statusCode": %d, "message": %q}`, status, message)}
}

// newScriptedService returns a service whose API gives exactly these answers.
func newScriptedService(t *testing.T, steps ...step) (service, cloud.Machine) {
	queue := make(chan step, len(steps))
	for _, s := range steps {
		queue <- s
	}
	close(queue)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next := <-queue
		if got := r.Method + " " + r.URL.Path; got != next.request {
			t.Errorf("got %s, expected %q", got, next.request)
			next.status = http.StatusTeapot
		}
		w.WriteHeader(next.status)
		_, _ = io.WriteString(w, next.body)
	}))
	t.Cleanup(func() {
		if server.Close(); len(queue) > 0 {
			t.Errorf("%s never came", (<-queue).request)
		}
	})
	t.Setenv("DAYTONA_API_URL", server.URL)
	t.Setenv("DAYTONA_V2_API_URL", "")
	t.Setenv("DAYTONA_API_KEY", "key")
	return service{backend.Host{Config: &config.Config{}, Progress: io.Discard}}, cloud.Machine{Name: "box", Dir: t.TempDir()}
}

func TestStart(t *testing.T) {
	const create, start = "POST /sandbox", "POST /sandbox/1/start"
	const recovery = "POST /sandbox/1/recover"
	recoverable := state("error")
	recoverable.body = strings.Replace(recoverable.body, "{", `{"recoverable": true, `, 1)
	absent := refusal("GET /sandbox/box", 404, "Sandbox not found")
	for name, c := range map[string]struct {
		steps   []step
		offline bool
		failure string
	}{
		"rate limit":         {steps: []step{absent, refusal(create, 429, "slow down"), {create, 200, "{}"}, absent, state("building_snapshot"), state("started")}},
		"lost answer":        {steps: []step{absent, {create, 502, "<html>"}, refusal(create, 409, "exists"), state("started")}},
		"archived":           {steps: []step{state("archiving"), state("archived"), {start, 200, "{}"}, state("archived"), state("restoring"), state("started")}},
		"change in progress": {steps: []step{state("stopped"), refusal(start, 409, "busy"), state("stopped"), {start, 200, "{}"}, state("started")}},
		"quota":              {steps: []step{absent, refusal(create, 403, "CPU quota exceeded")}, failure: "CPU quota exceeded"},
		"recoverable":        {steps: []step{recoverable, {recovery, 200, "{}"}, recoverable, state("starting"), state("started")}},
		"failed recovery":    {steps: []step{recoverable, {recovery, 200, "{}"}, state("starting"), recoverable}, failure: "recovery failed"},
		"unrecoverable":      {steps: []step{state("error")}, failure: "no room"},
		"failed build":       {steps: []step{state("build_failed")}, failure: "no room"},
		"policy ignored":     {steps: []step{state("started")}, offline: true, failure: "terminal.network"},
		"someone else's":     {steps: []step{{"GET /sandbox/box", 200, `{"state": "started"}`}}, failure: "not created by Berth"},
		"wrong path":         {steps: []step{refusal("GET /sandbox/box", 404, "Cannot GET /sandbox/box")}, failure: "DAYTONA_API_URL"},
		"wrong server":       {steps: []step{{"GET /sandbox/box", 404, "<html>"}}, failure: "DAYTONA_API_URL"},
		"a web page":         {steps: []step{{"GET /sandbox/box", 200, "<html>"}}, failure: "DAYTONA_API_URL"},
	} {
		t.Run(name, func(t *testing.T) {
			s, m := newScriptedService(t, c.steps...)
			m.Offline = c.offline
			if err := s.Start(t.Context(), m); (err == nil) != (c.failure == "") || !strings.Contains(fmt.Sprint(err), c.failure) {
				t.Errorf("got %v, expected %q", err, c.failure)
			}
		})
	}
}

func TestAnOutageIsNotAbsence(t *testing.T) {
	s, m := newScriptedService(t, slices.Repeat([]step{{"GET /sandbox/box", 503, ""}}, maxAttempts)...)
	if status, err := s.Find(t.Context(), m); !errors.Is(err, backend.ErrUnavailable) || status.State == backend.Absent {
		t.Errorf("got %v, %v", status, err)
	}
}

func TestRateLimitsNameTheirOwnHeader(t *testing.T) {
	res := &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{}}
	res.Header.Set("Retry-After-sandbox-create", "7")
	res.Header.Set("X-RateLimit-Limit-sandbox-create", "600")
	if wait := parseAPIError(res, nil).wait; wait != 7*time.Second {
		t.Errorf("waits %v", wait)
	}
}

func TestSSHSettings(t *testing.T) {
	got, err := parseSSHCommand("abc", "ssh -o ProxyCommand=x -p 2222 abc@ssh.example.test").formatSSHConfig(`/a "b"/100%`)
	if expected := "User abc\nHostName ssh.example.test\nPort 2222\nUserKnownHostsFile \"/a \\\"b\\\"/100%%\"\n"; err != nil ||
		!strings.HasPrefix(string(got), expected) || strings.Contains(string(got), "ProxyCommand") {
		t.Errorf("got %q, %v", got, err)
	}
	for token, command := range map[string]string{"": "ssh @host", "a\nProxyCommand x": "ssh a@host", "a": "ssh other@host", "b": "ssh b@%h", "c": "ssh -p $x c@host"} {
		got, err := parseSSHCommand(token, command).formatSSHConfig("/k")
		if err == nil || !strings.Contains(err.Error(), "in an unrecognized format") {
			t.Errorf("%q gives %q, %v", command, got, err)
		}
	}
}

func TestTheTrailerIsFoundHoweverOutputIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		output := rapid.SliceOf(rapid.SampledFrom([]byte("\x01AB\n"))).Draw(t, "output")
		var passed bytes.Buffer
		w := &trailerWriter{out: &passed, marker: []byte("\x01ABC")}
		for part := range slices.Chunk(append(slices.Clone(output), "\x01ABC 3 oops"...), rapid.IntRange(1, 20).Draw(t, "size")) {
			_, _ = w.Write(part)
		}
		if !bytes.Equal(passed.Bytes(), output) || string(w.pending) != " 3 oops" {
			t.Fatalf("passed %q and held %q", passed.Bytes(), w.pending)
		}
	})
}
