package conformance

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func isNative(target testbed.Target) bool { return strings.HasPrefix(target.Name, "native") }

func hasProxy(target testbed.Target) bool {
	return isNative(target) || target.Name == "docker" || target.Name == "docker-busybox" || target.Name == "docker-stdio" || target.Name == "podman"
}

// webServer listens on the host's loopback, and answers with the path asked for.
type webServer struct {
	port int
	hits atomic.Int32
}

func newWebServer(t *testing.T) *webServer {
	s := &webServer{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.hits.Add(1)
		_, _ = fmt.Fprint(w, "served ", r.RequestURI)
	}))
	t.Cleanup(server.Close)
	s.port = server.Listener.Addr().(*net.TCPAddr).Port
	return s
}

// host is the server's name in a sandbox.
func (s *webServer) host() string { return "host.berth.internal:" + strconv.Itoa(s.port) }

// buildFetchCommand returns a command that prints a page, with a client that reads the proxy variables.
func buildFetchCommand(fixture *testbed.Fixture, host string) string {
	if fixture.Target.Bash {
		return `python3 -c 'import sys, urllib.request as u; sys.stdout.buffer.write(u.urlopen(sys.argv[1]).read())' http://` + host + "/page"
	}
	return "wget -qO- http://" + host + "/page"
}

// listProxyPIDs lists the ids of the fixture's proxy processes.
func listProxyPIDs(fixture *testbed.Fixture) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if args, _ := os.ReadFile(path); strings.HasPrefix(string(args), "berth-egress\x00") && strings.Contains(string(args), fixture.Home+"/") {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}

// assertRejected runs a command that the proxy must refuse, and checks the notice.
func assertRejected(t *testing.T, sandbox *berth.Sandbox, text string, notice ...string) {
	t.Helper()
	res, err := sandbox.Run(t.Context(), text)
	testbed.Must(t, err)
	if res.ExitCode == 0 || len(res.Notices) != 1 {
		t.Fatalf("%s: %+v", text, res)
	}
	testbed.Contains(t, res.Notices[0], append(notice, "berth network allow")...)
	testbed.Contains(t, res.Stderr.Text, "403")
}

// assertNoRoute checks that the sandbox has nothing but its own loopback.
func assertNoRoute(t *testing.T, sandbox *berth.Sandbox) {
	t.Helper()
	testbed.Equal(t, testbed.Sh(t, sandbox, `tail -n +2 /proc/net/route | grep -v ^lo; grep -v ' lo$' /proc/net/ipv6_route; :`), "")
}

func TestAllowlist(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, hasProxy, func(t *testing.T, fixture *testbed.Fixture) {
		listed, unlisted := newWebServer(t), newWebServer(t)
		fixture.Set("network", "allowlist", "network_allow", `["`+listed.host()+`"]`)
		get := buildFetchCommand(fixture, listed.host())

		// The proxy outlives the client that started it.
		fixture.OK("exec", "mkfifo /tmp/go; (read _ </tmp/go; "+get+" >/tmp/page; touch /tmp/done) >/dev/null 2>&1 &")
		fixture.OK("exec", "(sleep 0.2; echo >/tmp/go) >/dev/null 2>&1 &")
		testbed.WaitUntil(t, "the background job's request", func() bool { return listed.hits.Load() == 1 })
		sandbox := fixture.Open("")
		testbed.Equal(t, testbed.Sh(t, sandbox, "until [ -e /tmp/done ]; do sleep 0.05; done; cat /tmp/page"), "served /page")
		assertNoRoute(t, sandbox)

		assertRejected(t, sandbox, buildFetchCommand(fixture, unlisted.host()), unlisted.host())
		assertRejected(t, sandbox, buildFetchCommand(fixture, "unlisted.test"), "unlisted.test")
		if fixture.Target.Bash {
			assertRejected(t, sandbox, "git ls-remote https://unlisted.test/a.git", "unlisted.test:443")
		}
		testbed.Equal(t, unlisted.hits.Load(), 0)
		testbed.Contains(t, fixture.OK("audit", "--kind", "network"), unlisted.host(), "unlisted.test:80")
		if res, err := sandbox.Run(t.Context(), get); err != nil || res.Stdout.Text != "served /page" || len(res.Notices) > 0 {
			t.Errorf("after a refusal: %+v, %v", res, err)
		}

		// A client that is already attached brings back a proxy that was killed.
		pids := listProxyPIDs(fixture)
		if len(pids) != 1 {
			t.Fatalf("proxies: %v", pids)
		}
		testbed.Must(t, syscall.Kill(pids[0], syscall.SIGKILL))
		testbed.WaitUntil(t, "the proxy to end", func() bool {
			threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pids[0]))
			return len(listProxyPIDs(fixture)) == 0 && len(threads) <= 1
		})
		testbed.Equal(t, testbed.Sh(t, sandbox, get), "served /page")

		fixture.OK("stop")
		testbed.WaitUntil(t, "the proxy to end with the sandbox", func() bool { return len(listProxyPIDs(fixture)) == 0 })
		testbed.Equal(t, fixture.OK("exec", get), "served /page")
		fixture.OK("rm", "--purge", "--yes")
		testbed.WaitUntil(t, "the proxy to end with the sandbox", func() bool { return len(listProxyPIDs(fixture)) == 0 })
	})
}

func TestOpenThroughTheProxy(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isNative, func(t *testing.T, fixture *testbed.Fixture) {
		listed, unlisted, upstream := newWebServer(t), newWebServer(t), newWebServer(t)
		fixture.Set("network_allow", `["`+listed.host()+`"]`)
		fixture.Env = append(fixture.Env, fmt.Sprintf("http_proxy=http://me:hunter2@127.0.0.1:%d", upstream.port), "no_proxy=none.test")

		// An address for documentation needs no lookup, and only the host's own proxy hears of it.
		testbed.Equal(t, fixture.OK("exec", buildFetchCommand(fixture, "203.0.113.9")), "served http://203.0.113.9/page")
		sandbox := fixture.Open("")
		testbed.Equal(t, testbed.Sh(t, sandbox, buildFetchCommand(fixture, listed.host())), "served /page")
		assertRejected(t, sandbox, buildFetchCommand(fixture, unlisted.host()), unlisted.host(), "the host itself")
		testbed.Equal(t, unlisted.hits.Load(), 0)
		testbed.Equal(t, testbed.Sh(t, sandbox, "env | grep -c hunter2; :"), "0\n")
		assertNoRoute(t, sandbox)

		// A removal from the profile's list applies at the next call, and an addition only at a recreation.
		fixture.Set("network_allow", `["`+unlisted.host()+`"]`)
		testbed.Contains(t, fixture.Berth("exec", buildFetchCommand(fixture, listed.host())).Stderr, "may not connect")
		testbed.Contains(t, fixture.Berth("exec", buildFetchCommand(fixture, unlisted.host())).Stderr, "may not connect")
		fixture.OK("recreate")
		testbed.Equal(t, fixture.OK("exec", buildFetchCommand(fixture, unlisted.host())), "served /page")
		testbed.Contains(t, fixture.Berth("exec", buildFetchCommand(fixture, listed.host())).Stderr, "may not connect")
	})
}

func TestLeavingTheProxy(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "docker")
	const show = `echo $A $http_proxy`
	fixture.Set("network", "allowlist")
	testbed.Equal(t, fixture.OK("exec", "A=kept; "+show), "kept http://127.0.0.1:61080\n")
	fixture.Set("network", "open", "docker_extra_args", `["--network", "none"]`)
	fixture.OK("recreate")
	testbed.Equal(t, fixture.OK("exec", show), "kept\n")
	fixture.Set("network_allow", `["example.test"]`) // which means nothing here
	testbed.Equal(t, fixture.Berth("exec", "true"), testbed.Outcome{})
	fixture.Set("network", "allowlist")
	testbed.Equal(t, fixture.OK("exec", show), "kept http://127.0.0.1:61080\n")
}

func TestAllowlistOnAnEngineElsewhere(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "docker")
	engine := fixture.Write("docker", "#!/bin/sh\ncase $* in *type=bind*) echo bind source path does not exist >&2; exit 125;; esac\nexec docker \"$@\"\n")
	testbed.Must(t, os.Chmod(engine, 0o755))
	fixture.Env = append(fixture.Env, "BERTH_DOCKER_BINARY="+engine)
	out := fixture.Berth("create", "--network", "allowlist")
	testbed.Equal(t, out.Code, 125)
	testbed.Contains(t, out.Stderr, "terminal.network: allowlist needs", "use open or none")
	testbed.Equal(t, len(fixture.Containers()), 0)
}

func TestNoNetwork(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, func(target testbed.Target) bool { return hasProxy(target) && target.Bash }, func(t *testing.T, fixture *testbed.Fixture) {
		server := newWebServer(t)
		fixture.Set("network", "none", "network_allow", `["127.0.0.1"]`)
		sandbox := fixture.Open("")
		assertNoRoute(t, sandbox)
		testbed.Equal(t,
			testbed.Sh(t, sandbox,
				fmt.Sprintf("env | grep -ci _proxy=; %s 2>/dev/null || echo failed",
					buildFetchCommand(fixture, fmt.Sprint("127.0.0.1:", server.port)))), "0\nfailed\n")
		testbed.Equal(t, len(listProxyPIDs(fixture)), 0)
		testbed.Equal(t, getByteCount(t, newDialer(t, sandbox, startServer(t, sandbox)), 10), "10 bytes")
	})
}

func TestBadAllowEntry(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	fixture.Write(filepath.Join(fixture.Home, "config.yaml"), "terminal:\n  network_allow:\n    - https://pypi.org/simple\n")
	out := fixture.Berth("exec", "true")
	testbed.Equal(t, out.Code, 125)
	testbed.Contains(t, out.Stderr, "config.yaml:", "terminal.network_allow", "is a URL")
}

func TestShellsFollowAChangeOfNetwork(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "docker")
	const show = `echo "$KEPT ${https_proxy:+proxied}"`
	fixture.Set("docker_extra_args", `["--network", "none"]`) // with which open has no proxy
	fixture.OK("exec", "KEPT=kept")
	fixture.Set("network", "allowlist")
	testbed.Equal(t, fixture.OK("exec", show), "kept proxied\n")
	fixture.Set("network", "open")
	fixture.OK("recreate", "--yes", "--network", "open")
	testbed.Equal(t, fixture.OK("exec", show), "kept \n")
}
