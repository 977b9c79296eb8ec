package recipe

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// createProject makes a directory from alternating paths and contents.
func createProject(t *testing.T, files ...string) string {
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		_ = os.MkdirAll(filepath.Dir(path), 0o755)
		if err := os.WriteFile(path, []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func applyRecipe(dir, client string, args ...string) (string, error) {
	files, _, err := BuildRecipe(client, Server{Command: "berth", Args: args, Variables: []string{"BERTH_TASK"}})
	if err != nil {
		return "", err
	}
	report, err := Apply(dir, files)
	return strings.Join(report, "\n"), err
}

func TestApplyKeepsOtherSettings(t *testing.T) {
	for _, c := range []struct {
		client, path, before string
		expected             []string
	}{
		{"claude", ".mcp.json", `{"mcpServers": {"db": {"command": "a&b"}}, "n": 12345678901234567890}`,
			[]string{`"db":{"command":"a&b"}`, `12345678901234567890`, `"args":["mcp"]`, `"alwaysLoad":true`}},
		{"claude", ".claude/settings.json", `{"permissions": {"deny": ["Write", {"odd": []}], "allow": ["X"]}}`,
			[]string{`"allow":["X"]`, `"deny":["Write",{"odd":[]},"Bash",`}},
		{"codex", ".codex/config.toml", "# mine\nmodel = 'm'\n[features]\nother = true\nshell_tool = true\n",
			[]string{`#minemodel='m'`, `other=true`, `shell_tool=false`, `args=['mcp']`, `env_vars=['BERTH_TASK']`}},
		{"codex", ".codex/config.toml", "\ufeff[features]\nother = true\n", []string{"\ufeffsandbox_mode='read-only'[features]other=true"}},
		{"claude", ".mcp.json", "\ufeff{\"a\": 1}", []string{"\ufeff{\"a\":1,", `"args":["mcp"]`}},
	} {
		dir := createProject(t, c.path, c.before)
		for _, args := range [][]string{{"mcp", "--task=old"}, {"mcp"}} {
			if _, err := applyRecipe(dir, c.client, args...); err != nil {
				t.Fatal(err)
			}
		}
		after, _ := os.ReadFile(filepath.Join(dir, c.path))
		for _, expected := range c.expected {
			if !strings.Contains(strings.Join(strings.Fields(string(after)), ""), expected) {
				t.Errorf("%s lacks %s:\n%s", c.path, expected, after)
			}
		}
		if backup, _ := os.ReadFile(filepath.Join(dir, c.path+".bak")); string(backup) != c.before {
			t.Errorf("the copy of %s is %q", c.path, backup)
		}
		if info, err := os.Stat(filepath.Join(dir, c.path)); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s has lost its mode", c.path)
		}
		if report, err := applyRecipe(dir, c.client, "mcp"); err != nil || strings.Contains(report, "updated") {
			t.Errorf("once more: %s, %v", report, err)
		}
	}
}

func TestApplyWritesNothingIfItCannotWriteAll(t *testing.T) {
	outside, linked := t.TempDir(), createProject(t)
	if err := os.Symlink(outside, filepath.Join(linked, ".claude")); err != nil {
		t.Fatal(err)
	}
	for _, dir := range []string{
		linked, createProject(t, ".claude/settings.json", `{"a": 1} // note`), createProject(t, ".claude/settings.json", `[]`),
	} {
		_, err := applyRecipe(dir, "claude", "mcp")
		if entries, _ := os.ReadDir(dir); err == nil || len(entries) != 1 {
			t.Errorf("got %v, and %v", err, entries)
		}
	}
	for _, client := range []string{"hermes", "other", "unknown"} {
		if _, err := applyRecipe(outside, client); err == nil {
			t.Errorf("%s was applied", client)
		}
	}
	if entries, _ := os.ReadDir(outside); len(entries) > 0 {
		t.Errorf("%v was written", entries)
	}
}
