package cloud_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

func onBoth(t *testing.T, test func(*testing.T, *testbed.Fixture)) {
	t.Parallel()
	testbed.EachIf(t, func(target testbed.Target) bool { return target.Name == "modal" || target.Name == "daytona" }, test)
}

// inspectSandbox gives an ID that is also the name of the stand-in's container.
func inspectSandbox(t *testing.T, fixture *testbed.Fixture) (info berth.Info) {
	t.Helper()
	testbed.Must(t, json.Unmarshal([]byte(fixture.OK("inspect", "--json")), &info))
	return info
}

// getRequestJSON returns what the service was asked for, as JSON without spaces.
func getRequestJSON(t *testing.T, id string) string {
	t.Helper()
	return strings.ReplaceAll(testbed.Docker(t, "inspect", "--format", `{{index .Config.Labels "berth-cloudsim-request"}}`, id), " ", "")
}

func containerExists(id string) bool {
	return exec.Command("docker", "container", "inspect", id).Run() == nil
}

func assertRejected(t *testing.T, out testbed.Outcome, parts ...string) {
	t.Helper()
	testbed.Equal(t, out.Code, 125)
	testbed.Contains(t, out.Stderr, parts...)
}

func TestWhatIsAskedForAndWhatIsKept(t *testing.T) {
	onBoth(t, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.Write(filepath.Join(fixture.Home, "token"), "first")
		fixture.Set("container_cpu", "2", "container_memory", "1g", "network", "allowlist", "network_allow", `["*.example.test"]`,
			"credential_files", `["token"]`, "idle_stop_seconds", "3601")
		fixture.OK("exec", `echo package >/opt/installed; echo work >file; chmod 640 file; ln -s /nowhere link; echo home >~/file; export A=1`)
		first := inspectSandbox(t, fixture)
		testbed.Equal(t, first.Image, testbed.Debian)
		testbed.Contains(t, getRequestJSON(t, first.ID), map[string][]string{
			"modal": {`"milliCpuMax":2000`, `"memoryMbMax":1024`, `"timeoutSecs":86400`, `"idleTimeoutSecs":3601`,
				`"routes":[{"tls":{"domains":["*.example.test"]}},{"any":{"redirect":{"block":{}}}}]`},
			"daytona": {`"cpu":2`, `"memory":1,`, `"disk":10`, `"domainAllowList":"*.example.test"`, `"autoStopInterval":61`, `"autoDeleteInterval":-1`},
		}[fixture.Target.Name]...)

		fixture.OK("stop")
		fixture.Write(filepath.Join(fixture.Home, "token"), "second")
		testbed.Equal(t, fixture.OK("exec", `cat /opt/installed ~/.berth/token; echo $A`), "package\nsecond1\n")

		fixture.Set(fixture.Target.Name+"_image", testbed.Busybox)
		assertRejected(t, fixture.Berth("exec", "true"), "image", "berth recreate")
		fixture.Set(fixture.Target.Name+"_image", testbed.Debian, "container_memory", "2g")
		fixture.OK("recreate", "--yes")
		testbed.Equal(t, fixture.OK("exec", `cat file; echo $A`), "work\n1\n")

		// Between rm and the next sandbox, the files are on the host and nothing is at the service.
		second := inspectSandbox(t, fixture)
		fixture.OK("rm", "--yes")
		testbed.Equal(t, containerExists(second.ID), false)
		archive := filepath.Join(second.Dir, "workspace", "berth-kept.tar")
		_, err := os.Stat(archive)
		testbed.Must(t, err)
		fixture.Set("network_allow", "[]")
		testbed.Equal(t, fixture.OK("exec", `cat file ~/file; stat -c %a file; readlink link; ls /opt; echo "[$A]"`), "work\nhome\n640\n/nowhere\n[]\n")
		if _, err := os.Stat(archive); err == nil {
			t.Error("the archive is still on the host")
		}
		testbed.Contains(t, getRequestJSON(t, inspectSandbox(t, fixture).ID),
			map[string]string{"modal": `"BLOCKED"`, "daytona": `"networkBlockAll":true`}[fixture.Target.Name])
	})
}

func TestFilesThatCannotBeKeptAreNotDeleted(t *testing.T) {
	onBoth(t, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.OK("exec", `echo work >file; rm $(command -v tar)`)
		assertRejected(t, fixture.Berth("rm", "--yes"), "left in place", "--purge", "tar")
		testbed.Equal(t, fixture.OK("exec", "cat file"), "work\n")
	})
}

func TestDisposableFiles(t *testing.T) {
	onBoth(t, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.Set("container_persistent", "false")
		fixture.OK("exec", "touch file")
		fixture.OK("stop")
		out := fixture.Berth("exec", "ls")
		testbed.Equal(t, out.Stdout, "")
		testbed.Contains(t, out.Stderr, "its files and processes are gone")
	})
}

func TestRefusals(t *testing.T) {
	onBoth(t, func(t *testing.T, fixture *testbed.Fixture) {
		name := fixture.Target.Name
		cases := [][]string{
			{"TERMINAL_CONTAINER_PIDS=64", "container_pids"},
			{"TERMINAL_DOCKER_PERSIST_ACROSS_PROCESSES=false", "docker_persist_across_processes"},
			{`TERMINAL_DOCKER_VOLUMES=["` + fixture.Dir + `:/data"]`, "docker_volumes", ":ro"},
			{`TERMINAL_NETWORK=allowlist TERMINAL_NETWORK_ALLOW=["a.test:443"]`, "network_allow", "ports"},
			{"TERMINAL_" + strings.ToUpper(name) + "_IMAGE=berth-test/missing", "berth-test/missing"},
		}
		cases = append(cases, map[string][][]string{
			"modal": {
				{"MODAL_TOKEN_SECRET=wrong", "MODAL_TOKEN_ID"}, {"MODAL_TOKEN_ID= MODAL_TOKEN_SECRET=", "MODAL_TOKEN_ID"}, {"BERTH_MODAL_BINARY=/nowhere", "berth-modal"},
				{"TERMINAL_CONTAINER_DISK=1g", "container_disk"}, {"TERMINAL_MODAL_LIFETIME_SECONDS=86401", "modal_lifetime_seconds"},
			},
			"daytona": {
				{"DAYTONA_API_KEY=wrong", "401", "DAYTONA_API_KEY"}, {"DAYTONA_API_KEY=", "needs DAYTONA_API_KEY"},
				{"TERMINAL_CONTAINER_CPU=1.5", "container_cpu", "whole cores"}, {"TERMINAL_CONTAINER_MEMORY=512", "container_memory"},
			},
		}[name]...)
		for _, c := range cases {
			cmd := fixture.Command("exec", "true")
			cmd.Env = append(cmd.Env, strings.Fields(c[0])...)
			assertRejected(t, testbed.Run(t, cmd), c[1:]...)
			testbed.Equal(t, fixture.OK("ls", "--json"), "[]\n")
		}
		fixture.Env = append(fixture.Env, "MODAL_TOKEN_SECRET=wrong", "DAYTONA_API_KEY=wrong")
		testbed.Contains(t, fixture.Berth("doctor").Stdout, map[string]string{"modal": "Token not found", "daytona": "Invalid credentials"}[name])
	})
}

func TestModalEndsASandboxByItself(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "modal")
	end := func() string {
		id := inspectSandbox(t, fixture).ID
		testbed.Docker(t, "kill", id)
		testbed.WaitUntil(t, "the sandbox to end", func() bool { return inspectSandbox(t, fixture).State == berth.Stopped })
		return id
	}
	fixture.OK("exec", "echo one >file")
	end()
	testbed.Equal(t, fixture.OK("exec", "cat file; echo two >file"), "one\n")

	// Without its exit snapshot, one call says what is lost, and the next has the older files.
	testbed.Docker(t, "rm", end())
	assertRejected(t, fixture.Berth("exec", "cat file"), "is lost")
	testbed.Equal(t, fixture.OK("exec", "cat file"), "one\n")
}

func TestIdleStopSetLater(t *testing.T) {
	onBoth(t, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.OK("create")
		fixture.Set("idle_stop_seconds", "3600")
		testbed.Contains(t, fixture.Berth("exec", "true").Stderr, "idle_stop_seconds", "may bill")
		fixture.OK("recreate", "--yes")
		testbed.Equal(t, fixture.Berth("exec", "true"), testbed.Outcome{})
	})
}

func TestDaytonaAccess(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "daytona")
	fixture.OK("exec", "export A=1")
	path := filepath.Join(inspectSandbox(t, fixture).Dir, "bin", "daytona-ssh")
	settings, err := os.ReadFile(path)
	testbed.Must(t, err)
	token := strings.Fields(string(settings))[1]
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, command := range commands {
		if args, _ := os.ReadFile(command); strings.Contains(string(args), token) {
			t.Errorf("the token is in the arguments %q", args)
		}
	}

	// A token that no longer works is replaced, and the sandbox is as it was.
	fixture.Write(path, strings.Replace(string(settings), token, "revoked", 1))
	testbed.Equal(t, fixture.Berth("exec", "echo $A"), testbed.Outcome{Stdout: "1\n"})
}
