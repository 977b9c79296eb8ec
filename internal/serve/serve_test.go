package serve_test

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestServerChecksKeyHostAndOrigin(t *testing.T) {
	t.Parallel()
	s := startServer(t, testbed.On(t, "native"))
	e2bKey := s.variables["E2B_API_KEY"]
	if !regexp.MustCompile(`^e2b_[0-9a-f]{40}$`).MatchString(e2bKey) {
		t.Errorf("E2B_API_KEY is %q", e2bKey)
	}
	s.expectStatus(http.StatusOK, "GET "+s.url+"/health", nil)
	s.expectStatus(http.StatusOK, "GET /sandboxes", nil)
	s.expectStatus(http.StatusUnauthorized, "GET /sandboxes", nil, "Authorization", "Bearer "+e2bKey)
	s.expectStatus(http.StatusUnauthorized, "POST "+s.url+"/mcp", nil)
	s.expectStatus(http.StatusForbidden, "GET /sandboxes", nil, "Origin", "https://example.com")
	s.expectStatus(http.StatusForbidden, "GET http://example.com/api/v1/sandboxes", nil, "Authorization", "Bearer "+s.key)
	s.expectStatus(http.StatusNotFound, "GET /profiles", nil)

	sandboxURL := "/sandboxes/" + strings.Repeat("a", 20)
	s.expectStatus(http.StatusUnauthorized, "DELETE "+s.url+sandboxURL, nil)
	s.expectStatus(http.StatusNotFound, "DELETE "+s.url+sandboxURL, nil, "X-API-Key", e2bKey)
	s.expectStatus(http.StatusForbidden, "GET http://example.com"+sandboxURL, nil, "X-API-Key", e2bKey)
}

func TestKeySurvivesARestart(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	first := startServer(t, fixture)
	port := first.url[strings.LastIndex(first.url, ":")+1:]
	testbed.Contains(t, fixture.Berth("serve", "--port", port).Stderr, "port "+port+" is in use", "--port")
	testbed.Contains(t, fixture.OK("serve", "--port", port, "--print-env"),
		"export BERTH_API_URL="+first.url+"\n", "export BERTH_API_KEY="+first.key+"\n", "export E2B_SANDBOX_URL="+first.url+"\n")
	first.stop()
	testbed.Equal(t, startServer(t, fixture).key, first.key)
	info, err := os.Stat(filepath.Join(fixture.Home, "serve", "key"))
	testbed.Must(t, err)
	testbed.Equal(t, info.Mode().Perm(), 0o600)

	fixture.Write(fixture.Home+"/.env", "API_SERVER_KEY='a key; with $pecial characters'\n")
	testbed.Contains(t, fixture.OK("serve", "--print-env"), "export BERTH_API_KEY='a key; with $pecial characters'\n")
	fixture.Write(fixture.Home+"/.env", "API_SERVER_KEY=short\n")
	testbed.Contains(t, fixture.Berth("serve", "--port", "0").Stderr, "API_SERVER_KEY", "at least 8")
}

func TestOnlyThePrivateServerAcceptsHostSettings(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.Set("network", "none")
	fixture.Write(fixture.Dir+"/file", "from the host\n")
	public := startServer(t, fixture)
	for name, value := range (object{
		"backend": "local", "project_dir": fixture.Dir, "copy_cwd": true, "mount_cwd": true, "include": []string{"a"}, "network": "open",
		"volumes": []string{"/:/host"}, "secrets": object{"A": []string{"example.com"}}, "secret_values": object{"A": "b"},
		"forward_env": []string{"A"}, "settings": object{"terminal.backend": "local"},
	}) {
		public.expectStatus(http.StatusForbidden, "POST /sandboxes", object{"task": "a", name: value})
	}
	task := object{"title": "a", "workspace": "dir:" + fixture.Dir}
	public.expectStatus(http.StatusForbidden, "POST /boards/default/tasks", task)
	public.expectStatus(http.StatusForbidden, "POST /images/import", object{"source": "/etc/passwd", "name": "a"})
	public.expectStatus(http.StatusForbidden, "POST /images/build?name=a&context_dir=/etc", nil)
	public.expectStatus(http.StatusCreated, "POST /sandboxes", object{"task": "tree"})
	for _, direction := range []string{"upload", "download"} {
		route := "POST /sandboxes/tree/files/tree/" + direction + "?path=.&host_dir=" + url.QueryEscape(fixture.Dir)
		public.expectStatus(http.StatusForbidden, route, nil)
	}

	private, _ := startPrivateServer(t, fixture)
	private.expectStatus(http.StatusUnauthorized, "GET /sandboxes", nil, "Authorization", "Bearer "+public.key)
	private.expectStatus(http.StatusCreated, "POST /boards/default/tasks", task)
	private.expectStatus(http.StatusNotFound, "POST /images/import", object{"source": fixture.Dir + "/absent.tar", "name": "a"})
	private.expectStatus(http.StatusBadRequest, "POST /sandboxes/tree/files/tree/upload?path=.&host_dir=relative", nil)
	request := object{"task": "a", "project_dir": fixture.Dir, "copy_cwd": true, "network": "allowlist", "reuse": true}
	created := private.expectStatus(http.StatusCreated, "POST /sandboxes", request)
	testbed.Equal(t, created.fields["network"], "allowlist")
	private.expectStatus(http.StatusOK, "POST /sandboxes", request)
	execRoute := "POST /sandboxes/a/exec?mount=" + url.QueryEscape(created.fields["mount"].(string))
	testbed.Equal(t, private.expectStatus(http.StatusOK, execRoute, object{"command": "cat file"}).fields["stdout"], "from the host\n")

	fixture.Write(fixture.Dir+"/Dockerfile", "FROM scratch\nCOPY file /file\n")
	private.expectStatus(http.StatusOK, "POST /images/build?name=built&context_dir="+url.QueryEscape(fixture.Dir), nil)
}

func TestReuseCannotLoosenTheNetwork(t *testing.T) {
	t.Parallel()
	s := startServer(t, testbed.On(t, "native"))
	s.expectStatus(http.StatusCreated, "POST /sandboxes", object{"task": "a", "network": "none"})
	s.expectStatus(http.StatusConflict, "POST /sandboxes", object{"task": "a", "network": "none"})
	s.expectStatus(http.StatusOK, "POST /sandboxes", object{"task": "a", "network": "none", "reuse": true, "env": object{"A": "1"}})
	testbed.Equal(t, s.expectStatus(http.StatusOK, "POST /sandboxes/a/exec", object{"command": "echo $A"}).fields["stdout"], "1\n")
	s.expectStatus(http.StatusForbidden, "POST /sandboxes", object{"task": "a", "network": "open", "reuse": true})
}

func TestPrivateServerPurgesEphemeralSandboxesWhenStdinCloses(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.OK("create", "--task", "earlier")
	s, socketPath := startPrivateServer(t, fixture)
	info, err := os.Stat(socketPath)
	testbed.Must(t, err)
	testbed.Equal(t, info.Mode().Perm(), 0o600)
	s.expectStatus(http.StatusOK, "POST /sandboxes", object{"task": "earlier", "ephemeral": true})
	s.expectStatus(http.StatusCreated, "POST /sandboxes", object{"task": "replaced", "ephemeral": true})
	fixture.OK("rm", "--task", "replaced", "--purge", "--yes")
	fixture.OK("create", "--task", "replaced")
	s.expectStatus(http.StatusCreated, "POST /sandboxes", object{"task": "gone", "ephemeral": true})
	projectDir := filepath.Dir(fixture.Write(fixture.Dir+"/project/file", ""))
	s.expectStatus(http.StatusCreated, "POST /sandboxes",
		object{"task": "gone-copy", "ephemeral": true, "copy_cwd": true, "project_dir": projectDir})
	testbed.Must(t, os.RemoveAll(projectDir))
	s.expectStatus(http.StatusCreated, "POST /sandboxes/gone/fork", object{"task": "gone-fork", "ephemeral": true})
	s.expectStatus(http.StatusCreated, "POST /sandboxes/gone/forks", object{"task": "gone", "count": 2, "ephemeral": true})
	s.expectStatus(http.StatusCreated, "POST /sandboxes/gone/fork", object{"task": "kept"})
	s.expectStatus(http.StatusNoContent, "DELETE /sandboxes/gone-fork", nil)
	s.expectStatus(http.StatusOK, "POST /sandboxes/gone/pause", nil)

	testbed.Must(t, s.stdin.Close())
	s.waitForExit()
	if _, err := os.Stat(socketPath); !os.IsNotExist(err) {
		t.Errorf("the socket remains: %v", err)
	}
	testbed.Contains(t, fixture.OK("ls"), "earlier", "replaced", "kept")
	if remaining, _ := filepath.Glob(fixture.Home + "/sandboxes/default/*/sandbox.json"); len(remaining) != 3 {
		t.Errorf("got the records %v, expected those of earlier, replaced and kept", remaining)
	}
}
