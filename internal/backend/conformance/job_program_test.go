package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

// streamScript starts script as a job with Args, and streams it until the test ends.
func streamScript(t *testing.T, sandbox *berth.Sandbox, script string, spec berth.JobSpec) *berth.JobStream {
	t.Helper()
	spec.Args = []string{"sh", "-c", script}
	stream, err := sandbox.StreamNewJob(t.Context(), spec, berth.StreamOptions{})
	testbed.Must(t, err)
	t.Cleanup(func() { _ = stream.Close() })
	return stream
}

// readStream returns "STDOUT|STDERR", and the job after its end.
func readStream(t *testing.T, stream *berth.JobStream) (string, berth.Job) {
	t.Helper()
	var stdout, stderr strings.Builder
	job, err := stream.Copy(&stdout, &stderr)
	testbed.Must(t, err)
	return stdout.String() + "|" + stderr.String(), job
}

func expectError(t *testing.T, err, expected error) {
	t.Helper()
	if !errors.Is(err, expected) {
		t.Fatalf("the error is %v, expected %v", err, expected)
	}
}

var programCases = map[string]func(*testing.T, *berth.Sandbox){
	"a program has no shell state, and a stderr of its own": func(t *testing.T, sandbox *berth.Sandbox) {
		testbed.Sh(t, sandbox, "export FROM_SHELL=1")
		spec := berth.JobSpec{Env: map[string]string{"OWN": "a b"}, Workdir: "/tmp", Stdin: []byte{}}
		script := `echo "$FROM_SHELL,$OWN,$API_KEY,$PWD"; test -c /dev/stdin && echo null >&2; exit 3`
		output, job := readStream(t, streamScript(t, sandbox, script, spec))
		testbed.Equal(t, output, ",a b,configured-secret,/tmp\n|null\n")
		testbed.Equal(t, job.ExitCode, 3)
		testbed.Contains(t, jobFixture{t, sandbox}.waitForJob(job.ID).Text, ",a b,[", "null\n")
		program, err := sandbox.GetJobProgram(t.Context(), job.ID)
		testbed.Must(t, err)
		testbed.Equal(t, program.Args[0]+program.Env["OWN"], "sha b")
	},
	"each reader gets every byte, masked if it asks": func(t *testing.T, sandbox *berth.Sandbox) {
		const size = 3 << 20 // over the flow-control window
		script := fmt.Sprintf("read line; head -c %d /dev/zero; echo $line $API_KEY >&2", size)
		first := streamScript(t, sandbox, script, berth.JobSpec{Tag: "readers"})
		second, err := sandbox.StreamJob(t.Context(), berth.SelectJobByPID(first.Job.PID), berth.StreamOptions{Mask: true})
		testbed.Must(t, err)
		defer func() { _ = second.Close() }()
		testbed.Must(t, sandbox.WriteJob(t.Context(), berth.SelectJobByTag("readers"), strings.NewReader("go\n")))
		var stdout, stderr bytes.Buffer
		copied := make(chan error)
		go func() {
			_, err := second.Copy(&stdout, &stderr)
			copied <- err
		}()
		output, _ := readStream(t, first)
		testbed.Must(t, <-copied)
		testbed.Equal(t, output == strings.Repeat("\x00", size)+"|go configured-secret\n", true)
		testbed.Equal(t, stdout.Len(), size)
		testbed.Equal(t, stderr.String(), sandbox.Mask("go configured-secret\n"))
	},
	"a reader that does not read cannot prevent a kill": func(t *testing.T, sandbox *berth.Sandbox) {
		stream := streamScript(t, sandbox, "exec cat /dev/zero", berth.JobSpec{Ephemeral: true})
		testbed.WaitUntil(t, "the job fills the window", func() bool {
			job, err := sandbox.Job(t.Context(), stream.Job.ID)
			return err == nil && job.LogSize >= 1<<20
		})
		_, err := sandbox.KillJob(t.Context(), stream.Job.ID)
		testbed.Must(t, err)
		log := jobFixture{t, sandbox}.waitForJob(stream.Job.ID)
		testbed.Equal(t, len(log.Text), 64<<10)
	},
	"a signal reaches the process": func(t *testing.T, sandbox *berth.Sandbox) {
		stream := streamScript(t, sandbox, "trap 'echo hangup' HUP; echo ready; while :; do read line; done", berth.JobSpec{})
		jobFixture{t, sandbox}.waitForOutput(stream.Job.ID, "ready")
		_, err := sandbox.SignalJob(t.Context(), stream.Job.ID, syscall.SIGHUP)
		testbed.Must(t, err)
		testbed.Must(t, sandbox.WriteJob(t.Context(), stream.Job.ID, strings.NewReader("\n")))
		jobFixture{t, sandbox}.waitForOutput(stream.Job.ID, "hangup")
		_, err = sandbox.SignalJob(t.Context(), stream.Job.ID, syscall.SIGKILL)
		testbed.Must(t, err)
		_, job := readStream(t, stream)
		testbed.Equal(t, fmt.Sprint(job.Signal, job.ExitCode), "SIGKILL137")
		_, err = sandbox.SignalJob(t.Context(), job.ID, syscall.SIGKILL)
		expectError(t, err, berth.ErrExists)
	},
	"a terminal is resized": func(t *testing.T, sandbox *berth.Sandbox) {
		stream := streamScript(t, sandbox, "stty size; read line; stty size", berth.JobSpec{PTY: true, Rows: 11, Cols: 22})
		jobFixture{t, sandbox}.waitForOutput(stream.Job.ID, "11 22")
		testbed.Must(t, sandbox.ResizeJob(t.Context(), stream.Job.ID, 33, 44))
		testbed.Must(t, sandbox.WriteJob(t.Context(), stream.Job.ID, strings.NewReader("\n")))
		output, _ := readStream(t, stream)
		testbed.Equal(t, output, "11 22\r\n\r\n33 44\r\n|")
	},
	"the end waits for a descendant's output": func(t *testing.T, sandbox *berth.Sandbox) {
		script := "(while kill -0 $$ 2>/dev/null; do :; done; echo late) &"
		output, _ := readStream(t, streamScript(t, sandbox, script, berth.JobSpec{WaitForOutput: true}))
		testbed.Equal(t, output, "late\n|")
	},
	"a timeout holds after the stream is closed, and can keep descendants": func(t *testing.T, sandbox *berth.Sandbox) {
		spec := berth.JobSpec{Timeout: time.Second, WaitForOutput: true, KeepDescendants: true}
		stream := streamScript(t, sandbox, "sleep 600 & echo $!; wait", spec)
		testbed.Must(t, stream.Close())
		log := jobFixture{t, sandbox}.waitForJob(stream.Job.ID)
		testbed.Equal(t, log.Job.TimedOut, true)
		if childPID := strings.TrimSpace(log.Text); childPID != "" { // under load, the timeout may precede the fork
			testbed.Equal(t, pidAlive(t, sandbox, childPID), true)
			_, err := sandbox.KillJob(t.Context(), stream.Job.ID)
			testbed.Must(t, err)
			testbed.Equal(t, pidAlive(t, sandbox, childPID), false)
		}
	},
	"only the last ephemeral jobs are listed": func(t *testing.T, sandbox *berth.Sandbox) {
		_, first := readStream(t, streamScript(t, sandbox, "true", berth.JobSpec{Ephemeral: true}))
		for range 65 {
			readStream(t, streamScript(t, sandbox, "true", berth.JobSpec{Ephemeral: true}))
		}
		_, err := sandbox.Job(t.Context(), first.ID)
		expectError(t, err, berth.ErrNotFound)
	},
	"cancelling a stream leaves the job running": func(t *testing.T, sandbox *berth.Sandbox) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		stream, err := sandbox.StreamNewJob(ctx, berth.JobSpec{Text: "cat"}, berth.StreamOptions{})
		testbed.Must(t, err)
		cancel()
		_, err = stream.Copy(io.Discard, io.Discard)
		expectError(t, err, context.Canceled)
		testbed.Must(t, sandbox.CloseJobInput(t.Context(), stream.Job.ID))
		testbed.Equal(t, jobFixture{t, sandbox}.waitForJob(stream.Job.ID).Job.ExitCode, 0)
	},
	"an invalid spec is rejected": func(t *testing.T, sandbox *berth.Sandbox) {
		args := []string{"true"}
		for _, spec := range []berth.JobSpec{
			{Args: args, Text: "true"}, {Args: args, Restart: true}, {Args: args, Rows: 5}, {Args: []string{"true", "\x00"}},
			{Args: args, Ephemeral: true, Key: "key"}, {Args: []string{"true", strings.Repeat("x", 3<<20)}},
			{Args: args, Env: map[string]string{"A=B": "c"}},
		} {
			_, err := sandbox.StartJob(t.Context(), spec)
			expectError(t, err, berth.ErrInvalid)
		}
		for _, spec := range []berth.JobSpec{{Args: []string{"no-such-program"}}, {Args: args, Workdir: "/no/such"}} {
			_, err := sandbox.StartJob(t.Context(), spec)
			expectError(t, err, berth.ErrNotFound)
		}
	},
}

func TestJobPrograms(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isPlainNative, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.Set("docker_env", `{"API_KEY": "configured-secret"}`)
		for name, test := range programCases {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, fixture.For(t).Open(name))
			})
		}
	})
}
