package conformance

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

// buildCountAliveScript returns shell text that prints how many of the processes in the files are alive.
func buildCountAliveScript(pidFiles string) string {
	return `n=0; for pid in $(cat ` + pidFiles + `); do if grep -q '^State:.[^Z]' /proc/$pid/status 2>/dev/null; then n=$((n+1)); fi; done; echo $n`
}

// signalIgnoringCommand starts processes that ignore SIGTERM or leave the session, then says so.
const signalIgnoringCommand = `trap '' TERM; rm -f pid.*; setsid sh -c 'echo $$ >pid.a; exec sleep 77' & ` +
	`(sh -c 'echo $$ >pid.b; exec env -i sleep 76' &)
	until [ -s pid.a ] && [ -s pid.b ]; do sleep 0.01; done; sh -c 'echo $$ >pid.c; echo partial; exec sleep 78' | cat`

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) { f(p); return len(p), nil }

func TestCommands(t *testing.T) {
	testbed.Each(t, func(t *testing.T, fixture *testbed.Fixture) {
		sandbox := fixture.Open("")
		testbed.Sh(t, sandbox, `mkdir commands && cd commands; X=kept; sleep 600 & echo $! >earlier`)
		for name, test := range map[string]func(*testing.T, *testbed.Fixture, *berth.Sandbox){
			"ending a command": testEnding, "stdin": testStdin, "large output": testLargeOutput,
			"a busy shell": testBusyShell, "many processes": testManyProcesses, "bad calls": testBadCalls,
		} {
			t.Run(name, func(t *testing.T) { test(t, fixture, sandbox) })
		}
	})
}

func testEnding(t *testing.T, fixture *testbed.Fixture, sandbox *berth.Sandbox) {
	signalled := func(sig os.Signal) int {
		cmd := fixture.Command("exec", signalIgnoringCommand)
		out, err := cmd.StdoutPipe()
		testbed.Must(t, errors.Join(err, cmd.Start()))
		line, _ := bufio.NewReader(out).ReadString('\n')
		testbed.Equal(t, line, "partial\n")
		testbed.Must(t, cmd.Process.Signal(sig))
		_ = cmd.Wait()
		return cmd.ProcessState.ExitCode()
	}
	for name, end := range map[string]func(){
		"timeout": func() {
			out := fixture.Berth("exec", "--timeout", "3s", signalIgnoringCommand)
			testbed.Equal(t, out.Stdout+strconv.Itoa(out.Code), "partial\n124")
			testbed.Contains(t, out.Stderr, "timed out")
		},
		"Ctrl-C": func() { testbed.Equal(t, signalled(os.Interrupt), 130) },
		"killed client": func() {
			signalled(syscall.SIGKILL)
			testbed.WaitUntil(t, "the shell to be free", func() bool {
				res, err := sandbox.Run(t.Context(), "true")
				return err == nil && !res.Copy
			})
		},
		"context": func() {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			res, err := sandbox.Exec(ctx, berth.Command{Text: signalIgnoringCommand, Stdout: writerFunc(func([]byte) { cancel() })})
			if !errors.Is(err, context.Canceled) || res.ExitCode != berth.ExitInterrupted {
				t.Errorf("got code %d, %v", res.ExitCode, err)
			}
		},
	} {
		end()
		if got := testbed.Sh(t, sandbox,
			buildCountAliveScript("pid.a pid.b pid.c")+"; "+buildCountAliveScript("earlier")+"; echo $X"); got != "0\n1\nkept\n" {
			t.Errorf("%s: the command's processes, the earlier one and the state are %q", name, got)
		}
	}
}

func testStdin(t *testing.T, fixture *testbed.Fixture, sandbox *berth.Sandbox) {
	data := make([]byte, 3<<20)
	_, _ = rand.Read(data)
	cmd := fixture.Command("exec", "-i", "cat; echo apart >&2")
	cmd.Stdin = bytes.NewReader(data)
	if out := testbed.Run(t, cmd); out.Stdout != string(data) || out.Stderr != "apart\n" {
		t.Errorf("%d of %d bytes came back, with stderr %q", len(out.Stdout), len(data), out.Stderr)
	}
	cmd = fixture.Command("exec", "cat")
	cmd.Stdin = strings.NewReader("not passed")
	testbed.Equal(t, testbed.Run(t, cmd), testbed.Outcome{})

	endless, _ := io.Pipe()
	defer func() { _ = endless.Close() }()
	for _, stdin := range []io.Reader{rand.Reader, endless} {
		res, err := sandbox.Exec(t.Context(), berth.Command{Text: "echo unread", Stdin: stdin})
		testbed.Must(t, err)
		testbed.Equal(t, res.Stdout.Text, "unread\n")
	}
}

func testLargeOutput(t *testing.T, fixture *testbed.Fixture, sandbox *berth.Sandbox) {
	var expected bytes.Buffer
	for i := range 1_000_000 {
		expected.WriteString(strconv.Itoa(i+1) + "\n")
	}
	if got := fixture.OK("exec", "seq 1 1000000; echo end"); got != expected.String()+"end\n" {
		t.Errorf("streamed %d bytes that differ from the %d written", len(got), expected.Len()+4)
	}

	// Large writes have their pipe lent, to a reader that may be slow, leave, or be a file.
	cli := func(script string) string {
		berth := fixture.Command("exec", "seq 1 1000000 >big; cat big; echo end")
		cmd := exec.Command("sh", append([]string{"-c", script, "sh"}, berth.Args...)...)
		cmd.Dir, cmd.Env = berth.Dir, berth.Env
		return testbed.Run(t, cmd).Stdout
	}
	for _, script := range []string{`"$@" | { sleep 0.3; cat; }`, `"$@" >>file; cat file`} {
		if got := cli(script); got != expected.String()+"end\n" {
			t.Errorf("%s: %d bytes that differ from the %d written", script, len(got), expected.Len()+4)
		}
	}
	testbed.Equal(t, cli(`"$@" | head -n 100000 | tail -n 1`), "100000\n")
	unread, full, err := os.Pipe()
	testbed.Must(t, err)
	defer func() { _, _ = unread.Close(), full.Close() }()
	testbed.Must(t, full.SetWriteDeadline(time.Now().Add(300*time.Millisecond)))
	if _, err := sandbox.Exec(t.Context(), berth.Command{Text: "cat big", Stdout: full}); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a writer whose deadline passed gave %v", err)
	}
	testbed.WaitUntil(t, "the shell", func() bool { res, err := sandbox.Run(t.Context(), ":"); return err == nil && !res.Copy })

	var res struct {
		Stdout, Stderr string
		Truncated      bool
		Size           int    `json:"stdout_bytes"`
		Path           string `json:"stdout_path"`
	}
	testbed.Must(t, json.Unmarshal([]byte(fixture.OK("exec", "--json", `seq 1 1000000; printf 'a\377\000b' >&2`)), &res))
	if !res.Truncated || res.Size != expected.Len() || len(res.Stdout) > 1<<20+100+len(res.Path) ||
		!strings.HasPrefix(res.Stdout, "1\n2\n") || !strings.HasSuffix(res.Stdout, "\n1000000\n") {
		t.Errorf("captured %d of %d bytes, truncated %v", len(res.Stdout), res.Size, res.Truncated)
	}
	testbed.Equal(t, res.Stderr, "a\ufffd\x00b")
	testbed.Equal(t, testbed.Sh(t, sandbox, "sed -n 500000p "+quote(res.Path)), "500000\n")

	cut, err := sandbox.Exec(t.Context(), berth.Command{Text: "printf €€€€€€€€€€", MaxOutput: 11})
	testbed.Must(t, err)
	testbed.Contains(t, cut.Stdout.Text, "€\n... [OUTPUT TRUNCATED - 21 bytes omitted out of 30 total", "...\n€€")
}

func testBusyShell(t *testing.T, fixture *testbed.Fixture, sandbox *berth.Sandbox) {
	stdin, release := io.Pipe()
	started := make(chan struct{})
	var first sync.WaitGroup
	first.Go(func() {
		_, err := sandbox.Exec(t.Context(), berth.Command{Text: "echo started; read FIRST", Stdin: stdin, Stdout: writerFunc(func([]byte) { close(started) })})
		if err != nil {
			t.Error(err)
		}
	})
	<-started
	res, err := sandbox.Run(t.Context(), "echo $X; SECOND=2")
	if err != nil || !res.Copy || res.Stdout.Text != "kept\n" || len(res.Notices) != 1 {
		t.Errorf("got %+v, %v", res, err)
	}
	// A copy serves again, unless its command may have changed it.
	reused := testbed.Sh(t, sandbox, "echo $$")
	testbed.Equal(t, testbed.Sh(t, sandbox, "echo $$ 2>&1 && true") == reused, fixture.Target.Bash)
	for _, change := range []string{"SECOND=2", "cd /", "ulimit -n 99", "hash -p /bin/false ls || true", "true &", "f() { :; }"} {
		before := testbed.Sh(t, sandbox, "echo $$")
		testbed.Sh(t, sandbox, change)
		testbed.Equal(t, testbed.Sh(t, sandbox, "echo $$") == before, false)
	}
	testbed.Sh(t, sandbox, "echo $$ >pid.copy")
	_, _ = release.Write([]byte("1\n"))
	first.Wait()
	testbed.WaitUntil(t, "the copy to end", func() bool { return testbed.Sh(t, sandbox, buildCountAliveScript("pid.copy")) == "0\n" })
	testbed.Equal(t, testbed.Sh(t, sandbox, `echo "[$FIRST] [$SECOND]"`), "[1] []\n")
}

func testManyProcesses(t *testing.T, fixture *testbed.Fixture, sandbox *berth.Sandbox) {
	path, rounds := testbed.Sh(t, sandbox, "echo $PATH"), 3
	if strings.HasPrefix(fixture.Target.Name, "docker") && fixture.Target.Name != "docker-stdio" {
		rounds = 50 // attaching is quick
	}
	var processes sync.WaitGroup
	for i := range 8 {
		processes.Go(func() {
			for round := range rounds {
				if out := fixture.Berth("exec", fmt.Sprintf("export V%d_%d=1; ls /", i, round)); out.Code != 0 || !strings.Contains(out.Stdout, "etc\n") {
					t.Errorf("got %+v", out)
				}
			}
		})
	}
	processes.Wait()
	testbed.Equal(t, testbed.Sh(t, sandbox, "exit")+testbed.Sh(t, sandbox, "echo $PATH"), path)
}

func testBadCalls(t *testing.T, _ *testbed.Fixture, sandbox *berth.Sandbox) {
	for _, bad := range []struct {
		command  berth.Command
		expected error
	}{
		{berth.Command{Text: "echo a\x00b"}, berth.ErrInvalid},
		{berth.Command{Text: "true", Shell: "../x"}, berth.ErrInvalid},
		{berth.Command{Text: "true", Workdir: "/no/such; echo"}, berth.ErrNotFound},
		{berth.Command{Text: strings.Repeat("#", 8<<20+1)}, berth.ErrTooLarge},
		{berth.Command{Text: "true", MaxOutput: 1 << 30}, berth.ErrTooLarge},
	} {
		if _, err := sandbox.Exec(t.Context(), bad.command); !errors.Is(err, bad.expected) {
			t.Errorf("%.40q: got %v, expected %v", bad.command.Text, err, bad.expected)
		}
	}
	res, err := sandbox.Exec(t.Context(), berth.Command{Text: "echo $X", Timeout: time.Minute})
	testbed.Must(t, err)
	testbed.Equal(t, res.Stdout.Text, "kept\n")
}
