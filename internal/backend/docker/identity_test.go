package docker_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestRacersMakeOneContainer(t *testing.T) {
	// The first process to reach this point of the engine's work is killed there.
	for name, fault := range map[string]string{
		"before run":    `[ "$1" = run ] && mkdir killed && kill -9 $PPID && exit`,
		"after run":     `[ "$1" = run ] && mkdir killed && $real "$@" && kill -9 $PPID && exit`,
		"during run":    `[ "$1" = run ] && mkdir killed && kill -9 $PPID`,
		"before start":  `[ "$1" = run ] && mkdir killed && shift 2 && $real create "$@" && kill -9 $PPID && exit`,
		"while seeding": `[ "$1" = cp ] && mkdir killed && kill -9 $PPID && exit`,
	} {
		t.Run(name, func(t *testing.T) {
			fixture := newDockerFixture(t)
			testbed.Must(t, os.Remove(filepath.Join(fixture.Home, "cache")))
			wrapCLI(t, fixture, "{ "+fault+"; } 2>/dev/null")
			var racers sync.WaitGroup
			codes := make(chan int, 16)
			for range 16 {
				racers.Go(func() {
					out := fixture.Berth("exec", "echo >>arrived")
					if codes <- out.Code; out.Code > 0 {
						t.Errorf("got %+v", out)
					}
				})
			}
			racers.Wait()
			testbed.Equal(t, fixture.OK("exec", "wc -l <arrived; ls -A ~"), "15\n.bashrc\n.profile\n")
			testbed.Equal(t, len(fixture.Containers()), 1)
		})
	}
}

func TestAnyTaskID(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.Set("docker_image", testbed.Busybox)
	tasks := []string{"x/y", "x_y", "X_y", "chat:dm:42", "../x", "任务", "\xff", "\xfe", "-\n\x1b", strings.Repeat("a", 300), strings.Repeat("a", 301)}
	for i, task := range tasks {
		testbed.Equal(t, fixture.OK("exec", "--task="+task, fmt.Sprintf("ls; touch %d", i)), "")
	}
	testbed.Equal(t, len(fixture.Containers()), len(tasks))
	var listed []struct{ Task, State, ID, Dir string }
	testbed.Must(t, json.Unmarshal([]byte(fixture.OK("ls", "--json")), &listed))
	testbed.Equal(t, len(listed), len(tasks))
	for _, info := range listed {
		if filepath.Dir(info.Dir) != filepath.Join(fixture.Home, "sandboxes", "default") || info.State != "running" || info.ID == "" {
			t.Errorf("listed as %+v", info)
		}
	}
	if strings.Contains(fixture.OK("ls"), "\x1b") {
		t.Error("a task id reached the terminal as a control sequence")
	}
}

func TestPrivateSandboxEndsWithItsClient(t *testing.T) {
	for _, transport := range []string{"auto", "stdio"} {
		t.Run(transport, func(t *testing.T) {
			fixture := newDockerFixture(t)
			fixture.Set("docker_persist_across_processes", "false", "docker_transport", transport)
			fixture.OK("exec", "export A=1; touch /opt/gone kept")
			testbed.Equal(t, len(fixture.Containers()), 0)

			client := fixture.Command("exec", `echo "[$A]" $(ls /opt) $(ls); sleep 600`)
			out, err := client.StdoutPipe()
			testbed.Must(t, errors.Join(err, client.Start()))
			line, _ := bufio.NewReader(out).ReadString('\n')
			testbed.Equal(t, line, "[] kept\n")
			testbed.Equal(t, fixture.OK("exec", "pgrep sleep || echo alone"), "alone\n")
			testbed.Must(t, client.Process.Signal(syscall.SIGKILL))
			_ = client.Wait()
			testbed.WaitUntil(t, "the container to go", func() bool { return len(fixture.Containers()) == 0 })
			testbed.Equal(t, fixture.OK("ls", "--json"), "[]\n")
		})
	}
}
