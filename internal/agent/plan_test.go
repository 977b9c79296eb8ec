package agent

import (
	"archive/tar"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/berth/berth/internal/sandbox"
)

// newTestPlan plans for a user who has files in the home directory, and the NAME=value pairs of env.
func newTestPlan(t *testing.T, name string, options sandbox.Options, files map[string]string, env string) (*Plan, error) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the native backend needs Linux")
	}
	home := createFiles(t, files)
	t.Setenv("HOME", home)
	for _, preset := range Presets {
		for _, variable := range preset.ListVariables() {
			t.Setenv(variable, "")
		}
	}
	for pair := range strings.FieldsSeq(env) {
		variable, value, _ := strings.Cut(pair, "=")
		t.Setenv(variable, value)
	}
	options.Home = filepath.Join(home, ".berth")
	options.Backend = "native"
	options.NoConfig = true
	return NewPlan(options, name, true)
}

// formatLaunch returns all that the sandbox is given, except the user's files.
func formatLaunch(plan *Plan, hasLogin bool) string {
	configured := plan.configureLaunch(Request{}, sandboxState{workdir: "/workspace", hasLogin: hasLogin}, func(string) {})
	return plan.formatLauncher(configured, []string{"program"}, true) + fmt.Sprint(configured.files)
}

func TestKeysAndHosts(t *testing.T) {
	const key = "sk-real-key"
	for name, test := range map[string]struct {
		agent, env string
		options    sandbox.Options
		files      map[string]string
		// expected has the secrets, their values and the allowlist.
		expected string
	}{
		"no key": {agent: "claude", expected: "map[] map[] []"},
		"default host": {
			agent: "gemini", env: "GEMINI_API_KEY=" + key, expected: "map[GEMINI_API_KEY:[generativelanguage.googleapis.com:443]] map[] []",
		},
		"base URL": {
			agent: "claude", env: "ANTHROPIC_BASE_URL=https://gateway.test/v1 ANTHROPIC_AUTH_TOKEN=" + key,
			expected: "map[ANTHROPIC_AUTH_TOKEN:[gateway.test:443]] map[] []",
		},
		"key in the settings": {
			agent: "claude", env: "ANTHROPIC_API_KEY=sk-other",
			files: map[string]string{
				".claude/settings.json": "\ufeff" + `{"env": {"ANTHROPIC_API_KEY": "` + key + `", "ANTHROPIC_BASE_URL": "http://[::1]:81"}}`,
			},
			expected: "map[AGENT_CLAUDE_DEFAULT_API_KEY:[host.berth.internal:81]] map[AGENT_CLAUDE_DEFAULT_API_KEY:" + key + "] []",
		},
		"local server": {agent: "codex", env: "OPENAI_BASE_URL=http://localhost:81/v1", expected: "map[] map[] [host.berth.internal:81]"},
		"forwarded key": {
			agent: "codex", env: "OPENAI_API_KEY=" + key,
			options:  sandbox.Options{Settings: map[string]string{"docker_forward_env": `["OPENAI_API_KEY"]`}},
			expected: "map[] map[] []",
		},
		"allowlist": {
			agent: "codex", options: sandbox.Options{Allow: []string{"example.test"}},
			expected: "map[] map[] [example.test api.openai.com:443 auth.openai.com:443 chatgpt.com:443]",
		},
		"Codex provider": {
			agent: "codex", env: "OPENAI_API_KEY=sk-other MY_KEY=" + key,
			files: map[string]string{".codex/config.toml": "model_provider = 'my'\n[model_providers.my]\nbase_url = 'https://my.test'\n" +
				"env_key = 'MY_KEY'\nhttp_headers = {X = '" + key + "'}\n"},
			expected: "map[MY_KEY:[my.test:443]] map[] []",
		},
		"OpenCode provider": {
			agent: "opencode",
			files: map[string]string{".config/opencode/opencode.jsonc": `{"provider": {"my": { // a comment
				"options": {"baseURL": "https://my.test", "apiKey": "` + key + `"}, "models": {"m": {"headers": {"X": "` + key + `"}}},}}}`},
			expected: "map[AGENT_OPENCODE_MY_API_KEY:[my.test:443]] map[AGENT_OPENCODE_MY_API_KEY:" + key + "] []",
		},
	} {
		t.Run(name, func(t *testing.T) {
			plan, err := newTestPlan(t, test.agent, test.options, test.files, test.env)
			if err != nil {
				t.Fatal(err)
			}
			if actual := fmt.Sprint(plan.Options.Secrets, plan.Options.SecretValues, plan.Options.Allow); actual != test.expected {
				t.Errorf("got %s, expected %s", actual, test.expected)
			}
			if provided := formatLaunch(plan, false); strings.Contains(provided, key) {
				t.Errorf("the sandbox is given the key: %s", provided)
			}
		})
	}
}

func TestInvalidSettings(t *testing.T) {
	for expected, test := range map[string]struct{ env, settings string }{
		"without a user or a password": {env: "ANTHROPIC_BASE_URL=https://user:hunter2@gateway.test"}, //nolint:gosec // test data
		"must be an http":              {env: "ANTHROPIC_BASE_URL=gateway.test"},
		"--env ANTHROPIC_API_KEY":      {env: "ANTHROPIC_BASE_URL=http://gateway.test ANTHROPIC_API_KEY=hunter2"},
		"settings.json":                {settings: "{"},
	} {
		_, err := newTestPlan(t, "claude", sandbox.Options{}, map[string]string{".claude/settings.json": test.settings}, test.env)
		if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, expected an error with %q", err, expected)
		}
	}
}

func TestLoginIsNotSentToGateway(t *testing.T) {
	plan, err := newTestPlan(t, "claude", sandbox.Options{}, nil, "ANTHROPIC_BASE_URL=https://gateway.test ANTHROPIC_API_KEY=key")
	if err != nil {
		t.Fatal(err)
	}
	if provided := formatLaunch(plan, true); strings.Contains(provided, "gateway.test") ||
		!strings.Contains(provided, "unset ANTHROPIC_API_KEY") {
		t.Errorf("with a login, the sandbox is given %s", provided)
	}
}

func TestUserFiles(t *testing.T) {
	plan, err := newTestPlan(t, "claude", sandbox.Options{}, map[string]string{
		".claude/CLAUDE.md": "-> ../dotfiles/CLAUDE.md", "dotfiles/CLAUDE.md": "", ".claude/commands/a.md": "", ".claude/history.jsonl": "",
		".claude/skills/s/.env": "", ".claude/skills/s/.git/config": "", ".claude/skills/s/call.sh": "curl -u sk-real-key",
		".claude/skills/s/link": "-> ../../.credentials.json", ".claude/.credentials.json": "", ".claude/rules/cycle": "-> .",
	}, "ANTHROPIC_API_KEY=sk-real-key")
	if err != nil {
		t.Fatal(err)
	}
	packer, err := plan.packUserFiles()
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	reader := tar.NewReader(&packer.buffer)
	for header, err := reader.Next(); err == nil; header, err = reader.Next() {
		names = append(names, header.Name)
	}
	if actual := strings.Join(names, " "); actual != ".claude/CLAUDE.md .claude/commands/a.md" {
		t.Errorf("the archive has %s", actual)
	}
	if omitted := strings.Join(packer.omitted, ", "); !strings.Contains(omitted, "call.sh (it holds the API key)") {
		t.Errorf("the omitted files are %q", omitted)
	}
}

func TestImportsOfInstructions(t *testing.T) {
	plan, err := newTestPlan(t, "claude", sandbox.Options{}, map[string]string{
		".claude/CLAUDE.md": "-> ../dotfiles/CLAUDE.md", "dotfiles/beside.md": "", "outside.md": "", ".claude/unused.md": "",
		"dotfiles/CLAUDE.md": "@RTK.md\r\nSee @beside.md, @~/outside.md and @missing.md. @../outside.md @.credentials.json @key.md",
		".claude/RTK.md":     "@~/.claude/docs/a.md", ".claude/docs/a.md": "@../RTK.md @./b.md", ".claude/docs/b.md": "",
		".claude/key.md": "sk-real-key @key.md", ".claude/.credentials.json": "",
	}, "ANTHROPIC_API_KEY=sk-real-key")
	if err != nil {
		t.Fatal(err)
	}
	packer, err := plan.packUserFiles()
	if err != nil {
		t.Fatal(err)
	}
	actual := strings.ReplaceAll(strings.Join(packer.names, " "), ".claude/", "")
	if actual != "CLAUDE.md RTK.md docs/a.md docs/b.md beside.md" {
		t.Errorf("the archive has %s", actual)
	}
	if len(packer.omitted) != 3 || !strings.HasPrefix(packer.omitted[0], "@~/outside.md (") {
		t.Errorf("the omitted files are %q", packer.omitted)
	}
}
