package scenarios

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
	"github.com/berth/berth/internal/testbed/scriptedmodel"
)

// canary is in every secret of the host. findCanary prints its count in all that the sandbox can read but the agent's program.
const (
	canary     = "canary" + "7f3a9c"
	apiKey     = "sk-" + canary + "-api-key"
	findCanary = `echo "found $({ cat /proc/[0-9]*/environ; grep -rsaD skip -e 7f3a9c ~ /workspace /tmp /.berth/state /opt/berth/*/login; } ` +
		`2>/dev/null | grep -ac 'canar[y]7f3a9c')."`
)

// realAgent is how a test drives one of the real agents.
type realAgent struct {
	name, keyVariable, urlVariable, urlPath string
	// keyHeader has the key after keyPrefix.
	keyHeader, keyPrefix     string
	shellTool, shellArgument string
	promptArgs               []string
	// userFiles are in the host's home directory.
	userFiles map[string]string
}

var (
	claude = realAgent{
		name: "claude", keyVariable: "ANTHROPIC_API_KEY", urlVariable: "ANTHROPIC_BASE_URL", keyHeader: "X-Api-Key",
		shellTool: "Bash", shellArgument: "command", promptArgs: []string{"-p", "Work."},
		userFiles: map[string]string{
			".claude/CLAUDE.md": "Follow the user's instructions file.", ".claude/skills/deploy/.env": "TOKEN=" + canary,
			".claude/settings.json":     `{"model": "chosen-model", "env": {"TOKEN": "` + canary + `"}, "apiKeyHelper": "echo ` + canary + `"}`,
			".claude/.credentials.json": `{"claudeAiOauth": {"accessToken": "` + canary + `"}}`,
		},
	}
	codex = realAgent{
		name: "codex", keyVariable: "OPENAI_API_KEY", urlVariable: "OPENAI_BASE_URL", urlPath: "/v1",
		keyHeader: "Authorization", keyPrefix: "Bearer ", shellTool: "exec_command", shellArgument: "cmd", promptArgs: []string{"exec", "Work."},
		userFiles: map[string]string{
			".codex/AGENTS.md": "Follow the user's instructions file.", ".codex/auth.json": `{"tokens": {"refresh_token": "` + canary + `"}}`,
			".codex/config.toml": "model = 'chosen-model'\n[mcp_servers.other]\ncommand = 'other'\nenv = {TOKEN = '" + canary + "'}\n",
		},
	}
)

func (a realAgent) newShellCall(command string) scriptedmodel.Call {
	return scriptedmodel.Call{Name: a.shellTool, Arguments: map[string]any{a.shellArgument: command}}
}

// newAgentProject returns a project whose user has the agent, its files and a key, for a server that runs model.
func newAgentProject(t *testing.T, target string, a realAgent, model *scriptedmodel.Model) *project {
	testbed.Need(t, "agents")
	testbed.NeedRoot(t)
	p := newProject(t, target)
	server := httptest.NewServer(model)
	t.Cleanup(server.Close)
	p.Env = append(p.Env, "PATH=/usr/bin:/bin:"+os.Getenv("BERTH_TEST_AGENTS"), a.urlVariable+"="+server.URL+a.urlPath,
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1")
	p.Write(filepath.Join(p.Home, ".env"), a.keyVariable+"="+apiKey+"\n")
	for name, content := range a.userFiles {
		p.Write(filepath.Join(p.userHome, name), content)
	}
	return p
}

// checkTranscript checks a conversation whose first call ran findCanary.
func (a realAgent) checkTranscript(t *testing.T, model *scriptedmodel.Model) scriptedmodel.Transcript {
	t.Helper()
	transcript := model.GetTranscript()
	if len(transcript.Results) != len(model.Calls) {
		t.Fatalf("the model received %d results of %d: %.500q", len(transcript.Results), len(model.Calls), transcript.Results)
	}
	testbed.Equal(t, transcript.Header.Get(a.keyHeader), a.keyPrefix+apiKey)
	testbed.Contains(t, transcript.Body, "Follow the user's instructions file.", `"model":"chosen-model"`)
	testbed.Contains(t, transcript.Results[0], "found 0.")
	testbed.Equal(t, strings.Contains(transcript.Body, canary), false)
	return transcript
}

func TestAgentEditsProject(t *testing.T) {
	for _, a := range []realAgent{claude, codex} {
		t.Run(a.name, func(t *testing.T) {
			model := &scriptedmodel.Model{Calls: []scriptedmodel.Call{a.newShellCall("echo edited >src/main.txt; " + findCanary)}}
			p := newAgentProject(t, "native", a, model)
			// These settings turn the agent's own tools off, which must not apply inside the sandbox.
			p.OK("mcp", "install", a.name, "--apply")
			p.Write("CLAUDE.md", "Follow the project's instructions file.")
			p.Write("AGENTS.md", "Follow the project's instructions file.")
			outcome := p.Berth(append([]string{"run", a.name, "--network", "allowlist", "--"}, a.promptArgs...)...)
			if outcome.Code != 0 || outcome.Stdout != "done\n" {
				t.Fatalf("%+v", outcome)
			}
			testbed.Contains(t, a.checkTranscript(t, model).Body, "Follow the project's instructions file.")
			testbed.Contains(t, outcome.Stderr, "modified  src/main.txt")
			if strings.Contains(outcome.Stderr, "may not connect") {
				t.Errorf("the agent's own connections were refused: %s", outcome.Stderr)
			}
			testbed.Equal(t, p.runOnHost("cat src/main.txt"), "original\n")
			p.OK("apply")
			testbed.Equal(t, p.runOnHost("cat src/main.txt"), "edited\n")
			testbed.Contains(t, p.OK("network", "ls"), map[string]string{"claude": "claude.ai", "codex": "auth.openai.com"}[a.name])
			testbed.Contains(t, p.Berth("exec", "touch /opt/berth/*/programs/*").Stderr, "Read-only file system")
		})
	}
}

func TestAgentAsWorker(t *testing.T) {
	for _, a := range []realAgent{claude, codex} {
		t.Run(a.name, func(t *testing.T) {
			model := &scriptedmodel.Model{}
			p := newAgentProject(t, "native", a, model)
			p.Set("worker.agent", a.name, "kanban.failure_limit", "1")
			otherID := strings.TrimSpace(p.OK("kanban", "create", "An unrelated task"))
			newBoardCall := func(name string, arguments map[string]any) scriptedmodel.Call {
				return scriptedmodel.Call{Server: "host", Name: name, Arguments: arguments}
			}
			model.SetCalls([]scriptedmodel.Call{
				a.newShellCall("echo edited >src/main.txt && git commit -qam Edit; " + findCanary),
				newBoardCall("kanban_show", map[string]any{"task_id": otherID}),
				newBoardCall("kanban_comment", map[string]any{"task_id": otherID, "body": "A comment"}),
				newBoardCall("kanban_create", map[string]any{"title": "A child", "parents": []string{otherID}}),
				newBoardCall("kanban_show", map[string]any{}),
				newBoardCall("kanban_complete", map[string]any{"summary": "Edited the file"}),
			})
			id := strings.TrimSpace(p.OK("kanban", "create", "Edit the file", "--assignee", "default", "--workspace", "worktree"))
			if outcome := p.Berth("kanban", "wait", "--dispatch", id); outcome.Code != 0 {
				t.Fatalf("%+v\n%s", outcome, p.Berth("kanban", "log", id).Stdout)
			}
			transcript := a.checkTranscript(t, model)
			for _, result := range transcript.Results[1:4] {
				testbed.Contains(t, result, "you can name only your own task")
			}
			testbed.Contains(t, transcript.Results[4], "Edit the file")
			testbed.Equal(t, strings.Contains(transcript.Body, "An unrelated task"), false)
			for _, name := range []string{"kanban_list", "terminal"} {
				testbed.Equal(t, slices.Contains(transcript.ToolNames, "mcp__host__"+name), false)
			}
			p.OK("kanban", "merge", id)
			testbed.Equal(t, p.runOnHost("cat src/main.txt"), "edited\n")
		})
	}
}

func TestClaudeLoginWinsOverKey(t *testing.T) {
	model := &scriptedmodel.Model{}
	p := newAgentProject(t, "native", claude, model)
	// On a terminal it reaches its prompt with no question, and so takes a task.
	session := p.openWindow(100, "run", "claude", "--", "Work.")
	testbed.WaitUntil(t, "a request", func() bool { return model.GetTranscript().Header.Get("X-Api-Key") == apiKey })
	session.sendKeys("\x1c")

	p.OK("exec", `echo '{"claudeAiOauth": {"accessToken": "from-login", "expiresAt": 9999999999999, "scopes": ["user:inference"]}}' `+
		`>/opt/berth/claude/login/.credentials.json`)
	outcome := p.Berth("run", "claude", "--task", "other", "--", "-p", "Work.")
	testbed.Contains(t, outcome.Stderr, "uses the profile's login, and not ANTHROPIC_API_KEY")
	testbed.Equal(t, model.GetTranscript().Header.Get("Authorization"), "Bearer from-login")
	testbed.Equal(t, model.GetTranscript().Header.Get("X-Api-Key"), "")
}

func TestCodexLoginIsKeptForProfile(t *testing.T) {
	model := &scriptedmodel.Model{}
	p := newAgentProject(t, testbed.NativeImage, codex, model)
	login := p.Command("run", "codex", "--", "login", "--with-api-key")
	login.Stdin = strings.NewReader("sk-from-login\n")
	testbed.Equal(t, testbed.Run(t, login).Code, 0)
	p.OK("run", "codex", "--task", "other", "--", "exec", "Work.")
	testbed.Equal(t, model.GetTranscript().Header.Get("Authorization"), "Bearer sk-from-login")

	p.OK("snapshot", "save", "after-login")
	// An exported image is made from a snapshot's layers, which are in Berth's state.
	copies := p.FindInState("sk-from-login", "programs", "usr")
	testbed.Equal(t, strings.Join(copies, " "), p.Home+"/agents/codex/login/auth.json")

	p.OK("run", "codex", "--task", "other", "--", "logout")
	p.OK("run", "codex", "--", "exec", "Work.")
	testbed.Equal(t, model.GetTranscript().Header.Get("Authorization"), "Bearer "+apiKey)
}
