//go:build upgrade

package upgrade_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

const (
	// createState changes the files and the shell. printState prints storedState for them.
	createState = `mkdir sub; cd sub; echo workspace >file; export EXPORTED=1; PLAIN=2; greet() { echo hello; }; umask 027`
	printState  = `echo "${PWD##*/}" $EXPORTED $PLAIN $(greet; cat file; umask)`
	storedState = "sub 1 2 hello workspace 0027"

	oldGuestAdvice = "run `berth stop`"
)

// populateSandbox gives a sandbox the state of createState, and returns a job that has ended and one that waits for a line of input.
func (i *installation) populateSandbox(selector string) (endedJob, runningJob string) {
	i.t.Helper()
	i.runBerth("exec "+selector, createState)
	endedJob = i.runBerth("jobs start "+selector, "echo ended")
	i.runBerth("jobs wait "+selector, endedJob)
	runningJob = i.runBerth("jobs start "+selector, `echo waiting; read -r line; echo "read $line"`)
	i.runBerth("jobs wait --for waiting "+selector, runningJob)
	return endedJob, runningJob
}

func (i *installation) assertState(selector string) {
	i.t.Helper()
	testbed.Equal(i.t, i.runBerth("exec "+selector, printState), storedState)
}

// finishJob checks that the runningJob of populateSandbox has not been ended.
func (i *installation) finishJob(selector, job string) {
	i.t.Helper()
	i.runBerth("jobs write "+selector, job, "input\n")
	i.runBerth("jobs wait "+selector, job)
	testbed.Equal(i.t, i.runBerth("jobs log "+selector, job), "waiting\nread input")
}

func TestReleasedSandboxOnEachBackend(t *testing.T) {
	t.Parallel()
	targets := []string{"local", "docker-stdio", "podman", "ssh", "kubernetes", "singularity", "modal", "daytona"}
	isSelected := func(target testbed.Target) bool { return slices.Contains(targets, target.Name) }
	testbed.EachIf(t, isSelected, func(t *testing.T, fixture *testbed.Fixture) {
		i := installRelease(t, fixture)
		endedJob, runningJob := i.populateSandbox("")
		i.upgradeBinary()

		i.assertState("")
		i.finishJob("", runningJob)
		i.runBerth("stop")
		i.assertState("")
		if fixture.Target.Name != "local" {
			i.runBerth("fork copy")
			i.assertState("--task copy")
		}
		testbed.Equal(t, i.runBerth("jobs log", endedJob), "ended")
		testbed.Equal(t, i.runBerth("exec --env NEW=1", "echo $NEW"), "1")
	})
}

// guestFeatures are the commands that need a current guest, with a part of their output.
var guestFeatures = []struct{ line, argument, expected string }{
	{"exec --env NEW=value", "echo $NEW", "value"},
	{"jobs start --restart", "sleep 1000", "proc_"},
	{"code run", "6*7", "42"},
	{"ports", "--json", "["},
	{"pause", "--task=running", ""},
}

func TestReleasedSandboxes(t *testing.T) {
	t.Parallel()
	forEachInstallation(t, func(t *testing.T, i *installation) {
		const running, stopped = "--task running", "--task stopped"
		i.runBerth("create --task running --env STORED=option")
		endedJob, runningJob := i.populateSandbox(running)
		i.runBerth("exec --task running", "echo home >~/file; echo memory >/tmp/file")
		i.runBerth("snapshot save --task running released")
		i.runBerth("fork --task running stopped")
		i.runBerth("stop --task stopped")
		assertUnchanged := i.recordJSON("ls", "inspect "+stopped, "jobs ls "+running, "snapshot ls "+running, "audit "+stopped)
		i.upgradeBinary()
		assertUnchanged()

		// What the host does alone works on the released guest. The rest is rejected, and ends no process.
		i.assertState(running)
		i.runBerth("update --task running --label owner=test --ttl 1h")
		i.runBerth("snapshot save --task running current")
		i.runBerth("fork --task running live")
		i.runBerth("fork --task running --snapshot released saved")
		for _, selector := range []string{running, "--task live", "--task saved"} {
			i.assertState(selector)
			testbed.Equal(t, i.runBerth("exec "+selector, "echo $STORED $(cat ~/file /tmp/file)"), "option home memory")
		}
		i.Write("upload/file", "copied")
		i.runBerth("cp --task running upload :/tmp/")
		i.runBerth("cp --task running :/tmp/upload download")
		testbed.Equal(t, i.runOnHost("cat download/file"), "copied")
		i.Env = append(i.Env, "BERTH_TASK=running")
		for _, feature := range guestFeatures {
			i.assertFailure(i.newCommand(feature.line, feature.argument), oldGuestAdvice)
		}
		i.finishJob(running, runningJob)

		i.runBerth("stop")
		i.assertState(running)
		testbed.Equal(t, i.runBerth("jobs log", endedJob), "ended")
		for _, feature := range guestFeatures {
			testbed.Contains(t, i.runBerth(feature.line, feature.argument), feature.expected)
		}
		i.runBerth("resume")
		testbed.Contains(t, i.runBerth("ls --label owner=test"), "running")
		for _, name := range []string{"current", "released"} {
			i.runBerth("exec", "echo changed >file; PLAIN=changed")
			i.runBerth("snapshot restore --yes", name)
			i.assertState(running)
		}

		i.runBerth("fork --task stopped of-stopped")
		i.assertState("--task of-stopped")
		i.assertState(stopped)
		i.runBerth("update --task stopped --ttl 1s")
		testbed.WaitUntil(t, "the expirer to delete the sandbox", func() bool {
			paths, _ := filepath.Glob(filepath.Join(i.Home, "sandboxes", "default", "stopped-*"))
			return len(paths) == 0
		})
		i.assertState("--task of-stopped")
		i.runBerth("rm --all --purge --yes")
		if i.Target.InContainer() {
			testbed.Equal(t, len(i.Containers())+len(i.Images()), 0)
		}
	})
}

// startServer returns the address at which a sandbox reaches a new server on the host's loopback.
func startServer(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "served") }))
	t.Cleanup(server.Close)
	return fmt.Sprint("host.berth.internal:", server.Listener.Addr().(*net.TCPAddr).Port)
}

func (i *installation) assertReachable(address string, isReachable bool) {
	i.t.Helper()
	const program = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read())"
	outcome := testbed.Run(i.t, i.newCommand("exec -- python3 -c", program, "http://"+address))
	if isReachable {
		testbed.Contains(i.t, outcome.Stdout, "served")
	} else {
		testbed.Contains(i.t, outcome.Stderr, "may not connect to "+address)
	}
}

func TestReleasedAllowlist(t *testing.T) {
	t.Parallel()
	forEachInstallation(t, func(t *testing.T, i *installation) {
		listed := startServer(t)
		unlisted := startServer(t)
		i.runBerth("config set network open")
		i.runBerth("config set network_allow", `["`+listed+`"]`)
		i.runBerth("create --network allowlist")
		i.runBerth("create --task open")
		i.assertReachable(listed, true)
		i.upgradeBinary()

		i.assertFailure(i.newCommand("network deny", listed), oldGuestAdvice)
		for range 2 { // through the released proxy, and then through a current one
			i.assertReachable(listed, true)
			i.assertReachable(unlisted, false)
			i.runBerth("stop")
		}
		i.runBerth("exec true")
		i.runBerth("network allow", unlisted)
		i.runBerth("network deny", listed)
		i.assertReachable(listed, false)
		i.assertReachable(unlisted, true)

		i.Env = append(i.Env, "BERTH_TASK=open")
		if i.Target.InContainer() {
			i.assertFailure(i.newCommand("network allow", unlisted), "if Berth 1.0 created it, run `berth recreate`")
		}
		i.runBerth("recreate")
		i.runBerth("network allow", unlisted)
		i.assertReachable(unlisted, true)
	})
}

func TestReleasedProfiles(t *testing.T) {
	t.Parallel()
	forEachInstallation(t, func(t *testing.T, i *installation) {
		i.runBerth("config set docker_forward_env", `["API_TOKEN"]`)
		i.runBerth("config set docker_env", `{"MODE": "test"}`)
		i.runBerth("profile create coder --clone --description Codes")
		i.runBerth("-p coder config set timeout 77")
		i.Write(filepath.Join(i.Home, "profiles", "coder", ".env"), "API_TOKEN=first-secret-value\n")
		i.runBerth("profile use coder")
		i.runBerth("exec", createState+"; URL=https://$API_TOKEN@host")
		i.runBerth("stop")
		assertUnchanged := i.recordJSON("profile list", "audit", "config get timeout", "config get docker_env")
		i.upgradeBinary()

		assertUnchanged()
		i.assertState("")
		testbed.Equal(t, i.runBerth("exec", `test "$URL" = "https://$API_TOKEN@host" && echo $MODE ${#API_TOKEN}`), "test 18")
		testbed.Contains(t, i.runBerth("audit"), "mkdir sub", "$MODE")
		i.runBerth("profile rename coder renamed")
		i.assertState("-p renamed")
		i.runBerth("profile delete renamed --yes")
	})
}
