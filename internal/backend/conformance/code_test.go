package conformance

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func runCode(t *testing.T, sandbox *berth.Sandbox, code berth.Code) berth.CodeResult {
	t.Helper()
	result, err := sandbox.RunCode(t.Context(), code)
	testbed.Must(t, err)
	return result
}

// evaluatePython returns the text of the last expression of text, which must succeed.
func evaluatePython(t *testing.T, sandbox *berth.Sandbox, text string) string {
	t.Helper()
	result := runCode(t, sandbox, berth.Code{Text: text})
	if result.Error != nil {
		t.Fatalf("%q: %s", text, result.Error.Traceback)
	}
	return result.Text()
}

// callbackWriter calls its function for each write.
type callbackWriter func()

func (w callbackWriter) Write(data []byte) (int, error) {
	w()
	return len(data), nil
}

// interruptAtFirstOutput cancels code once it has written to stdout.
func interruptAtFirstOutput(t *testing.T, sandbox *berth.Sandbox, code berth.Code) berth.CodeResult {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	code.Stdout = callbackWriter(cancel)
	code.Timeout = time.Minute
	result, err := sandbox.RunCode(ctx, code)
	if !errors.Is(err, context.Canceled) || !result.Interrupted {
		t.Fatalf("%q: got %+v and error %v, expected an interrupt", code.Text, result, err)
	}
	return result
}

func TestCodeContextKeepsItsStateUntilTheSandboxStops(t *testing.T) {
	t.Parallel()
	applies := func(target testbed.Target) bool {
		return slices.Contains([]string{"native", "docker-stdio", "ssh"}, target.Name)
	}
	testbed.EachIf(t, applies, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.OK("code", "run", "x = 41")
		sandbox := fixture.Open("")
		result := runCode(t, sandbox, berth.Code{Text: `
import ctypes, os, sys
print("python"); os.system("echo child; echo failure >&2"); ctypes.CDLL(None).printf(b"c")
x + 1`})
		testbed.Equal(t, result.Stdout.Text+"|"+result.Stderr.Text+"|"+result.Text(), "python\nchild\nc|failure\n|42")
		testbed.Equal(t, result.ExecutionCount, 2)

		result = interruptAtFirstOutput(t, sandbox, berth.Code{Text: "print(1)\nwhile True: pass"})
		testbed.Equal(t, result.Error.Name, "KeyboardInterrupt")
		testbed.Equal(t, evaluatePython(t, sandbox, "x"), "41")

		fixture.OK("stop")
		result = runCode(t, fixture.Open(""), berth.Code{Text: "x"})
		testbed.Equal(t, result.StateLost, true)
		testbed.Equal(t, result.Error.Value, "name 'x' is not defined")
		testbed.Contains(t, strings.Join(result.Notices, "\n"), "lost its variables because the sandbox was stopped")
	})
}

func TestCodeTimeoutEndsOnlyThatCallsProcesses(t *testing.T) {
	t.Parallel()
	sandbox := testbed.On(t, "native").Open("")
	evaluatePython(t, sandbox, "import subprocess; earlier = subprocess.Popen(['sleep', '600']); later = None")
	interruptAtFirstOutput(t, sandbox, berth.Code{Text: "later = subprocess.Popen(['sleep', '600']); print(1); later.wait()"})
	testbed.Equal(t, evaluatePython(t, sandbox, "later.wait(); earlier.poll() is None"), "True")
	result := runCode(t, sandbox, berth.Code{Text: "import time; time.sleep(600)", Timeout: 50 * time.Millisecond})
	testbed.Equal(t, fmt.Sprint(result.TimedOut, result.StateLost, result.ExitCode()), "true false 124")

	testbed.Must(t, sandbox.DeleteContext(t.Context(), berth.CodeContextRef{Name: "python"}))
	testbed.WaitUntil(t, "the context's processes have ended", func() bool { return testbed.Sh(t, sandbox, "pgrep -c sleep || :") == "0\n" })
}

func TestCodeResultReportsALostInterpreter(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.Set("container_memory", "128")
	sandbox := fixture.Open("")
	checkLost := func(result berth.CodeResult, cause string) {
		t.Helper()
		testbed.Equal(t, fmt.Sprint(result.StateLost, " ", result.Error.Name), "true InterpreterExited")
		testbed.Contains(t, result.Error.Value, cause)
		testbed.Equal(t, runCode(t, sandbox, berth.Code{Text: "1"}).StateLost, false)
	}
	checkLost(runCode(t, sandbox, berth.Code{Text: "import os; os._exit(3)"}), "python3 exited with code 3")
	checkLost(runCode(t, sandbox, berth.Code{Text: "import ctypes; ctypes.string_at(0)"}), "killed by SIGSEGV")
	checkLost(runCode(t, sandbox, berth.Code{Text: "import time; data = b'x' * (400 << 20); time.sleep(30)"}), "memory limit")
	ignoreInterrupt := "import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN); print(1); time.sleep(600)"
	checkLost(interruptAtFirstOutput(t, sandbox, berth.Code{Text: ignoreInterrupt}), "did not stop within 3s")

	pid := evaluatePython(t, sandbox, "import os; os.getpid()")
	testbed.Sh(t, sandbox, "kill -9 "+pid)
	testbed.WaitUntil(t, "the context is stopped", func() bool {
		contexts, err := sandbox.ListContexts(t.Context(), "")
		return err == nil && contexts[0].State == "stopped"
	})
	result := runCode(t, sandbox, berth.Code{Text: "2"})
	testbed.Equal(t, fmt.Sprint(result.StateLost, " ", result.Text()), "true 2")
	testbed.Contains(t, strings.Join(result.Notices, "\n"), "python3 was killed by SIGKILL")
}

func TestCodeContextsAreCreatedListedAndDeleted(t *testing.T) {
	t.Parallel()
	sandbox := testbed.On(t, "native").Open("")
	ctx := t.Context()
	testbed.Sh(t, sandbox, "mkdir sub; echo 'raise Exception()' >sub/json.py; export FROM_SHELL=1")
	created, err := sandbox.CreateContext(ctx, berth.CodeContextSpec{Name: "a", Cwd: "sub"})
	testbed.Must(t, err)
	testbed.Equal(t, created.Cwd+" "+created.State, "/workspace/sub idle")
	const readEnv = "import os; x = 1; os.getenv('FROM_SHELL'), os.getenv('ONCE')"
	testbed.Equal(t, runCode(t, sandbox, berth.Code{Context: "a", Text: readEnv, Env: map[string]string{"ONCE": "2"}}).Text(), "('1', '2')")
	testbed.Equal(t, runCode(t, sandbox, berth.Code{Context: "a", Text: readEnv}).Text(), "('1', None)")
	testbed.Equal(t, evaluatePython(t, sandbox, "'x' in globals()"), "False")

	var group sync.WaitGroup
	for range 20 {
		group.Go(func() { _, _ = sandbox.RunCode(ctx, berth.Code{Context: "a", Text: "x += 1"}) })
	}
	group.Wait()
	testbed.Equal(t, runCode(t, sandbox, berth.Code{Context: "a", Text: "x"}).Text(), "21")

	ref := berth.CodeContextRef{Name: "a"}
	var busyErr error
	interrupt := callbackWriter(func() {
		_, busyErr = sandbox.RunCode(ctx, berth.Code{Context: "a", Text: "x = 0", Timeout: time.Millisecond})
		testbed.Must(t, sandbox.InterruptContext(ctx, ref))
	})
	testbed.Equal(t, runCode(t, sandbox, berth.Code{Context: "a", Text: "print(1)\nwhile True: pass", Stdout: interrupt}).Interrupted, true)
	testbed.Contains(t, fmt.Sprint(busyErr), "was busy", "not run")

	_, err = sandbox.RestartContext(ctx, ref)
	testbed.Must(t, err)
	result := runCode(t, sandbox, berth.Code{Context: "a", Text: "x"})
	testbed.Equal(t, fmt.Sprint(result.Error.Name, " ", result.StateLost, " ", result.ExecutionCount), "NameError false 1")

	for _, rejected := range []struct {
		spec     berth.CodeContextSpec
		expected error
	}{
		{berth.CodeContextSpec{Name: "a"}, berth.ErrExists},
		{berth.CodeContextSpec{Name: "../a"}, berth.ErrInvalid},
		{berth.CodeContextSpec{Name: "node"}, berth.ErrInvalid},
		{berth.CodeContextSpec{Language: "r"}, berth.ErrInvalid},
		{berth.CodeContextSpec{Cwd: "missing"}, berth.ErrNotFound},
	} {
		if _, err := sandbox.CreateContext(ctx, rejected.spec); !errors.Is(err, rejected.expected) {
			t.Errorf("%+v: got %v, expected %v", rejected.spec, err, rejected.expected)
		}
	}
	testbed.Must(t, sandbox.DeleteContext(ctx, ref))
	_, err = sandbox.RunCode(ctx, berth.Code{Context: "a", Text: "x"})
	testbed.Equal(t, errors.Is(err, berth.ErrNotFound), true)

	testbed.Sh(t, sandbox, "PATH=/nonexistent")
	_, err = sandbox.RunCode(ctx, berth.Code{Language: "node", Text: "1"})
	testbed.Contains(t, fmt.Sprint(err), "needs node, which is not on the sandbox's PATH")
	testbed.Sh(t, sandbox, `PATH=/usr/bin:/bin; printf '#!/bin/sh\necho no library >&2; exit 127' >node; chmod +x node; PATH=$PWD`)
	_, err = sandbox.RunCode(ctx, berth.Code{Language: "node", Text: "1"})
	testbed.Contains(t, fmt.Sprint(err), "node exited with code 127 while it started: no library")
	contexts, err := sandbox.ListContexts(ctx, "")
	testbed.Must(t, err)
	testbed.Equal(t, fmt.Sprint(len(contexts), " ", contexts[0].Name), "1 python")
}

func TestCodeOutputIsMaskedBoundedAndAudited(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.Write(filepath.Join(fixture.Home, ".env"), `TOKEN='first\s3cret'`+"\n")
	fixture.Set("docker_forward_env", `["TOKEN"]`)
	sandbox := fixture.Open("")
	const leak = "import os; t = os.environ['TOKEN']; print(t); display({'a': t}); raise KeyError(t)"
	result := runCode(t, sandbox, berth.Code{Text: leak, Mask: true})
	everything := fmt.Sprint(result.Stdout, result.Results, *result.Error)
	testbed.Equal(t, strings.Contains(everything, "s3cret"), false)
	testbed.Equal(t, result.Results[0].JSON, `{"a": "[masked:TOKEN]"}`)

	ownSecret := berth.Code{Text: "os.environ['OWN_KEY']", Env: map[string]string{"OWN_KEY": "own-s3cret"}, Mask: true}
	testbed.Equal(t, runCode(t, sandbox, ownSecret).Text(), "'[masked:OWN_KEY]'")

	fixture.Write(filepath.Join(fixture.Home, ".env"), "TOKEN=the-second-value\n")
	testbed.Equal(t, evaluatePython(t, fixture.Open(""), "os.environ['TOKEN'] == 'the-second-value'"), "True")
	testbed.Contains(t, fixture.OK("audit"), "code", "== '[masked:TOKEN]'")

	const flood = "print('a' * 5000)\nfor i in range(1002): display(i)\n'b' * 9_000_000"
	result = runCode(t, sandbox, berth.Code{Text: flood, MaxOutput: 100})
	testbed.Equal(t, fmt.Sprint(result.Stdout.Truncated, result.Stdout.Size, len(result.Results), len(result.Text())>>20), "true 5001 1001 1")
	testbed.Contains(t, strings.Join(result.Notices, "\n"), "2 results were dropped")

	// A thread that writes between two calls is not blocked, and the next call has the start of its output.
	evaluatePython(t, sandbox, `
import threading
def write():
    open("start").read(); print("c" * 500_000); open("done", "w").write("1")
os.mkfifo("start"); os.mkfifo("done"); threading.Thread(target=write).start()`)
	testbed.Sh(t, sandbox, ": >start; cat done")
	result = runCode(t, sandbox, berth.Code{Text: "1"})
	testbed.Contains(t, result.Stdout.Text+strings.Join(result.Notices, "\n"), "cccc", "from between two calls were dropped")
}

func TestEachUserHasItsOwnCodeContexts(t *testing.T) {
	t.Parallel()
	applies := func(target testbed.Target) bool { return target.Name == "docker" }
	testbed.EachIf(t, applies, func(t *testing.T, fixture *testbed.Fixture) {
		sandbox := fixture.Open("")
		evaluatePython(t, sandbox, "x = 1")
		code := berth.Code{User: "nobody", Text: "import os; os.getuid(), 'x' in globals()"}
		testbed.Equal(t, runCode(t, sandbox, code).Text(), "(65534, False)")
		testbed.Must(t, sandbox.DeleteContext(t.Context(), berth.CodeContextRef{Name: "python", User: "nobody"}))
		testbed.Equal(t, evaluatePython(t, sandbox, "x"), "1")
	})
}
