//go:build upgrade

package upgrade_test

import (
	"encoding/json"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth/internal/testbed"
)

const createRepository = "git init -q -b main; echo first >tracked; git add .; git commit -qm first; " +
	"git config user.name Test; git config user.email test@example.com"

func TestReleasedMountedProject(t *testing.T) {
	t.Parallel()
	forEachInstallation(t, func(t *testing.T, i *installation) {
		const running, stopped = "--mount-cwd --task running", "--mount-cwd --task stopped"
		i.runOnHost(createRepository)
		_, runningJob := i.populateSandbox(running)
		i.runBerth("exec "+stopped, "KEPT=1")
		i.runBerth("stop " + stopped)
		i.upgradeBinary()

		i.assertState(running)
		i.runBerth("exec "+running, "git add . && git commit -qm second && ! git config sandbox.key value")
		i.runBerth("fork copy " + running)
		i.assertState("--task copy")
		i.runOnHost("git config host.key value") // which replaces a file that the released guest has mounted
		i.assertState(running)
		i.finishJob(running, runningJob)
		i.runBerth("exec "+running, "echo '[escaped] key = value' >>/workspace/.git/config; true")

		const script = "git config sandbox.key value && git commit --allow-empty -qm third && echo $KEPT"
		outcome := testbed.Run(t, i.newCommand("exec "+stopped, script))
		testbed.Equal(t, outcome.Stdout, "1\n")
		testbed.Contains(t, outcome.Stderr, "to give it a git configuration of its own")
		i.runBerth("stop " + running)
		i.assertState(running)
		i.runBerth("rm --all --purge --yes")
		const printRepository = "git log --format=%s; git status --short; git config --local --get-regexp 'key$'; find .git -name '*berth*'"
		testbed.Equal(t, i.runOnHost(printRepository), "third\nsecond\nfirst\nhost.key value")
	})
}

// connectMCP starts the server that .mcp.json names.
func (i *installation) connectMCP() *mcp.ClientSession {
	i.t.Helper()
	var settings struct {
		Servers map[string]struct{ Args []string } `json:"mcpServers"`
	}
	testbed.Must(i.t, json.Unmarshal([]byte(i.runOnHost("cat .mcp.json")), &settings))
	transport := &mcp.CommandTransport{Command: i.newCommand("", settings.Servers["berth"].Args...)}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(i.t.Context(), transport, nil)
	testbed.Must(i.t, err)
	i.t.Cleanup(func() { _ = session.Close() })
	return session
}

// toolCalls use each released tool, and leave the project as it was.
var toolCalls = []struct{ name, arguments, expected string }{
	{"terminal", `{"command": "cat /workspace/tracked"}`, "first"},
	{"terminal", `{"command": "echo background", "background": true}`, "session_id"},
	{"process", `{"action": "list"}`, "echo background"},
	{"write_file", `{"path": "/workspace/new", "content": "old text"}`, "bytes_written"},
	{"patch", `{"path": "/workspace/new", "old_string": "old", "new_string": "new"}`, "+new text"},
	{"patch", `{"mode": "patch", "patch": "*** Begin Patch\n*** Delete File: /workspace/new\n*** End Patch"}`, "-new text"},
	{"read_file", `{"path": "/workspace/tracked"}`, "first"},
	{"search_files", `{"pattern": "^first", "path": "/workspace"}`, "tracked"},
	{"execute_code", `{"code": "print(6 * 7)"}`, "42"},
	{"execute_code", `{"code": "echo $((6 * 8))", "language": "shell"}`, "48"},
}

func callEachTool(t *testing.T, session *mcp.ClientSession) {
	t.Helper()
	for _, call := range toolCalls {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: call.name, Arguments: json.RawMessage(call.arguments)})
		testbed.Must(t, err)
		text := result.Content[0].(*mcp.TextContent).Text
		if result.IsError {
			t.Errorf("%s %s: %s", call.name, call.arguments, text)
		}
		testbed.Contains(t, text, call.expected)
	}
}

func TestReleasedMCPSetup(t *testing.T) {
	t.Parallel()
	forEachInstallation(t, func(t *testing.T, i *installation) {
		i.runOnHost(createRepository)
		i.runBerth("mcp install claude --apply")
		releasedServer := i.connectMCP()
		callEachTool(t, releasedServer)
		i.upgradeBinary()

		currentServer := i.connectMCP()
		callEachTool(t, currentServer)
		callEachTool(t, releasedServer)

		// These are the changelog's upgrade steps. An agent that has not been restarted still has the released server.
		i.runBerth("stop --mount-cwd")
		i.runBerth("mcp install claude --apply")
		testbed.Contains(t, i.runOnHost("cat .mcp.json"), "--mount-cwd")
		callEachTool(t, currentServer)
		callEachTool(t, releasedServer)
		callEachTool(t, currentServer)
		i.runBerth("rm --all --purge --yes")
	})
}
