package shell

import (
	"bufio"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/berth/berth/internal/wire"
)

// interruptAfterFirstLine runs text, cancels it once it has printed a line, and returns its merged output.
func (f *fixture) interruptAfterFirstLine(text string) string {
	f.t.Helper()
	call, err := wire.Exec.Start(f.conn, wire.ExecRequest{Text: []byte(text), Merge: true})
	requireNoError(f.t, err)
	defer func() { _ = call.Close() }()
	output := bufio.NewReader(call)
	firstLine, err := output.ReadString('\n')
	requireNoError(f.t, err)
	call.Cancel()
	rest, err := io.ReadAll(output)
	requireNoError(f.t, err)
	result, err := call.Result()
	if err != nil || !result.Cancelled {
		f.t.Fatalf("%q: got %+v, %v; expected a cancelled command", text, result, err)
	}
	return firstLine + string(rest)
}

// startJobs starts enough background jobs for the first to die before a shell that is signaled after them.
const startJobs = "for i in {1..20}; do sleep 600 & done; "

func TestInterruptAddsNoOutputAndKeepsTheState(t *testing.T) {
	for name, last := range map[string]string{"in a builtin": "while :; do :; done", "in wait": "wait", "in a program": "sleep 600"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			if output := f.interruptAfterFirstLine("value=changed; " + startJobs + "echo ready; " + last); output != "ready\n" {
				t.Errorf("the output is %q, expected one line", output)
			}
			f.assertOutput("echo $value", "changed")
		})
	}
}

func TestInterruptAddsNothingToRedirectedOutput(t *testing.T) {
	f := newFixture(t)
	f.interruptAfterFirstLine("exec 3>&1 >log 2>&1; " + startJobs + "echo logged; echo ready >&3; while :; do :; done")
	f.assertOutput("cat log", "logged")
}

func TestInterruptDoesNotEndTheInputOfAProcessSubstitution(t *testing.T) {
	f := newFixture(t)
	f.interruptAfterFirstLine("value=1; { while :; do :; done; } 3> >(echo ready; read -r _; : >survivor)")
	if _, err := os.Stat(f.getPath("work/survivor")); err == nil {
		t.Error("the reader got the end of its input before SIGTERM")
	}
}

func TestInterruptRunsTheCommandsTrapOnce(t *testing.T) {
	for _, condition := range []string{"TERM", "EXIT"} {
		t.Run(condition, func(t *testing.T) {
			f := newFixture(t)
			output := f.interruptAfterFirstLine("trap '/bin/echo cleanup; exit' " + condition + "; echo ready; while :; do :; done")
			if lines := strings.Fields(output); len(lines) != 2 || lines[1] != "cleanup" {
				t.Errorf("the output is %q, expected ready and cleanup", output)
			}
		})
	}
}
