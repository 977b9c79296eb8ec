package scenarios

import (
	"bufio"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func TestRunWithPipes(t *testing.T) {
	p := newProject(t, "native")
	cmd := p.Command("run", "--task", "my task", "--", "sh", "-c", `cat; echo "[$1]" >&2; echo new >main.txt; exit 3`, "sh", "")
	cmd.Dir = filepath.Join(p.Dir, "src")
	cmd.Stdin = strings.NewReader("input\n")
	outcome := testbed.Run(t, cmd)
	testbed.Equal(t, outcome.Code, 3)
	testbed.Equal(t, outcome.Stdout, "input\n")
	testbed.Contains(t, outcome.Stderr, "[]\n", "modified  src/main.txt  +1 -1\n", "`berth apply --task 'my task'`")
	testbed.Equal(t, p.runOnHost("cat src/main.txt"), "original\n")

	var result struct {
		Stdout  string
		Changes []berth.ProjectChange
	}
	testbed.Must(t, json.Unmarshal([]byte(p.OK("run", "--task", "my task", "--json", "--", "pwd")), &result))
	testbed.Equal(t, result.Stdout, "/workspace\n")
	testbed.Equal(t, len(result.Changes), 1)
	p.OK("apply")
	testbed.Equal(t, p.runOnHost("cat src/main.txt"), "new\n")
	testbed.Equal(t, p.Berth("run", "--task", "my task", "--", "no-such-program").Code, 127)
}

func TestRunInterrupted(t *testing.T) {
	p := newProject(t, "native")
	cmd := p.Command("run", "--", "sh", "-c", "touch partial; echo started; exec sleep 600")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	testbed.Must(t, err)
	testbed.Must(t, cmd.Start())
	_, err = bufio.NewReader(stdout).ReadString('\n')
	testbed.Must(t, err)
	testbed.Must(t, cmd.Process.Signal(os.Interrupt))
	_ = cmd.Wait() // the exit code is checked
	testbed.Equal(t, cmd.ProcessState.ExitCode(), berth.ExitInterrupted)
	testbed.Contains(t, stderr.String(), "added  partial")
	testbed.Equal(t, p.Berth("exec", "pgrep -x sleep").Code, 1)
}

func TestRunUpdatesCopy(t *testing.T) {
	p := newProject(t, "native")
	testbed.Contains(t, p.Berth("run", "--", "true").Stderr, "no changes")
	p.Write("src/main.txt", "from the host\n")
	testbed.Equal(t, p.OK("run", "--no-sync", "--", "cat", "src/main.txt"), "original\n")
	outcome := p.Berth("run", "--", "sh", "-c", "cat src/main.txt; echo from the sandbox >src/main.txt")
	testbed.Equal(t, outcome.Stdout, "from the host\n")
	testbed.Contains(t, outcome.Stderr, "updated 1 file")

	p.Write("src/main.txt", "in conflict\n")
	outcome = p.Berth("run", "--", "cat", "src/main.txt")
	testbed.Equal(t, outcome.Stdout, "from the sandbox\n")
	testbed.Contains(t, outcome.Stderr, "lacks your newer changes", "src/main.txt", "berth sync --markers")
}

func TestRunRejections(t *testing.T) {
	p := newProject(t, "native")
	for args, expected := range map[string]string{
		"run":                        "name an agent (claude, codex, gemini, opencode)",
		"run make":                   "put another program after --",
		"run claude hello":           "put the arguments of claude after --",
		"run claude -p hello":        "-p goes after --",
		"run claude --resume":        "own flags after --",
		"run claude --backend local": "this backend does not confine it",
		"run claude --network none":  "cannot reach its model",
		"run opencode":               "OpenCode is not installed on this machine; install it with `npm install -g opencode-ai`",
		"attach":                     "must be a terminal",
	} {
		cmd := p.Command(strings.Fields(args)...)
		cmd.Env = append(cmd.Env, "BERTH_TASK="+args) // only its sandbox can show that an agent is missing, and that stays
		outcome := testbed.Run(t, cmd)
		testbed.Equal(t, outcome.Code, 125)
		testbed.Contains(t, outcome.Stderr, expected)
	}
	testbed.Contains(t, p.OK("inspect", "--task", "run opencode", "--json"), `"stopped"`)

	p.OK("exec", "--task", "run opencode", "true")
	testbed.Equal(t, p.Berth("run", "opencode", "--task", "run opencode").Code, 125)
	testbed.Contains(t, p.OK("inspect", "--task", "run opencode", "--json"), `"running"`)
}
