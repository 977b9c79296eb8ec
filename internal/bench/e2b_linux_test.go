package bench

import (
	"bufio"
	"fmt"
	"os"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func BenchmarkE2BCreateAndRun(b *testing.B) {
	testbed.Need(b, "docker")
	testbed.IsolateNetwork(b)
	client := testbed.NewFixture(b).StartE2BServer(os.DirFS("testdata")).NewNodeCommand(nil, "e2b.ts")
	client.Stderr = os.Stderr
	stdin, err := client.StdinPipe()
	testbed.Must(b, err)
	stdout, err := client.StdoutPipe()
	testbed.Must(b, err)
	testbed.Must(b, client.Start())
	replies := bufio.NewScanner(stdout)
	expectReply := func(request, expected string) {
		_, err := fmt.Fprintln(stdin, request)
		if err != nil || !replies.Scan() || replies.Text() != expected {
			b.Fatalf("%s: got %q, expected %q, error %v", request, replies.Text(), expected, err)
		}
	}
	createAndRun := workload{
		name:  "E2B's SDK: create, and run a command",
		run:   func() { expectReply("create", "hi") },
		after: func() { expectReply("kill", "true") },
	}
	compareWorkloads(0.2, 5, 5, createAndRun, newDockerRunWorkload(b))
	testbed.Must(b, stdin.Close())
	testbed.Must(b, client.Wait())
}
