package conformance

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/cgi" //nolint:gosec // only old versions of Go are vulnerable
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
	"github.com/berth/berth/internal/testbed/secretserver"
)

const (
	canaryToken      = "canary-4f9b2d7e61c0"            //nolint:gosec // test data
	tokenPlaceholder = "berth-GITHUB_TOKEN-placeholder" //nolint:gosec // test data
	authorizedAnswer = "authorized HTTP/2.0\n"
)

// injectionFixture has a server that requires canaryToken, and a host that trusts the server.
type injectionFixture struct {
	*testbed.Fixture
	server *secretserver.Server
	// host has a port. checkCommand prints authorizedAnswer if the request has the token.
	host, checkCommand string
}

func newInjectionFixture(t *testing.T, fixture *testbed.Fixture, hostName string) *injectionFixture {
	server := secretserver.Start(t, hostName, canaryToken)
	fixture.Set("network", "allowlist")
	fixture.Env = append(fixture.Env, "GITHUB_TOKEN=", "SSL_CERT_FILE="+fixture.Write("root.pem", server.RootPEM))
	host := fmt.Sprint(hostName, ":", server.Port)
	checkCommand := `curl -sS -H "Authorization: Bearer $GITHUB_TOKEN" https://` + host + "/check"
	return &injectionFixture{Fixture: fixture, server: server, host: host, checkCommand: checkCommand}
}

// runWithToken runs the CLI with token in its environment.
func (f *injectionFixture) runWithToken(token string, args ...string) string {
	f.T().Helper()
	cmd := f.Command(args...)
	cmd.Env = append(cmd.Env, "GITHUB_TOKEN="+token)
	outcome := testbed.Run(f.T(), cmd)
	if outcome.Code != 0 {
		f.T().Fatalf("%q: %+v", args, outcome)
	}
	return outcome.Stdout
}

func (f *injectionFixture) serveGitRepository() {
	root := filepath.Join(f.Dir, "repositories")
	testbed.Equal(f.T(), testbed.Run(f.T(), exec.Command("git", "init", "--quiet", "--bare", root+"/a.git")).Code, 0)
	git, err := exec.LookPath("git")
	testbed.Must(f.T(), err)
	f.server.Mux.Handle("/a.git/", &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=test"},
	})
}

// assertNoFileHas fails if a regular file below root contains text.
func assertNoFileHas(t *testing.T, root, text string) {
	t.Helper()
	testbed.Must(t, testbed.WalkLiveDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) { //nolint:gosec // the test's own directory
				t.Errorf("%s contains %q", path, text)
			}
		}
		return nil
	}))
}

func killProxy(t *testing.T, fixture *testbed.Fixture) {
	t.Helper()
	pids := listProxyPIDs(fixture)
	testbed.Equal(t, len(pids), 1)
	testbed.Must(t, syscall.Kill(pids[0], syscall.SIGKILL))
	testbed.WaitUntil(t, "the proxy to exit", func() bool {
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pids[0]))
		descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pids[0]))
		return len(threads) <= 1 && len(descriptors) == 0
	})
}

func isInjectionTarget(target testbed.Target) bool {
	return target.Name == "native" || target.Name == testbed.NativeImage || target.Name == "docker"
}

func TestSecretsStayOutOfTheSandbox(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isInjectionTarget, func(t *testing.T, fixture *testbed.Fixture) {
		f := newInjectionFixture(t, fixture, "host.berth.internal")
		f.serveGitRepository()
		f.Set("docker_forward_env", `["GITHUB_TOKEN"]`)
		f.runWithToken(canaryToken, "create", "--secret", "GITHUB_TOKEN@"+f.host)

		// These callers lack the value.
		testbed.Equal(t, f.OK("exec", "echo $GITHUB_TOKEN; "+f.checkCommand), tokenPlaceholder+"\n"+authorizedAnswer)
		testbed.Equal(t, f.OK("exec", "git clone -q https://"+f.host+`/a.git 2>/dev/null && (cd a &&
			git -c user.name=n -c user.email=e@example.com commit -q --allow-empty -m pushed && git push -q origin HEAD:refs/heads/topic &&
			git ls-remote origin | cut -f2)`), "refs/heads/topic\n")
		testbed.Contains(t, f.OK("audit", "--kind", "network"), "inject", f.host, "GITHUB_TOKEN in POST /a.git/git-receive-pack")
		if hasOtherUsers(fixture.Target) {
			testbed.Equal(t, f.OK("exec", "--user", "nobody", f.checkCommand), authorizedAnswer)
		}
		if fixture.Target.Name == testbed.NativeImage && hasOtherUsers(fixture.Target) {
			testbed.Equal(t, f.OK("exec", "su -w GITHUB_TOKEN -c '"+f.checkCommand+"' -"), authorizedAnswer)
		}

		const dump = `env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null
			find /.berth/* /tmp /workspace -xdev -type f -size -1000k -exec cat {} + 2>/dev/null; :`
		f.runWithToken(canaryToken, "exec", "("+dump+") >dump")
		f.OK("cp", ":dump", filepath.Join(f.Dir, "dump")) // which no mask applies to
		content, err := os.ReadFile(filepath.Join(f.Dir, "dump"))
		testbed.Must(t, err)
		testbed.Contains(t, string(content), "GITHUB_TOKEN="+tokenPlaceholder, "BEGIN CERTIFICATE")
		assertNoFileHas(t, f.Dir, canaryToken)
		assertNoFileHas(t, f.Dir, "BEGIN PRIVATE KEY")
		keyPaths, _ := filepath.Glob(f.Home + "/sandboxes/*/*/authority.pem")
		testbed.Equal(t, len(keyPaths), 1)
		testbed.Equal(t, f.Berth("exec", "test -e "+keyPaths[0]).Code, 1)

		f.runWithToken(canaryToken, "fork", "copy")
		testbed.Equal(t, f.OK("exec", "--task", "copy", f.checkCommand), authorizedAnswer)
		f.runWithToken(canaryToken, "snapshot", "save", "saved")
		f.OK("stop")
		testbed.Equal(t, f.runWithToken(canaryToken, "exec", f.checkCommand), authorizedAnswer)
		assertNoFileHas(t, f.Home, canaryToken)
		testbed.Equal(t, f.server.ListReceivedTokens(), canaryToken)
	})
}

func TestClientsUseAnInjectedSecret(t *testing.T) {
	if os.Getenv("BERTH_TEST_BIN") != "" {
		t.Skip("a rerun as another user lacks the clients' sources")
	}
	t.Parallel()
	f := newInjectionFixture(t, testbed.On(t, "native"), "host.berth.internal")
	testbed.Must(t, os.CopyFS(filepath.Join(f.Dir, "clients"), os.DirFS("testdata/secrets")))
	secretserver.BuildClient(t, filepath.Join(f.Dir, "clients"))
	f.Set("container_cpu", "0")
	f.runWithToken(canaryToken, "create", "--secret", "GITHUB_TOKEN@"+f.host, "--volume", f.Dir+"/clients:/opt/clients:ro")
	mask := strings.Repeat("*", len(canaryToken))
	for _, client := range []struct{ program, command, protocol string }{
		{"go", "/opt/clients/secret-client", "HTTP/2.0"},
		{"node", "node /opt/clients/client.mts", "HTTP/2.0"},
		{"python3", "python3 /opt/clients/client.py", "HTTP/1.1"},
		{"java", "java /opt/clients/Client.java", "HTTP/2.0"},
	} {
		t.Run(client.program, func(t *testing.T) {
			testbed.NeedPrograms(t, client.program)
			expected := fmt.Sprintf("authorized %s\nfirst\n%s\nhello %[2]s\n", client.protocol, mask)
			testbed.Equal(t, f.For(t).OK("exec", client.command+" https://"+f.host), expected)
		})
	}
}

func TestSecretsChangeWhileTheSandboxRuns(t *testing.T) {
	t.Parallel()
	f := newInjectionFixture(t, testbed.On(t, "native"), "host.berth.internal")
	signalDir := t.TempDir()
	f.OK("create", "--volume", signalDir+":/opt/signal")
	f.OK("exec", "sleep 600 >/dev/null 2>&1 & PID=$!")

	testbed.Contains(t, f.Berth("create", "--secret", "GITHUB_TOKEN@"+f.host).Stderr, "GITHUB_TOKEN has no value")
	testbed.Contains(t, f.OK("exec", f.checkCommand), "GITHUB_TOKEN has no value")
	dotenvPath := filepath.Join(f.Home, ".env")
	f.Write(dotenvPath, "GITHUB_TOKEN="+canaryToken)
	testbed.Equal(t, f.OK("exec", "kill -0 $PID && "+f.checkCommand), authorizedAnswer)

	// A rotation in .env reaches a background job, with no call.
	f.OK("exec", "(until [ -e /opt/signal/go ]; do sleep 0.05; done; "+f.checkCommand+") >/dev/null 2>&1 &")
	f.Write(dotenvPath, "GITHUB_TOKEN=rotated-in-dotenv")
	f.Write(signalDir+"/go", "")
	testbed.WaitUntil(t, "the job's request", func() bool { return strings.Contains(f.server.ListReceivedTokens(), "rotated-in-dotenv") })

	// A client that stays attached sends its value to a proxy that another has restarted.
	testbed.Must(t, os.Remove(dotenvPath))
	f.server.SetToken("rotated-by-option")
	options := f.Options()
	options.SecretValues = map[string]string{"GITHUB_TOKEN": "rotated-by-option"} //nolint:gosec // test data
	sandbox, err := berth.Open(t.Context(), options)
	testbed.Must(t, err)
	defer func() { _ = sandbox.Close() }()
	testbed.Equal(t, testbed.Sh(t, sandbox, f.checkCommand), authorizedAnswer)
	job, err := sandbox.StartJob(t.Context(), berth.JobSpec{Text: "echo $GITHUB_TOKEN >seen", Env: options.SecretValues})
	testbed.Must(t, err)
	f.OK("jobs", "wait", job.ID)
	testbed.Equal(t, f.OK("exec", "cat seen"), tokenPlaceholder+"\n")
	killProxy(t, f.Fixture)
	testbed.Contains(t, f.OK("exec", f.checkCommand), "GITHUB_TOKEN has no value")
	testbed.Equal(t, testbed.Sh(t, sandbox, f.checkCommand), authorizedAnswer)

	f.OK("create", "--no-secret", "GITHUB_TOKEN")
	testbed.Equal(t, f.OK("exec", `kill -0 $PID && echo "${GITHUB_TOKEN-unset}"`), "unset\n")
	testbed.Contains(t, f.Berth("exec", f.checkCommand).Stderr, "may not connect")
}

func TestAnOpenSandboxTakesASecretAndADenial(t *testing.T) {
	t.Parallel()
	isTarget := func(target testbed.Target) bool {
		return target.Name == "docker" || target.Name == "podman" || target.Name == "singularity"
	}
	testbed.EachIf(t, isTarget, func(t *testing.T, fixture *testbed.Fixture) {
		f := newInjectionFixture(t, fixture, "host.berth.internal")
		f.Set("network", "open")
		f.OK("exec", "sleep 600 >/dev/null 2>&1 & PID=$!")
		f.runWithToken(canaryToken, "create", "--secret", "GITHUB_TOKEN@"+f.host)
		testbed.Equal(t, f.OK("exec", "kill -0 $PID && "+f.checkCommand+" --noproxy '*'"), authorizedAnswer)
		f.OK("network", "deny", f.host)
		testbed.Contains(t, f.Berth("exec", f.checkCommand).Stderr, "denied")
	})
}

func TestInjectionBehindTheUsersProxy(t *testing.T) {
	t.Parallel()
	// An address for documentation needs no lookup, and only the user's proxy hears of it.
	f := newInjectionFixture(t, testbed.On(t, "native"), "203.0.113.9")
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		server, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", f.server.Port))
		if err != nil {
			return
		}
		defer func() { _ = server.Close() }()
		client, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(client, server)
			_ = client.Close()
		}()
		_, _ = io.Copy(server, client)
	}))
	defer upstream.Close()
	f.Env = append(f.Env, "https_proxy="+upstream.URL, "no_proxy=none.test")
	f.Set("secrets", `{"GITHUB_TOKEN": ["`+f.host+`"]}`)
	testbed.Equal(t, f.runWithToken(canaryToken, "exec", f.checkCommand), authorizedAnswer)
}

func TestABackendWithoutTheProxyRejectsSecrets(t *testing.T) {
	t.Parallel()
	cannotInject := func(target testbed.Target) bool {
		return target.Name == "local" || target.Name == "ssh" || target.Name == "kubernetes"
	}
	testbed.EachIf(t, cannotInject, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.Env = append(fixture.Env, "GITHUB_TOKEN="+canaryToken)
		fixture.Set("secrets", `{"GITHUB_TOKEN": "example.test"}`, "docker_forward_env", `["GITHUB_TOKEN"]`)
		outcome := fixture.Berth("exec", "env")
		testbed.Equal(t, outcome.Code, 125)
		testbed.Contains(t, outcome.Stderr, "terminal.secrets", "GITHUB_TOKEN cannot be injected")
	})
}
