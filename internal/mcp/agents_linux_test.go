package mcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth/berth/internal/testbed"
	"github.com/berth/berth/internal/testbed/scriptedmodel"
)

// modelAddress is in a network namespace that only one test has.
const modelAddress = "127.0.0.1:8080"

// runAgent runs an agent's command in fixture.Dir, in a new network namespace that has
// only loopback, where model listens. Its environment has only env, PATH and BERTH_ variables.
func runAgent(t *testing.T, fixture *testbed.Fixture, model http.Handler, env []string, name string, arguments ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(os.Getenv("BERTH_TEST_AGENTS"), name), arguments...)
	cmd.Dir = fixture.Dir
	cmd.Env = append([]string{"PATH=/usr/bin:/bin", "BERTH_HOME=" + fixture.Home, "BERTH_GUEST=" + os.Getenv("BERTH_GUEST")}, env...)
	cmd.WaitDelay = 10 * time.Second
	result := make(chan error)
	go func() {
		// The thread stays locked, so it ends with this goroutine, and only its sockets and children are in the namespace.
		runtime.LockOSThread()
		result <- runInNewNetworkNamespace(cmd, model)
	}()
	testbed.Must(t, <-result)
}

func runInNewNetworkNamespace(cmd *exec.Cmd, model http.Handler) error {
	if err := syscall.Unshare(syscall.CLONE_NEWNET); err != nil {
		return fmt.Errorf("create a network namespace: %w", err)
	}
	if output, err := exec.Command("ip", "link", "set", "lo", "up").CombinedOutput(); err != nil {
		return fmt.Errorf("enable loopback: %w: %s", err, output)
	}
	listener, err := net.Listen("tcp", modelAddress)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: model, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	defer func() { _ = server.Close() }()
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("run %s: %w: %.4000s", cmd.Path, err, output)
	}
	return nil
}

func newToolCall(name string, arguments args) scriptedmodel.Call {
	return scriptedmodel.Call{Server: "berth", Name: name, Arguments: arguments}
}

// agentRunner runs an agent in fixture.Dir against model. env has home as HOME.
type agentRunner func(fixture *testbed.Fixture, model http.Handler, env []string, home string)

// checkAgent applies the client's recipe, has start run the agent, and checks what its model received.
func checkAgent(t *testing.T, clientName string, start agentRunner) scriptedmodel.Transcript {
	testbed.Need(t, "agents")
	testbed.NeedRoot(t)
	fixture := testbed.On(t, "native")
	install := fixture.Command("mcp", "install", clientName, "--apply")
	install.Env = append(install.Env, "PATH=/nonexistent") // The recipe then names the binary under test.
	testbed.Equal(t, testbed.Run(t, install).Code, 0)
	fixture.Write("data", strings.Repeat("\"quoted\"\t\\ <&> \x1b[1m 日本語 😀\n", 5000)+"the tail\n")

	fullSizeCalls := []scriptedmodel.Call{
		newToolCall("terminal", args{"command": "seq 100000; echo the tail; (exit 7)"}),
		newToolCall("terminal", args{"command": "cat data; (exit 7)"}),
		newToolCall("read_file", args{"path": "data"}),
		newToolCall("search_files", args{"pattern": "quoted", "path": "data", "limit": 5000}),
	}
	model := &scriptedmodel.Model{Calls: append(slices.Clone(fullSizeCalls),
		newToolCall("write_file", args{"path": filepath.Join(fixture.Dir, "new.txt"), "content": "from the model"}),
		newToolCall("terminal", args{"command": `curl -s http://upstream.test/; echo " $FROM_SETTING"`}),
	)}
	// The model's server is also the host's proxy, which the sandbox's requests must go through.
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Host == "upstream.test" {
			_, _ = w.Write([]byte("through the proxy"))
			return
		}
		model.ServeHTTP(w, r)
	})
	home := t.TempDir()
	start(fixture, handler, []string{
		"HOME=" + home, "http_proxy=http://" + modelAddress, "no_proxy=127.0.0.1", `TERMINAL_DOCKER_ENV={"FROM_SETTING": "and the setting"}`,
	}, home)

	transcript := model.GetTranscript()
	if len(transcript.Results) != len(model.Calls) {
		t.Fatalf("the model received %d results of %d: %.300q", len(transcript.Results), len(model.Calls), transcript.Results)
	}
	for _, name := range []string{"terminal", "process", "read_file", "write_file", "patch", "search_files", "execute_code"} {
		testbed.Contains(t, strings.Join(transcript.ToolNames, " "), "mcp__berth__"+name)
	}
	testbed.Contains(t, transcript.Body, "your own copy of the project at the host path "+fixture.Dir)
	for i, call := range fullSizeCalls {
		checkFullSizeResult(t, call, transcript.Results[i])
	}
	fixture.OK("apply", "new.txt")
	testbed.Equal(t, readProjectFile(fixture, "new.txt"), "from the model")
	testbed.Contains(t, transcript.Results[len(transcript.Results)-1], "through the proxy and the setting")
	return transcript
}

// checkFullSizeResult checks that text has a whole result of call. An agent may put a header before it, and a reminder after it.
func checkFullSizeResult(t *testing.T, call scriptedmodel.Call, text string) {
	t.Helper()
	var result sizedResult
	err := json.NewDecoder(strings.NewReader(text[max(0, strings.Index(text, "{")):])).Decode(&result)
	if err != nil || len(text) < 34_000 || strings.Contains(text, "tokens truncated") || strings.Contains(text, "chars truncated") {
		t.Fatalf("%v: the model received %d bytes (%v): %.300s ... %s", call, len(text), err, text, text[max(0, len(text)-300):])
	}
	switch call.Name {
	case "terminal":
		testbed.Equal(t, *result.ExitCode, 7)
		testbed.Equal(t, strings.HasSuffix(result.Output, "\nthe tail\n"), true)
		var omittedSize, totalSize int
		head, rest, _ := strings.Cut(result.Output, "\n... [OUTPUT TRUNCATED - ")
		marker, tail, _ := strings.Cut(rest, "\n")
		_, err := fmt.Sscanf(marker, "%d bytes omitted out of %d", &omittedSize, &totalSize)
		testbed.Must(t, err)
		testbed.Equal(t, len(head)+omittedSize+len(tail), totalSize)
	case "read_file":
		testbed.Equal(t, strings.Count(result.Content, "😀\n"), result.NextOffset-1)
	case "search_files":
		testbed.Equal(t, len(result.Matches), result.NextOffset)
	}
}

func TestClaudeCode(t *testing.T) {
	t.Parallel()
	transcript := checkAgent(t, "claude", func(fixture *testbed.Fixture, model http.Handler, env []string, _ string) {
		env = append(env, "ANTHROPIC_BASE_URL=http://"+modelAddress, "ANTHROPIC_API_KEY=dummy",
			"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_AUTOUPDATER=1",
			"ENABLE_TOOL_SEARCH=true") // It is the default only with Anthropic's own address.
		runAgent(t, fixture, model, env, "claude", "-p", "Work.", "--allowedTools", "mcp__berth")
	})
	for _, name := range []string{"Bash", "Read", "Write", "Edit"} {
		testbed.Equal(t, slices.Contains(transcript.ToolNames, name), false)
	}
}

func TestCodex(t *testing.T) {
	t.Parallel()
	// Codex offers tools and truncates results by model.
	for name, flags := range map[string][]string{"default model": nil, "unknown model": {"--model", "scripted"}} {
		t.Run(name, func(t *testing.T) {
			transcript := checkAgent(t, "codex", func(fixture *testbed.Fixture, model http.Handler, env []string, home string) {
				fixture.Write(filepath.Join(home, ".codex", "config.toml"), fmt.Sprintf(codexUserConfig, modelAddress, fixture.Dir))
				arguments := []string{"exec", "--skip-git-repo-check", "-c", "mcp_servers.berth.default_tools_approval_mode=approve", "Work."}
				runAgent(t, fixture, model, append(env, "SCRIPTED_API_KEY=dummy"), "codex", append(arguments, flags...)...)
			})
			for _, declaration := range []string{`"name":"exec_command"`, `"name":"shell"`, "### `exec_command`"} {
				testbed.Equal(t, strings.Contains(transcript.Body, declaration), false)
			}
		})
	}
}

// codexUserConfig takes the model's address, and the project to trust.
const codexUserConfig = `model_provider = "scripted"
[model_providers.scripted]
name = "scripted"
base_url = "http://%s/v1"
env_key = "SCRIPTED_API_KEY"
[projects.%q]
trust_level = "trusted"
`
