package conformance

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func TestAudit(t *testing.T) {
	const secret = "audited-secret-value"
	fixture := testbed.On(t, "docker")
	fixture.Set("docker_forward_env", `["TOKEN"]`)
	fixture.Env = append(fixture.Env, "TOKEN="+secret)
	testbed.Contains(t, fixture.Berth("audit").Stderr, "no such sandbox")

	fixture.Berth("exec", "echo "+secret+"\x1b; exit 3")
	fixture.OK("cp", fixture.Write("a", "text"), ":/tmp/"+secret)
	id := strings.TrimSpace(fixture.OK("jobs", "start", "sleep 600"))
	fixture.OK("jobs", "write", id, "typed-password")
	fixture.OK("jobs", "kill", id)
	fixture.OK("jobs", "start", "exit 9")
	testbed.WaitUntil(t, "the code of a job that no one waited for", func() bool { return strings.Contains(fixture.OK("audit", "--json"), `"exit_code": 9`) })

	// A command is on record although its client never learns how it ended.
	client := fixture.Command("exec", "echo up; sleep 600")
	out, _ := client.StdoutPipe()
	testbed.Must(t, client.Start())
	_, _ = out.Read(make([]byte, 1))
	_, _ = client.Process.Kill(), client.Wait()
	fixture.OK("stop")
	fixture.OK("rm", "--purge", "--yes")

	var events []berth.AuditEvent
	testbed.Must(t, json.Unmarshal([]byte(fixture.OK("audit", "--json")), &events))
	var got strings.Builder
	for _, e := range events {
		if fmt.Fprint(&got, e.Kind, " ", e.Action, " ", e.Subject); e.ExitCode != nil {
			fmt.Fprint(&got, " = ", *e.ExitCode)
		}
		got.WriteString("\n")
	}
	testbed.Contains(t, got.String(), "lifecycle create docker\n", "command exec echo [masked:TOKEN]\x1b; exit 3 = 3\n", "file write /tmp/[masked:TOKEN]\n",
		"command job sleep 600 = 143\n", "command job exit 9 = 9\n", "command kill "+id, "command exec echo up; sleep 600\n", "lifecycle stop", "lifecycle purge")
	testbed.Equal(t, fmt.Sprint(onHostDisk(fixture.Home, secret), onHostDisk(fixture.Home, "typed-password")), "[] []")
	testbed.Contains(t, fixture.OK("audit"), `[masked:TOKEN]\x1b`)
	testbed.Equal(t, strings.Count(fixture.OK("audit", "--kind", "lifecycle", "-n", "1"), "\n"), 2)
}

func TestAgentSettingsAreGuarded(t *testing.T) {
	fixture := testbed.On(t, "docker")
	fixture.OK("exec", "--mount-cwd", "true") // before the recipe, which must take hold all the same
	fixture.OK("mcp", "install", "claude", "--apply")
	fixture.OK("mcp", "install", "codex", "--apply")
	readSettings := func() string {
		return testbed.Run(t, exec.Command("sh", "-c", `cd "$0" && tail -n +1 .mcp.json .claude/* .codex/*`, fixture.Dir)).Stdout
	}
	expected := readSettings()
	testbed.Contains(t, expected, ".claude/settings.json", ".codex/config.toml")
	testbed.Equal(t, fixture.OK("exec", `exec 2>/dev/null
		for f in .mcp.json .claude/settings.json .claude/settings.local.json .codex/config.toml; do (echo x >$f); done
		for f in .mcp.json .claude .codex; do mv $f moved && echo $f; done; true`), "")
	testbed.Equal(t, readSettings(), expected)

	layouts := []string{`mcp_servers = { db = { command = "c" } }`, "[mcp_servers]\nberth = { command = 'old' }", "[mcp_servers.'berth']"}
	for i, layout := range layouts {
		testbed.Must(t, os.WriteFile(filepath.Join(fixture.Dir, ".codex/config.toml"), []byte(layout+"\n"), 0o644))
		fixture.OK("mcp", "install", "codex", "--apply")
		expected = readSettings()
		fixture.OK("exec", "--task", fmt.Sprint("layout", i), "--mount-cwd", "echo x >.codex/config.toml")
		testbed.Equal(t, readSettings(), expected)
	}
}
