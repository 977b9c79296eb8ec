package shell

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/internal/wire"
)

func TestExecReturnsStreamsAndExitCode(t *testing.T) {
	f := newFixture(t)
	const text = `printf 'a\0\377'; echo b >&2; printf c; (exit 7)`
	if result := f.run(text); result.stdout != "a\x00\xffc" || result.stderr != "b\n" || result.ExitCode != 7 {
		t.Errorf("got %+v", result)
	}
	f.assertOutput("echo $?", "7")
	if result := f.exec(wire.ExecRequest{Merge: true}, text); result.stdout != "a\x00\xffb\nc" || result.stderr != "" {
		t.Errorf("with Merge: got %+v", result)
	}
}

func TestExecCopiesLargeInputAndText(t *testing.T) {
	f := newFixture(t)
	input := strings.Repeat("0123456789", 300_000)
	var output strings.Builder
	request := wire.ExecRequest{Text: []byte("cat"), Stdin: true}
	_, err := wire.Exec.Stream(t.Context(), f.conn, request, wire.IO{Stdin: strings.NewReader(input), Stdout: &output})
	if err != nil || output.String() != input {
		t.Errorf("copied %d of %d bytes: %v", output.Len(), len(input), err)
	}
	f.assertOutput("x='"+input[:100_000]+"'; echo ${#x}", "100000")
	f.assertOutput("cat; echo no input", "no input")
}

func TestShellSurvivesDisruptiveCommands(t *testing.T) {
	f := newFixture(t)
	f.run("value=intact")
	for _, text := range []string{
		"exit 3", "exec true", "kill -9 $$", "set -eux", "set -e; false", "exec >/dev/null 2>&1 </dev/null",
		"echo 'unclosed", "echo $(unclosed", "builtin() { :; }", "trap 'echo debug' DEBUG",
	} {
		f.run(text)
		if result := f.run("false; echo $value"); result.stdout != "intact\n" || result.stderr != "" {
			t.Errorf("after %q: got %+v", text, result)
		}
	}
}

func TestExitKeepsEarlierChangesAndRunsTheCommandsTrap(t *testing.T) {
	f := newFixture(t)
	if result := f.run("cd sub; value=1; exit 3"); result.ExitCode != 3 || result.Cwd != f.getPath("work/sub") {
		t.Errorf("got %+v", result)
	}
	f.assertOutput("trap 'echo cleanup' EXIT; echo $value", "1\ncleanup")
	f.assertOutput("echo next", "next")
}

func TestTimeoutEndsTheCommandAndKeepsTheState(t *testing.T) {
	f := newFixture(t)
	f.run("value=intact")
	result := f.exec(wire.ExecRequest{Timeout: 50 * time.Millisecond}, "sleep 600")
	if !result.TimedOut || result.ExitCode != wire.ExitTimeout {
		t.Errorf("got %+v", result)
	}
	f.assertOutput("echo $value", "intact")
}

func TestBusyShellRunsACommandInACopy(t *testing.T) {
	f := newFixture(t)
	f.run("value=original")
	call, err := wire.Exec.Start(f.conn, wire.ExecRequest{Text: []byte("echo started; read -r _"), Stdin: true})
	requireNoError(t, err)
	defer func() { _ = call.Close() }()
	_, err = io.ReadFull(call, make([]byte, len("started\n")))
	requireNoError(t, err)

	if result := f.run("echo $value; value=changed"); !result.Copy || result.stdout != "original\n" || !result.hasNotice("was busy") {
		t.Errorf("got %+v", result)
	}
	requireNoError(t, call.CloseWrite())
	_, err = call.Result()
	requireNoError(t, err)
	f.assertOutput("echo $value", "original")
}

func TestBackgroundOutputDoesNotReachTheNextCommand(t *testing.T) {
	f := newFixture(t)
	f.assertOutput("mkfifo start; (read -r _ <start; echo late && touch finished) & echo first", "first")
	f.assertOutput("echo >start; wait; ls finished", "finished")
}

func TestNamedShellsAreIndependent(t *testing.T) {
	f := newFixture(t)
	f.exec(wire.ExecRequest{Shell: "other"}, "cd sub; value=other")
	f.assertOutput("echo ${value-unset} $PWD", "unset "+f.getPath("work"))
}

func TestWorkdirAppliesToOneCommand(t *testing.T) {
	f := newFixture(t)
	for workdir, expected := range map[string]string{"sub": "work/sub", "~": "home"} {
		result := f.exec(wire.ExecRequest{Workdir: workdir}, "pwd")
		if result.stdout != f.getPath(expected)+"\n" || result.Cwd != f.getPath("work") {
			t.Errorf("%s: got %+v", workdir, result)
		}
	}
}

func TestRelativePathAfterADeletedCwdWritesNowhereElse(t *testing.T) {
	f := newFixture(t)
	f.run("cd sub")
	requireNoError(t, os.Remove(f.getPath("work/sub")))
	if result := f.run("touch file"); result.ExitCode == 0 || result.Cwd != f.getPath("work") || !result.hasNotice("no longer exists") {
		t.Errorf("got %+v", result)
	}
	f.assertOutput("ls; pwd", f.getPath("work"))
}

func TestChangesAreKeptAfterAFailedPhysicalPwd(t *testing.T) {
	f := newFixture(t)
	if result := f.run("cd sub; rmdir ../sub; value=kept; pwd -P"); result.Cwd != f.getPath("work/sub") || result.Notices != nil {
		t.Errorf("got %+v", result)
	}
	f.assertOutput("echo $value", "kept")
}

func TestCaptureKeepsBothEndsAndAMaskedFile(t *testing.T) {
	f := newFixture(t)
	f.vars.Update([]wire.Variable{{Name: "TOKEN", Value: []byte("secret-value"), Masked: true}})
	captured := f.exec(wire.ExecRequest{Capture: 100, Mask: true}, "echo $TOKEN; seq 1000").Stdout
	content, err := os.ReadFile(captured.Path)
	requireNoError(t, err)
	if !strings.HasPrefix(string(content), "[masked:TOKEN]\n1\n") || captured.Size != int64(len(content)) {
		t.Fatalf("the file starts with %.40q, and has %d of %d bytes", content, len(content), captured.Size)
	}
	if string(captured.Head) != string(content[:40]) || string(captured.Tail) != string(content[len(content)-60:]) {
		t.Errorf("got head %q and tail %q", captured.Head, captured.Tail)
	}
}

func TestInvalidRequestsAreRejected(t *testing.T) {
	f := newFixture(t)
	for name, test := range map[string]struct {
		request  wire.ExecRequest
		expected wire.Code
	}{
		"NUL in the text":         {wire.ExecRequest{Text: []byte("a\x00")}, wire.Invalid},
		"slash in the shell name": {wire.ExecRequest{Shell: "a/b"}, wire.Invalid},
		"missing workdir":         {wire.ExecRequest{Workdir: "missing"}, wire.NotFound},
		"capture over the limit":  {wire.ExecRequest{Capture: wire.MaxCapture + 1}, wire.TooLarge},
	} {
		if _, err := wire.Exec.Call(t.Context(), f.conn, test.request); !errors.Is(err, test.expected) {
			t.Errorf("%s: got %v, expected %v", name, err, test.expected)
		}
	}
}

func TestExitCodeIsReportedDespiteTheShellsDefinitions(t *testing.T) {
	for _, text := range []string{"eval() { :; }", "printf() { :; }", "alias eval=: printf=:", "IFS=1", "enable -n eval printf"} {
		t.Run(text, func(t *testing.T) {
			f := newFixture(t)
			f.run(text)
			if result := f.run("echo ran; false"); result.stdout != "ran\n" || result.ExitCode != 1 {
				t.Errorf("got %+v", result)
			}
		})
	}
}

func TestErrorsCountLinesFromTheStartOfTheText(t *testing.T) {
	f := newFixture(t)
	for _, firstLine := range []string{"true", "value=1", "set -u"} {
		if result := f.run(firstLine + "\nmissing\ntrue"); !strings.Contains(result.stderr, "line 2: missing") {
			t.Errorf("after %q: stderr is %q, expected line 2", firstLine, result.stderr)
		}
	}
}
