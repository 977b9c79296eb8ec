package mcp_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth/internal/testbed"
)

func TestHostPathReachesTheProject(t *testing.T) {
	t.Parallel()
	c, fixture := connectToProject(t)
	symlink := filepath.Join(t.TempDir(), "link")
	testbed.Must(t, os.Symlink(fixture.Dir, symlink))
	for _, root := range []string{fixture.Dir, symlink, fixture.Dir + "/../work"} {
		path := root + "/src/a.txt"
		testbed.Equal(t, c.call("write_file", args{"path": path, "content": "one\n"}, "resolved_path"), "/workspace/src/a.txt")
		c.call("patch", args{"path": path, "old_string": "one", "new_string": "two"})
		testbed.Equal(t, c.call("read_file", args{"path": path}, "content"), "1|two\n")
		search := args{"pattern": "two", "path": root, "output_mode": "files_only"}
		testbed.Equal(t, c.call("search_files", search, "files"), "[/workspace/src/a.txt]")
		testbed.Equal(t, c.call("terminal", args{"command": "pwd", "workdir": root + "/src"}, "output"), "/workspace/src\n")
		testbed.Equal(t, c.call("terminal", args{"command": "true", "workdir": root, "background": true}, "cwd"), "/workspace")
		const patch = "*** Begin Patch\r\n *** Add File: ROOT/b\r\n+ROOT\r\n*** Move File: ROOT/b -> ROOT/c\r\n" +
			"*** Update File: ROOT/src/a.txt\r\n*** Move to: ROOT/d\r\n-two\r\n+three\r\n*** End Patch"
		c.call("patch", args{"patch": strings.ReplaceAll(patch, "ROOT", root)})
		testbed.Equal(t, readProjectFile(fixture, "c")+readProjectFile(fixture, "d"), root+"\nthree\n")
		c.sh("rm -r c d src")
	}
	sibling := fixture.Dir + "-other/a"
	testbed.Equal(t, c.call("write_file", args{"path": sibling, "content": ""}, "resolved_path"), sibling)
	testbed.Contains(t, c.call("terminal", args{"command": "cd " + fixture.Dir}, "hint"), fixture.Dir, "/workspace")

	// A symlink or the shell's directory can lead to the host path within the sandbox's own file system.
	testbed.Must(t, os.Symlink(filepath.Join(fixture.Dir, "target"), filepath.Join(fixture.Dir, "absolute")))
	testbed.Equal(t, c.call("write_file", args{"path": "absolute", "content": "linked"}, "resolved_path"), "/workspace/target")
	c.sh("cd " + fixture.Dir)
	c.call("write_file", args{"path": "relative", "content": " and relative"})
	testbed.Equal(t, readProjectFile(fixture, "target")+readProjectFile(fixture, "relative"), "linked and relative")
	testbed.Contains(t, c.callForText(true, "patch", args{"path": "relative", "old_string": "and", "new_string": "or"}), "/workspace/relative")
}

func TestInstructionsDescribeTheSandbox(t *testing.T) {
	t.Parallel()
	getInstructions := func(fixture *testbed.Fixture, arguments ...string) string {
		return connectClient(t,
			&sdk.CommandTransport{Command: fixture.Command(append([]string{"mcp"}, arguments...)...)}).InitializeResult().Instructions
	}
	fixture := testbed.On(t, "native")
	testbed.Contains(t, getInstructions(fixture, "--mount-cwd"), fixture.Dir+" is mounted at /workspace", "user berth", "Network: open")
	testbed.Contains(t, getInstructions(fixture, "--copy-cwd"), "your own copy of the project at the host path "+fixture.Dir, "berth apply")
	testbed.Contains(t, getInstructions(fixture), "No project is mounted")
	testbed.Contains(t, getInstructions(fixture, "--backend", "local"), "not isolated")
	testbed.Equal(t, fixture.OK("ls", "--json"), "[]\n")

	// The settings that are stored with a sandbox apply, also from a subdirectory of its project.
	fixture.Set("network_allow", `["pypi.org"]`)
	fixture.OK("create", "--mount-cwd", "--network", "allowlist")
	fixture.Write("sub/file", "")
	command := fixture.Command("mcp")
	command.Dir = filepath.Join(fixture.Dir, "sub")
	instructions := connectClient(t, &sdk.CommandTransport{Command: command}).InitializeResult().Instructions
	testbed.Contains(t, instructions, fixture.Dir+" is mounted at /workspace", "Network: allowlist", "pypi.org")
}
