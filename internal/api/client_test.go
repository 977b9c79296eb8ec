package api

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"os"
	osexec "os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/gateway"
	"github.com/berth/berth/internal/testbed"
)

const testKey = "test-key-0123456789"

func TestMain(m *testing.M) {
	for _, name := range []string{varEnabled, varKey, varHost, varPort} {
		_ = os.Unsetenv(name)
	}
	os.Exit(testbed.Main(m))
}

// caller uses a real gateway, and holds each answer to the OpenAPI file.
type caller struct {
	t       *testing.T
	fixture *testbed.Fixture
	process *osexec.Cmd
	url     string
}

// serveSite starts the default profile's gateway on a free port.
func serveSite(t *testing.T, fixture *testbed.Fixture, dotenv ...string) *caller {
	fixture.Write(fixture.Home+"/.env", "API_SERVER_ENABLED=true\nAPI_SERVER_PORT=0\nAPI_SERVER_KEY="+testKey+"\n"+strings.Join(dotenv, "\n"))
	return runGateway(t, fixture, config.DefaultProfile)
}

func runGateway(t *testing.T, fixture *testbed.Fixture, profile string) *caller {
	t.Helper()
	c := &caller{t: t, fixture: fixture, process: fixture.Command("-p", profile, "gateway", "run")}
	log, err := os.CreateTemp(t.TempDir(), "")
	c.process.Stderr = log
	testbed.Must(t, err)
	testbed.Must(t, c.process.Start())
	t.Cleanup(func() {
		c.stop()
		if text, _ := os.ReadFile(log.Name()); t.Failed() || bytes.Contains(text, []byte(testKey)) || bytes.Contains(text, []byte("panic")) {
			t.Errorf("the gateway's log:\n%s", text)
		}
	})
	testbed.WaitUntil(t, "the API", func() bool {
		state, _ := gateway.ReadState(config.Home{Root: fixture.Home, Profile: profile})
		if state.PID == c.process.Process.Pid && state.GatewayState == gateway.StartupFailed {
			t.Fatal(state.ExitReason)
		}
		c.url = state.Platforms[partName].Address
		return c.url != "" && state.PID == c.process.Process.Pid
	})
	return c
}

func (c *caller) stop() {
	if c.process.ProcessState == nil {
		if _ = c.process.Process.Signal(syscall.SIGTERM); c.process.Wait() != nil {
			c.t.Errorf("the gateway ended with %v", c.process.ProcessState)
		}
	}
}

func (c *caller) withProfile(t *testing.T) *caller {
	other := *c
	other.t = t
	return &other
}

// newRequest takes "METHOD /path", and a body that is sent as it is if a string, and else as JSON.
func (c *caller) newRequest(ctx context.Context, line string, body any) *http.Request {
	method, path, _ := strings.Cut(line, " ")
	text, raw := body.(string)
	if !raw && body != nil {
		encoded, err := json.Marshal(body)
		testbed.Must(c.t, err)
		text = string(encoded)
	}
	req, err := http.NewRequestWithContext(ctx, method, c.url+Prefix+path, strings.NewReader(text))
	testbed.Must(c.t, err)
	req.Header.Set("Authorization", "Bearer "+testKey)
	return req
}

type apiResponse struct {
	t      *testing.T
	status int
	header http.Header
	text   string
}

func (c *caller) do(req *http.Request) apiResponse {
	c.t.Helper()
	res, err := http.DefaultClient.Do(req)
	testbed.Must(c.t, err)
	defer func() { _ = res.Body.Close() }()
	text, err := io.ReadAll(res.Body)
	testbed.Must(c.t, err)
	return apiResponse{c.t, res.StatusCode, res.Header, string(text)}
}

// call makes a request that must have a status.
func (c *caller) call(status int, line string, body any) apiResponse {
	c.t.Helper()
	req := c.newRequest(c.t.Context(), line, body)
	a := c.do(req)
	if a.status != status {
		c.t.Fatalf("%.200s: got %d, expected %d: %.500s", line, a.status, status, a.text)
	}
	content := c.findResponseSchema(req, status)
	if media := a.header.Get("Content-Type"); media == "application/json" && lookUpPath(content, media, "schema") != nil {
		c.assertConforms(lookUpPath(content, media, "schema"), a.text)
	} else if status != http.StatusNoContent && lookUpPath(content, media) == nil {
		c.t.Errorf("%s: the OpenAPI file has no answer of type %q", line, media)
	}
	return a
}

// expectRefusal makes a request that must fail with a status and a code.
func (c *caller) expectRefusal(status int, code, line string, body any, parts ...string) {
	c.t.Helper()
	a := c.call(status, line, body)
	testbed.Equal(c.t, a.get("code"), code)
	testbed.Contains(c.t, a.get("error"), parts...)
}

// get gives the values at dotted paths, between spaces.
func (a apiResponse) get(paths ...string) string {
	a.t.Helper()
	var value any
	decoder := json.NewDecoder(strings.NewReader(a.text))
	decoder.UseNumber()
	testbed.Must(a.t, decoder.Decode(&value))
	var values []string
	for _, path := range paths {
		values = append(values, fmt.Sprint(lookUpPath(value, strings.Split(path, ".")...)))
	}
	return strings.Join(values, " ")
}

// lookUpPath goes down through objects and arrays. The key # is an array's length.
func lookUpPath(value any, keys ...string) any {
	for _, key := range keys {
		list, isList := value.([]any)
		if i, err := strconv.Atoi(key); isList && err == nil && i < len(list) {
			value = list[i]
		} else if isList && key == "#" {
			value = len(list)
		} else {
			fields, _ := value.(object)
			value = fields[key]
		}
	}
	return value
}

var document = sync.OnceValue(func() (doc any) {
	_ = json.Unmarshal(bytes.ReplaceAll(openAPI, []byte("#/components/schemas/"), []byte("#/$defs/")), &doc)
	return doc
})

var matcher = sync.OnceValue(func() *http.ServeMux { return New(Options{SessionRoutes: true}).mux })

// findResponseSchema finds what the file says of an answer's content.
func (c *caller) findResponseSchema(req *http.Request, status int) any {
	if status >= http.StatusBadRequest {
		return lookUpPath(document(), "components", "responses", "Error", "content")
	}
	_, pattern := matcher().Handler(req)
	method, path, _ := strings.Cut(pattern, " ")
	operation := lookUpPath(document(), "paths", path, strings.ToLower(method))
	if lookUpPath(operation, "responses", strconv.Itoa(status)) == nil {
		c.t.Fatalf("the OpenAPI file has no %d for %s", status, pattern)
	}
	return lookUpPath(operation, "responses", strconv.Itoa(status), "content")
}

// collectDefinitions adds the schemas that schema refers to, at any depth. Resolving all of them for each response is slow.
func collectDefinitions(schema any, definitions object) {
	switch typed := schema.(type) {
	case []any:
		for _, item := range typed {
			collectDefinitions(item, definitions)
		}
	case object:
		for _, field := range typed {
			collectDefinitions(field, definitions)
		}
	case string:
		if name, isReference := strings.CutPrefix(typed, "#/$defs/"); isReference && definitions[name] == nil {
			definitions[name] = lookUpPath(document(), "components", "schemas", name)
			collectDefinitions(definitions[name], definitions)
		}
	}
}

func (c *caller) assertConforms(described any, text string) {
	c.t.Helper()
	definitions := object{}
	collectDefinitions(described, definitions)
	source, err := json.Marshal(object{"allOf": []any{described}, "$defs": definitions})
	testbed.Must(c.t, err)
	var schema jsonschema.Schema
	testbed.Must(c.t, json.Unmarshal(source, &schema))
	resolved, err := schema.Resolve(nil)
	testbed.Must(c.t, err)
	var value any
	testbed.Must(c.t, json.Unmarshal([]byte(text), &value))
	if err := resolved.Validate(value); err != nil {
		c.t.Errorf("%.500s does not fit the OpenAPI file: %v", text, err)
	}
}

type event struct {
	name, id string
	apiResponse
}

// followEvents starts a request for events, and gives the next each time it is called. At the end it gives one with no name.
func (c *caller) followEvents(req *http.Request) (next func() event) {
	c.t.Helper()
	res, err := http.DefaultClient.Do(req)
	testbed.Must(c.t, err)
	c.t.Cleanup(func() { _ = res.Body.Close() })
	testbed.Equal(c.t, res.Header.Get("Content-Type"), "text/event-stream")
	described := lookUpPath(c.findResponseSchema(req, res.StatusCode), "text/event-stream", "x-events")
	pull, stop := iter.Pull(func(yield func(event) bool) {
		lines, fields := bufio.NewScanner(res.Body), map[string]string{}
		for lines.Buffer(nil, 8<<20); lines.Scan(); {
			if name, value, _ := strings.Cut(lines.Text(), ": "); name != "" {
				fields[name] = value
			} else if fields["event"] != "" {
				if !yield(event{fields["event"], fields["id"], apiResponse{t: c.t, text: fields["data"]}}) {
					return
				}
				clear(fields)
			}
		}
	})
	c.t.Cleanup(stop)
	return func() event {
		c.t.Helper()
		e, more := pull()
		if more {
			c.assertConforms(lookUpPath(described, e.name), e.text)
		}
		return e
	}
}

// sh runs a command that must succeed, and returns its stdout.
func (c *caller) sh(sandbox, text string) string {
	c.t.Helper()
	a := c.call(http.StatusOK, "POST /sandboxes/"+sandbox+"/exec", object{"command": text})
	if a.get("exit_code") != "0" {
		c.t.Fatalf("%s: %s", text, a.text)
	}
	return a.get("stdout")
}
