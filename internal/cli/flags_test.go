package cli_test

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth/berth/internal/cli"
	"github.com/berth/berth/internal/testbed"
)

// listVerbs returns every command that does more than print help.
func listVerbs(cmd *cobra.Command) (verbs []*cobra.Command) {
	if !cmd.HasSubCommands() || cmd.Name() == "mcp" {
		verbs = append(verbs, cmd)
	}
	for _, child := range cmd.Commands() {
		verbs = append(verbs, listVerbs(child)...)
	}
	return verbs
}

func getVerbPath(cmd *cobra.Command) []string { return strings.Fields(cmd.CommandPath())[1:] }

// parseCommandLine runs a command line up to the verb's own code, and returns that verb.
func parseCommandLine(args ...string) (*cobra.Command, error) {
	root := cli.Commands()
	for _, verb := range listVerbs(root) {
		verb.Args = cobra.ArbitraryArgs
		verb.RunE = func(*cobra.Command, []string) error { return nil }
	}
	root.SetOut(io.Discard)
	root.SetArgs(args)
	return root.ExecuteC()
}

// getExpectedFlags returns the shared flags that have an effect on a verb.
func getExpectedFlags(path []string) string {
	switch strings.Join(path, " ") {
	case "run", "exec", "shell", "cp", "code run", "code create", "jobs start", "mcp", "mcp install", "create", "recreate", "reset":
		return "profile task mount-cwd copy-cwd backend image include"
	case "pause", "resume", "update":
		return "profile task mount-cwd copy-cwd"
	case "attach", "ports", "preview", "watch", "network ls", "network allow", "network deny":
		return "profile task mount-cwd copy-cwd"
	case "sync":
		return "profile task mount-cwd copy-cwd include"
	case "config show", "config get":
		return "profile mount-cwd backend image"
	case "doctor":
		return "profile backend image"
	case "kanban create":
		return "profile image"
	case "prune":
		return "profile task"
	case "version", "import hermes", "hermes install", "profile list", "profile use", "profile rename", "profile delete", "network sets":
		return ""
	}
	if slices.Contains([]string{"code", "jobs", "snapshot", "audit", "forward", "inspect", "stop", "fork", "rm", "diff", "apply"}, path[0]) {
		return "profile task mount-cwd copy-cwd"
	}
	return "profile"
}

func TestEveryVerbAcceptsOnlyItsOwnFlags(t *testing.T) {
	t.Parallel()
	spellings := [][]string{
		{"--profile", "x"}, {"--task", "x"}, {"--task=x"}, {"--backend", "x"}, {"--image", "x"},
		{"--mount-cwd"}, {"--copy-cwd"}, {"--include", "x"},
	}
	for _, verb := range listVerbs(cli.Commands()) {
		path := getVerbPath(verb)
		for _, spelling := range spellings {
			name, _, _ := strings.Cut(spelling[0][2:], "=")
			accepted := slices.Contains(strings.Fields(getExpectedFlags(path)), name)
			for index := range len(path) + 1 {
				args := slices.Concat(path[:index], spelling, path[index:])
				parsed, err := parseCommandLine(args...)
				switch {
				case accepted && (err != nil || parsed.CommandPath() != verb.CommandPath() || !parsed.Flags().Changed(name)):
					t.Errorf("%q ran %q with error %v; expected the flag to be parsed", args, parsed.CommandPath(), err)
				case !accepted && (err == nil || !strings.Contains(err.Error(), "--"+name)):
					t.Errorf("%q gave error %v; expected one that names the flag", args, err)
				}
			}
		}
	}
}

func TestEveryVerbRejectsEmptySelectors(t *testing.T) {
	t.Parallel()
	freeText := strings.Fields("body reason summary result metadata note description name model provider")
	for _, verb := range listVerbs(cli.Commands()) {
		path := getVerbPath(verb)
		verb.InheritedFlags() // merges them into Flags
		verb.Flags().VisitAll(func(flag *pflag.Flag) {
			accepted := slices.Contains(freeText, flag.Name) ||
				verb.Name() == "edit" && slices.Contains([]string{"title", "command"}, flag.Name) ||
				flag.Name == "tenant" && (verb.Name() == "edit" || verb.Name() == "create")
			_, err := parseCommandLine(append(path, "--"+flag.Name+"=")...)
			if accepted != (err == nil) {
				t.Errorf("%s --%s='' gave error %v", verb.CommandPath(), flag.Name, err)
			}
		})
		if _, err := parseCommandLine(append(path, "")...); err == nil && !strings.Contains(verb.Use, "SHELL TEXT") {
			t.Errorf("%s accepts an empty first argument", verb.CommandPath())
		}
	}
}

func TestIgnoredInputIsRejected(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.OK("exec", "echo kept >file")
	fixture.OK("profile", "create", "other")
	fixture.OK("kanban", "boards", "create", "side")
	id := strings.TrimSpace(fixture.OK("kanban", "create", "a task"))
	for _, test := range []struct {
		args     []string
		expected string
	}{
		{[]string{"rm", "--task", "", "--purge", "--yes"}, "--task is empty"},
		{[]string{"-p", "", "rm", "--purge", "--yes"}, "--profile is empty"},
		{[]string{"rm", "--task", "a", "--task", "default", "--purge", "--yes"}, "--task has two values"},
		{[]string{"rm", "--backend", "docker", "--purge", "--yes"}, "--backend"},
		{[]string{"prune", "--task=", "--older-than", "0", "--yes"}, "--task is empty"},
		{[]string{"prune", "a", "--older-than", "0", "--yes"}, `--task "a"`},
		{[]string{"ls", "--all", "-p", "other"}, "--profile cannot be combined with --all"},
		{[]string{"gateway", "status", "--all", "-p", "other"}, "--profile cannot be combined with --all"},
		{[]string{"logs", "dashboard", "-p", "other"}, "--profile"},
		{[]string{"profile", "create", "third", "-p", "other"}, "--clone"},
		{[]string{"profile", "show", "default", "-p", "other"}, "--profile"},
		{[]string{"kanban", "create", "x", "--backend", "X"}, "--backend"},
		{[]string{"kanban", "create", "x", "--parent", id, "--parent", ""}, "--parent is empty"},
		{[]string{"kanban", "assign", id, ""}, "argument 2 is empty"},
		{[]string{"kanban", "block", id, "one", "--reason", "two"}, "--reason"},
		{[]string{"kanban", "list", "--mine", "--assignee", "other"}, "[assignee mine]"},
		{[]string{"kanban", "--board", "default", "boards", "rm", "side", "--delete", "--yes"}, "--board"},
		{[]string{"kanban", "--board", "side", "boards", "list"}, "--board"},
	} {
		out := fixture.Berth(test.args...)
		if out.Code != 125 || !strings.Contains(out.Stderr, test.expected) {
			t.Errorf("%q: %+v; expected exit code 125 and %q", test.args, out, test.expected)
		}
	}
	testbed.Equal(t, fixture.OK("exec", "cat file"), "kept\n")
	testbed.Contains(t, fixture.OK("kanban", "boards", "list"), "side")
}

func TestMountCwdFalseSelectsTheUnmountedSandbox(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.OK("exec", "echo unmounted >~/name")
	fixture.OK("exec", "--mount-cwd", "echo mounted >~/name")
	testbed.Equal(t, fixture.OK("exec", "--mount-cwd=false", "cat ~/name"), "unmounted\n")
	testbed.Contains(t, fixture.OK("mcp", "install", "claude", "--mount-cwd=false"), "--mount-cwd=false")
	fixture.Set("docker_mount_cwd_to_workspace", "true")
	testbed.Equal(t, fixture.OK("config", "get", "--mount-cwd=false", "docker_mount_cwd_to_workspace"), "false\n")
	fixture.OK("rm", "--mount-cwd=false", "--purge", "--yes")
	testbed.Equal(t, fixture.OK("exec", "cat ~/name"), "mounted\n")
}

func TestHelpShowsBooleanFlagsWithoutValues(t *testing.T) {
	t.Parallel()
	for _, verb := range listVerbs(cli.Commands()) {
		root := cli.Commands()
		var help strings.Builder
		root.SetOut(&help)
		root.SetArgs(append(getVerbPath(verb), "--help"))
		testbed.Must(t, root.Execute())
		text := help.String()
		if !strings.Contains(text, "--help  ") || strings.Contains(text, "true|false") || strings.Contains(text, "false)") {
			t.Fatalf("the help of %s shows the value of a boolean flag:\n%s", verb.CommandPath(), text)
		}
	}
}
