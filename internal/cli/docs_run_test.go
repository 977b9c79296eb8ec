package cli_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/testbed"
)

// TestDocsRun follows each page from top to bottom, in one shell with a home of its own.
//
//   - Each command of an sh block must succeed, unless its comment says "exits with N".
//   - So must each "$ " line of a console block, and it must print the lines below it. "…" is any text.
//   - A command whose comment says "until Ctrl-C" is interrupted once it has printed.
//   - A yaml block becomes config.yaml, and must load without a warning. A worker in it must finish a task.
//   - A json or toml block must be part of the file that the line before it names.
//
// What stands in for images, hosts and agents, and what is not run, is in docs_standin_test.go.
func TestDocsRun(t *testing.T) {
	t.Parallel()
	var typed []string
	for _, p := range loadManual(t) {
		for _, b := range p.blocks {
			for _, e := range b.parseExamples() {
				typed = append(typed, e.command)
			}
		}
		t.Run(p.name(), func(t *testing.T) {
			t.Parallel()
			r := newReader(t, p)
			for _, b := range p.blocks {
				r.runBlock(b)
			}
		})
	}
	for start := range notRun {
		if !slices.ContainsFunc(typed, func(command string) bool { return strings.HasPrefix(command, start) }) {
			t.Errorf("no page has %q any more: take it out of notRun", start)
		}
	}
}

// example is one command. Only a console block shows its output.
type example struct {
	command, output string
	shown           bool
}

func (b block) parseExamples() (examples []example) {
	for line := range strings.Lines(strings.ReplaceAll(b.text, "\\\n", "")) {
		switch command, prompted := strings.CutPrefix(strings.TrimSpace(line), "$ "); {
		case b.language == "console" && !prompted:
			examples[len(examples)-1].output += line
		case b.language == "console" || b.language == "sh" && command != "" && command[0] != '#':
			examples = append(examples, example{command: command, shown: prompted})
		}
	}
	return examples
}

// docsRunner runs a page's commands in a terminal.
type docsRunner struct {
	*testbed.Fixture
	t    *testing.T
	page page
	// home is HOME, and bin is first on the PATH.
	home, bin string
	// swaps holds pairs: a page's text, and what is typed in its place.
	swaps []string

	keys    io.Writer
	replies *bufio.Reader
}

func (r *docsRunner) runBlock(b block) {
	switch b.language {
	case "sh", "console":
		for _, e := range b.parseExamples() {
			r.runExample(e)
		}
	case "yaml":
		r.writeConfig(b.text)
	case "json":
		r.compareConfig(b, json.Unmarshal)
	case "toml":
		r.compareConfig(b, toml.Unmarshal)
	case "python", "ts": // internal/sdktest runs them
	case "go", "text": // TestDocsGoCompiles has the first, and the second is no example
	default:
		r.t.Errorf("nothing checks a block in the language %q:\n%s", b.language, b.text)
	}
}

func (r *docsRunner) runExample(e example) {
	for start, reason := range notRun {
		if strings.HasPrefix(e.command, start) {
			r.t.Logf("not run, as it %s: %s", reason, e.command)
			return
		}
	}
	swap, path := strings.NewReplacer(r.swaps...).Replace, filepath.Join(r.t.TempDir(), "output")
	shown := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(swap(e.output)), "…", ".*") + "$")
	output := func() string { text, _ := os.ReadFile(path); return string(text) }
	matchesDocs := func() bool { return !e.shown || shown.MatchString(output()) }
	defer func() { r.t.Logf("$ %s\n%.2000s", swap(e.command), output()) }()

	line, codes := fmt.Sprintf("{ %s\n} </dev/null >%q 2>&1 3>&-", swap(e.command), path), []int{0}
	if m := regexp.MustCompile(`#.*exits with (\d+)`).FindStringSubmatch(e.command); m != nil {
		codes[0], _ = strconv.Atoi(m[1])
	}
	if strings.Contains(e.command, "until Ctrl-C") {
		job := r.queryNumber(line + " & echo $! >&3")
		testbed.WaitUntil(r.t, "its output", func() bool { return output() != "" && matchesDocs() })
		line, codes = fmt.Sprintf("kill -INT -- -%d && wait %[1]d", job), []int{0, 130}
	}
	if code := r.queryNumber(line + "; echo $? >&3"); !slices.Contains(codes, code) {
		r.t.Fatalf("exit code %d", code)
	}
	if !matchesDocs() {
		r.t.Errorf("the page shows:\n%s", e.output)
	}
}

// queryNumber types a line that writes a number to descriptor 3.
func (r *docsRunner) queryNumber(line string) (number int) {
	if r.keys == nil {
		r.openShell()
	}
	_, err := fmt.Fprintln(r.keys, line)
	testbed.Must(r.t, err)
	_, err = fmt.Fscanln(r.replies, &number)
	testbed.Must(r.t, err)
	return number
}

func (r *docsRunner) openShell() {
	replies, writer, err := os.Pipe()
	testbed.Must(r.t, err)
	testbed.Must(r.t, replies.SetReadDeadline(time.Now().Add(10*time.Minute)))
	shell := exec.Command("bash", "--norc", "-o", "pipefail", "-s")
	shell.Dir, shell.Env, shell.ExtraFiles = r.Dir, r.Command().Env, []*os.File{writer}
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the developer's terminal
	keys, err := shell.StdinPipe()
	testbed.Must(r.t, err)
	testbed.Must(r.t, shell.Start())
	r.keys, r.replies = keys, bufio.NewReader(replies)
	_, _ = writer.Close(), r.queryNumber("set -m; trap 'kill $(jobs -p); wait' EXIT; echo 0 >&3")
	r.t.Cleanup(func() {
		watchdog := time.AfterFunc(time.Minute, func() { _ = shell.Process.Kill() })
		_, _, _, _ = keys.Close(), shell.Wait(), replies.Close(), watchdog.Stop()
	})
}

func (r *docsRunner) writeConfig(text string) {
	r.Write(filepath.Join(r.Home, "config.yaml"), strings.NewReplacer(r.swaps...).Replace(text))
	c, err := config.Load(config.Home{Root: r.Home, Profile: config.DefaultProfile})
	testbed.Must(r.t, err)
	testbed.Equal(r.t, strings.Join(c.Warnings, "\n"), "")
	if strings.HasPrefix(text, "worker:") {
		r.runExample(example{command: `berth kanban wait --dispatch "$(berth kanban create Try --assignee default --workspace worktree)"`})
	}
}

func (r *docsRunner) compareConfig(b block, decode func([]byte, any) error) {
	name := regexp.MustCompile("^`([^`]+)`").FindStringSubmatch(b.precedingParagraph)
	if name == nil {
		r.t.Fatalf("the line before this block does not start with its file's name:\n%s", b.text)
	}
	r.runExample(example{command: fmt.Sprintf("cp %q ~/compared", name[1])})
	text, err := os.ReadFile(filepath.Join(r.home, "compared"))
	testbed.Must(r.t, err)
	var shown, written any
	testbed.Must(r.t, decode([]byte(b.text), &shown))
	testbed.Must(r.t, decode(text, &written))
	if !isSubset(shown, written) {
		r.t.Errorf("the page shows:\n%s\nbut %s is:\n%s", b.text, name[1], text)
	}
}

// isSubset reports whether whole has every key and element of part.
func isSubset(part, whole any) bool {
	switch part := part.(type) {
	case map[string]any:
		whole, _ := whole.(map[string]any)
		for key := range part {
			if !isSubset(part[key], whole[key]) {
				return false
			}
		}
		return true
	case []any:
		whole, _ := whole.([]any)
		return !slices.ContainsFunc(part, func(element any) bool { return !slices.Contains(whole, element) })
	}
	return reflect.DeepEqual(part, whole)
}
