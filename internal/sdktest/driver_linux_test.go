package sdktest

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

const responseTimeout = 2 * time.Minute

// request is one operation of a driver: call, next or dispose.
type request struct {
	Operation   string         `json:"operation"`
	Name        string         `json:"name"`
	Args        []any          `json:"args"`
	Options     map[string]any `json:"options"`
	Save        string         `json:"save"`
	Cancellable bool           `json:"cancellable"`
}

// outcome is a request's value, or the class and fields of its error.
type outcome struct {
	Error string
	Value any
}

// driver is a process that makes calls through one SDK. The directory tests of each SDK has its source.
type driver struct {
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	stdout  *os.File
	decoder *json.Decoder
}

// startDriver starts cmd as the leader of a process group, as a shell starts a foreground job.
func startDriver(t *testing.T, cmd *exec.Cmd) *driver {
	t.Helper()
	cmd.SysProcAttr.Setpgid = true
	cmd.Stderr = t.Output()
	stdin, err := cmd.StdinPipe()
	testbed.Must(t, err)
	stdout, err := cmd.StdoutPipe()
	testbed.Must(t, err)
	testbed.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it has exited, unless the test has failed
		_ = cmd.Wait()
	})
	return &driver{cmd: cmd, stdin: stdin, stdout: stdout.(*os.File), decoder: json.NewDecoder(stdout)}
}

// send starts requests concurrently.
func (d *driver) send(t *testing.T, requests ...request) {
	t.Helper()
	for index := range requests {
		requests[index].Args = append([]any{}, requests[index].Args...)
		if requests[index].Options == nil {
			requests[index].Options = map[string]any{}
		}
	}
	testbed.Must(t, json.NewEncoder(d.stdin).Encode(requests))
}

// receive waits for the outcomes of the last send.
func (d *driver) receive(t *testing.T) (outcomes []outcome) {
	t.Helper()
	testbed.Must(t, d.stdout.SetReadDeadline(time.Now().Add(responseTimeout)))
	testbed.Must(t, d.decoder.Decode(&outcomes))
	return outcomes
}

// waitForExit closes stdin. The driver must then exit by itself, although its default client is still open.
func (d *driver) waitForExit(t *testing.T) {
	t.Helper()
	testbed.Must(t, d.stdin.Close())
	testbed.Must(t, d.stdout.SetReadDeadline(time.Now().Add(responseTimeout)))
	_, err := io.Copy(io.Discard, d.stdout)
	testbed.Must(t, err)
	testbed.Must(t, d.cmd.Wait())
}
