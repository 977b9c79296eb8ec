package docker_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// wrapCLI puts a script in front of the real CLI, to watch it or to inject a fault.
func wrapCLI(t *testing.T, fixture *testbed.Fixture, script string) {
	docker, err := exec.LookPath("docker")
	testbed.Must(t, err)
	path := fixture.Write("engine/docker", "#!/bin/sh\nreal="+docker+"\n"+script+"\nexec $real \"$@\"\n")
	testbed.Must(t, os.Chmod(path, 0o755))
	fixture.Env = append(fixture.Env, "BERTH_DOCKER_BINARY="+path)
}

func TestSecondCallSeesAllAndCallsNoEngine(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.OK("exec", "--image", testbed.Debian, `cd /tmp; export A=1; touch /opt/kept; sleep 600 & until pgrep -x sleep; do :; done`)
	wrapCLI(t, fixture, `echo "$@" >>calls`)
	testbed.Equal(t, fixture.OK("exec", "--image", testbed.Debian, `pwd; echo $A; ls /opt/kept; pgrep -c sleep`), "/tmp\n1\n/opt/kept\n1\n")
	if calls, _ := os.ReadFile(filepath.Join(fixture.Dir, "calls")); len(calls) > 0 {
		t.Errorf("the engine was called: %s", calls)
	}
	testbed.Equal(t, len(fixture.Containers()), 1)
}

func TestUnavailableEngine(t *testing.T) {
	fixture := newDockerFixture(t)
	unresponsive, err := net.Listen("unix", filepath.Join(fixture.Dir, "hung.sock"))
	testbed.Must(t, err)
	defer func() { _ = unresponsive.Close() }()
	fixture.OK("create", "--task", "stopped")
	fixture.OK("stop", "--task", "stopped")

	// One that is only slow to describe itself, and the first time to list its containers, is available.
	slow := testbed.On(t, "docker")
	wrapCLI(t, slow, `if [ $1 = system ] || { [ $1 = ps ] && mkdir listed 2>/dev/null; }; then sleep 5; fi`)
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { testbed.Equal(t, slow.Berth("exec", "echo hi"), testbed.Outcome{Stdout: "hi\n"}) })

	for variable, cause := range map[string]string{
		"BERTH_DOCKER_BINARY=/no/such/docker":              "BERTH_DOCKER_BINARY",
		"DOCKER_HOST=unix://" + fixture.Dir + "/down.sock": "down.sock",
		"DOCKER_HOST=unix://" + fixture.Dir + "/hung.sock": "did not answer",
	} {
		for _, task := range []string{"new", "stopped"} {
			cmd := fixture.Command("exec", "--task", task, "touch ran")
			cmd.Env = append(cmd.Env, variable)
			assertRejected(t, testbed.Run(t, cmd), cause)
		}
	}
	if _, err := os.Stat(filepath.Join(fixture.Dir, "ran")); err == nil {
		t.Error("the command ran on the host")
	}
	if listed := fixture.OK("ls"); strings.Contains(listed, "new") {
		t.Errorf("a sandbox that was never made is listed:\n%s", listed)
	}
}

func TestRefusedLimits(t *testing.T) {
	fixture := newDockerFixture(t)
	assertRejected(t, fixture.Berth("create", "--cpu", "4096"), "container_cpu")
	assertRejected(t, fixture.Berth("create", "--memory", "1"), "container_memory")
	fixture.Set("container_disk", "1000")
	assertRejected(t, fixture.Berth("create"), "container_disk")
	testbed.Equal(t, len(fixture.Containers()), 0)

	// One that the user did not set is dropped, and inspect tells.
	fixture.Set("container_disk", "51200")
	wrapCLI(t, fixture, `case "$*" in *--pids-limit*) echo 'no pids controller' >&2; exit 125;; esac`)
	var info struct{ Limits map[string]float64 }
	testbed.Must(t, json.Unmarshal([]byte(fixture.OK("create", "--json")), &info))
	testbed.Equal(t, fmt.Sprint(info.Limits), "map[cpu:1 disk_mb:0 memory_mb:5120 pids:0]")
}

func TestSlowPullShowsProgress(t *testing.T) {
	fixture := newDockerFixture(t)
	image := "berth-test/pulled:" + filepath.Base(filepath.Dir(fixture.Dir))
	t.Cleanup(func() { _ = exec.Command("docker", "rmi", "--force", image).Run() })
	// No registry is at hand. The pull outlasts the time that a question may take.
	wrapCLI(t, fixture, `if [ "$1" = pull ]; then echo 'layer: Downloading'; sleep 5; exec $real tag `+testbed.Busybox+` "$2"; fi`)
	out := fixture.Berth("exec", "--timeout", "4s", "--image", image, "echo hi")
	testbed.Equal(t, out, testbed.Outcome{Stdout: "hi\n", Stderr: "layer: Downloading\n"})

	wrapCLI(t, fixture, `if [ "$1" = pull ]; then echo 'pull access denied' >&2; exit 1; fi`)
	assertRejected(t, fixture.Berth("exec", "--task", "other", "--image", "berth-test/missing", "true"), "berth-test/missing",
		"pull access denied")
}

// The client's files are on a tmpfs in a mount namespace of its own.
func TestEngineThatCannotSeeTheClientsFiles(t *testing.T) {
	testbed.NeedRoot(t)
	fixture := newDockerFixture(t)
	cmd := fixture.Command()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", `exec unshare --mount sh -uc "$0" "$1"`, `
		config=$(cat "$BERTH_HOME/config.yaml"); mount -t tmpfs none "$BERTH_HOME"; echo "$config" >"$BERTH_HOME/config.yaml"
		mkdir "$BERTH_HOME/unseen"; "$0" create --task mounts --volume "$BERTH_HOME/unseen:/data" 2>&1; echo $?
		"$0" exec 'echo work >f; export A=1; ls -A /root'; "$0" stop; "$0" exec 'echo $A' 2>/dev/null
		"$0" reset --yes; "$0" exec 'cat f'; name=$("$0" inspect --json | jq -r .name)
		"$0" rm --purge --yes; docker volume ls -q --filter name=$name`, testbed.Binary()}
	out := testbed.Run(t, cmd)
	refusal, rest, _ := strings.Cut(out.Stdout, "\n")
	testbed.Contains(t, refusal, "unseen", "cannot see")
	testbed.Equal(t, rest+out.Stderr, "125\n.bashrc\n.profile\n1\nwork\n")
	testbed.Equal(t, len(fixture.Containers()), 0)
}

func TestEngineHasOneIdentityThroughItsAPIAndItsClient(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.Set("docker_image", testbed.Busybox)
	fixture.Env = append(fixture.Env, "DOCKER_HOST=", "DOCKER_CONFIG="+filepath.Join(fixture.Dir, "client"))
	for _, args := range [][]string{{"create", "named", "--docker", "host=" + os.Getenv("DOCKER_HOST")}, {"use", "named"}} {
		cmd := exec.Command("docker", append([]string{"context"}, args...)...)
		cmd.Env = append(os.Environ(), fixture.Env...)
		testbed.Equal(t, testbed.Run(t, cmd).Code, 0)
	}
	const useContext = "unset DOCKER_HOST\n" // Docker 20.10 ignores the context even if the variable is empty
	wrapCLI(t, fixture, useContext+`[ $1 != info ] || exit 1`)
	fixture.OK("create")
	// Another engine's error names the one in the record.
	wrapCLI(t, fixture, useContext+`case $1 in
		system) exit 1;;
		ps) exit 0;;
		info) $real "$@" | jq '.ID = "other" | .ClientInfo.Context += "-2"'; exit;;
		esac`)
	testbed.Contains(t, fixture.Berth("stop").Stderr, "is on docker (context named), and this call uses docker (context named-2)")
	wrapCLI(t, fixture, useContext)
}
