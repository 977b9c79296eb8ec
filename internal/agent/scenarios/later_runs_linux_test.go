package scenarios

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestSettingsThatTheHostDropsAreRemoved(t *testing.T) {
	p := newProject(t, "native")
	p.installEchoAsAgent("claude")
	configDir := filepath.Join(p.userHome, ".claude")
	for _, name := range []string{"CLAUDE.md", "skills/old one/SKILL.md", "skills/kept/SKILL.md"} {
		p.Write(filepath.Join(configDir, name), "text")
	}
	p.Write(filepath.Join(configDir, "settings.json"), `{"model": "old", "attribution": {"commit": "a", "pr": "b"}}`)
	p.OK("run", "claude")
	p.OK("exec", `cd ~/.claude; mkdir skills/own; echo text >skills/own/SKILL.md; sed -i '1s/{/{"theme": "own",/' settings.json`)

	testbed.Must(t, os.Remove(filepath.Join(configDir, "CLAUDE.md")))
	testbed.Must(t, os.RemoveAll(filepath.Join(configDir, "skills/old one")))
	p.Write(filepath.Join(configDir, "settings.json"), `{"attribution": {"pr": "c"}}`)
	p.OK("run", "claude")
	testbed.Equal(t, p.OK("exec", `cd ~/.claude; echo * skills/*; tr -d ' \n' <settings.json`),
		"settings.json skills skills/kept skills/own\n"+`{"attribution":{"pr":"c"},"theme":"own"}`)
}

func TestRunIncludesFilesInAnExistingCopy(t *testing.T) {
	p := newProject(t, "native")
	p.runOnHost("echo .env >.gitignore; echo A=1 >.env")
	testbed.Equal(t, p.Berth("run", "--", "cat", ".env").Code, 1)
	testbed.Equal(t, p.OK("run", "--include", ".env", "--", "cat", ".env"), "A=1\n")
}

func TestWorkOnAnotherBranchIsNamed(t *testing.T) {
	p := newProject(t, "native")
	const script = "git switch -qc side; echo new >src/main.txt; git commit -qam New; git switch -q -"
	testbed.Contains(t, p.Berth("run", "--", "sh", "-c", script).Stderr, "no changes to apply", "refs/heads/side")
	testbed.Contains(t, p.Berth("apply").Stderr, "refs/heads/side")
}
