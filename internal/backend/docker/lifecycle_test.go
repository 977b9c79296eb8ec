package docker_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/sandbox/maintenance"
	"github.com/berth/berth/internal/testbed"
)

var parkCount = flag.Int("parks", 11, "how often TestParkingStaysBounded parks its sandbox")

func onBothEngines(t *testing.T, test func(*testing.T, *testbed.Fixture)) {
	t.Parallel()
	testbed.EachIf(t, func(target testbed.Target) bool { return target.Name == "docker" || target.Name == "podman" }, test)
}

func inspectSandbox(t *testing.T, sandbox *berth.Sandbox) berth.Info {
	t.Helper()
	info, err := sandbox.Inspect(t.Context())
	testbed.Must(t, err)
	return info
}

// runReap takes all that has exited, and returns the actions.
func runReap(t *testing.T, fixture *testbed.Fixture, flags ...string) string {
	t.Helper()
	var reaped []maintenance.Reaped
	testbed.Must(t, json.Unmarshal([]byte(fixture.OK(append([]string{"reap", "--json", "--older-than", "0"}, flags...)...)), &reaped))
	var lines []string
	for _, r := range reaped {
		lines = append(lines, strings.TrimSpace(r.Action+" "+r.What+" "+r.Task))
	}
	return strings.Join(lines, ", ")
}

func TestConnectedClientRecovers(t *testing.T) {
	onBothEngines(t, func(t *testing.T, fixture *testbed.Fixture) {
		own := filepath.Dir(fixture.Write("volume/file", ""))
		fixture.Set("docker_volumes", `["`+own+`:/volume"]`)
		sandbox := fixture.Open("")
		testbed.Sh(t, sandbox, `echo work >file; touch /opt/package /tmp/scratch; V=kept`)
		name := inspectSandbox(t, sandbox).Name
		recovers := func(notice, expected string) {
			t.Helper()
			res, err := sandbox.Run(t.Context(), `echo $(cat file; echo $V; ls /opt; ls /tmp)`)
			if err != nil || res.Stdout.Text != expected+"\n" || len(res.Notices) != 1 || !strings.Contains(res.Notices[0], notice) {
				t.Fatalf("want %q with %q, got %+v, %v", expected, notice, res, err)
			}
		}
		fixture.Engine("pause", name)
		recovers("paused", "work kept package scratch")
		fixture.Engine("stop", name)
		recovers("stopped", "work kept package")

		// It cannot start without its volume, and is then made again without it.
		fixture.Engine("kill", name)
		fixture.Engine("wait", name)
		testbed.Must(t, os.RemoveAll(own))
		if fixture.Target.Name == "docker" {
			assertRejected(t, fixture.Berth("exec", "true"), "volume")
		}
		fixture.Set("docker_volumes", `[]`)
		recovers("docker_volumes", "work kept package")

		testbed.Sh(t, sandbox, `touch /opt/since`)
		fixture.Engine("kill", name)
		fixture.Engine("rm", "--force", name)
		recovers("packages installed elsewhere", "work kept package")
		testbed.Equal(t, len(fixture.Containers()), 1)
	})
}

func TestRecoveryUnderAnMCPClient(t *testing.T) {
	fixture := newDockerFixture(t)
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), &sdk.CommandTransport{Command: fixture.Command("mcp")}, nil)
	testbed.Must(t, err)
	defer func() { _ = session.Close() }()
	terminal := func(command string) string {
		res, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "terminal", Arguments: map[string]any{"command": command}})
		testbed.Must(t, err)
		text, err := json.Marshal(res)
		testbed.Must(t, err)
		return string(text)
	}
	terminal("echo the-work >file")
	for _, event := range [][]string{{"was paused", "pause"}, {"had stopped", "stop"}, {"packages installed elsewhere", "rm", "--force"}} {
		fixture.Engine(append(event[1:], fixture.Containers()[0])...)
		testbed.Contains(t, terminal("cat file"), "the-work", event[0])
	}
}

func TestContainerThatWillNotStart(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.OK("exec", "touch /opt/package")
	fixture.OK("stop")
	wrapCLI(t, fixture, `[ "$1" != start ] || { echo its runtime is gone >&2; exit 1; }`)
	out := fixture.Berth("exec", "ls /opt")
	testbed.Equal(t, out.Stdout, "package\n")
	testbed.Contains(t, out.Stderr, "would not start")
	testbed.Equal(t, len(fixture.Containers()), 1)
}

func TestGuestKilledForMemory(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.Set("container_memory", "48", "docker_extra_args", `["--tmpfs", "/oversized:size=200m"]`)
	sandbox := fixture.Open("")
	testbed.Sh(t, sandbox, `touch /opt/package`)
	// Files in memory cannot be killed, so in the end only the guest is left to take.
	testbed.WaitUntil(t, "the guest to be killed", func() bool {
		_, err := sandbox.Run(t.Context(), `cat /dev/zero >>/oversized/fill`)
		return errors.Is(err, berth.ErrConnectionLost)
	})
	res, err := sandbox.Run(t.Context(), `ls /opt`)
	if err != nil || res.Stdout.Text != "package\n" || len(res.Notices) == 0 {
		t.Errorf("got %+v, %v", res, err)
	}
}

func TestReaper(t *testing.T) {
	fixture := newDockerFixture(t)
	other := testbed.On(t, "docker")
	other.OK("create")
	other.OK("stop")
	fixture.Write(filepath.Join(fixture.Home, "profiles/second/config.yaml"), "terminal: {backend: docker, docker_image: "+testbed.Busybox+"}\n")
	fixture.OK("create", "-p", "second")
	fixture.OK("stop", "-p", "second")
	fixture.OK("create", "--task", "running")
	fixture.OK("exec", "touch /opt/package; V=kept")
	fixture.OK("stop")

	testbed.Equal(t, fixture.OK("reap", "--json"), "[]\n")
	testbed.Equal(t, runReap(t, fixture, "--dry-run"), "park sandbox default")
	testbed.Equal(t, len(fixture.Containers()), 3)
	testbed.Equal(t, runReap(t, fixture), "park sandbox default")
	testbed.Equal(t, len(fixture.Containers()), 2)
	testbed.Equal(t, len(other.Containers()), 1)
	testbed.Contains(t, fixture.OK("ls"), "parked")
	out := fixture.Berth("exec", "ls /opt; echo $V")
	testbed.Equal(t, out.Stdout, "package\nkept\n")
	testbed.Contains(t, out.Stderr, "parked")

	t.Run("a record that is out of sight", func(t *testing.T) {
		fixture := fixture.For(t)
		fixture.OK("exec", "touch /opt/second")
		fixture.OK("stop")
		fixture.Set("sandbox_dir", filepath.Join(fixture.Dir, "elsewhere"))
		testbed.Equal(t, runReap(t, fixture), "park container without a record")
		testbed.Contains(t, fixture.OK("doctor"), "docker rmi localhost/berth-layer-")
		fixture.Set("sandbox_dir", filepath.Join(fixture.Home, "sandboxes"))
		testbed.Equal(t, fixture.OK("exec", "ls /opt"), "package\nsecond\n")
	})

	t.Run("a failure on one", func(t *testing.T) {
		fixture := fixture.For(t)
		fixture.Env = nil
		fixture.OK("stop")
		fixture.OK("stop", "--task", "running")
		wrapCLI(t, fixture, `[ "$1" = commit ] && mkdir failed 2>/dev/null && { echo no space left >&2; exit 1; }`)
		out := fixture.Berth("reap", "--older-than", "0")
		testbed.Equal(t, out.Code, 125)
		testbed.Contains(t, out.Stdout+out.Stderr, "failed to park", "parked", "no space left")
		testbed.Equal(t, fixture.OK("exec", "ls /opt"), "package\nsecond\n")
	})
}

func TestReaperRunsByItself(t *testing.T) {
	fixture := newDockerFixture(t)
	testbed.Must(t, os.Remove(filepath.Join(fixture.Home, "cache"))) // the time of the last sweep is kept there
	fixture.Set("docker_image", testbed.Busybox)
	fixture.OK("create")

	// A private sandbox whose client is killed leaves its directory.
	client := fixture.Command("exec", "--task", "killed", "touch /workspace/began; sleep 600")
	client.Env = append(client.Env, "TERMINAL_DOCKER_PERSIST_ACROSS_PROCESSES=false")
	testbed.Must(t, client.Start())
	count := func(pattern string) int {
		paths, _ := filepath.Glob(filepath.Join(fixture.Home, pattern))
		return len(paths)
	}
	testbed.WaitUntil(t, "its command", func() bool { return count("sandboxes/*/*/workspace/began") == 1 })
	testbed.Equal(t, runReap(t, fixture), "")
	testbed.Must(t, client.Process.Kill())
	_ = client.Wait()
	testbed.WaitUntil(t, "its container to go", func() bool { return len(fixture.Containers()) == 1 })

	long := time.Now().AddDate(0, -2, 0)
	for _, name := range []string{"reaped-default", "seeds/old", "guests/berth-guest-linux-amd64-old", "guests/berth-guest-linux-arm64-only"} {
		testbed.Must(t, os.Chtimes(fixture.Write(filepath.Join(fixture.Home, "cache", name), ""), long, long))
	}
	fixture.Write(filepath.Join(fixture.Home, "cache/guests/berth-guest-linux-amd64-new"), "")
	fixture.Set("docker_orphan_reaper", "false")
	fixture.OK("exec", "true")
	if stamp, err := os.Stat(filepath.Join(fixture.Home, "cache/reaped-default")); err != nil || time.Since(stamp.ModTime()) < time.Hour {
		t.Errorf("a sweep began although the reaper is off: %v", err)
	}
	fixture.Set("docker_orphan_reaper", "true")
	fixture.OK("exec", "true")
	testbed.WaitUntil(t, "the sweep", func() bool { return count("sandboxes/*/*/private")+count("cache/*/*old") == 0 })
	testbed.Equal(t, count("cache/guests/*"), 2)
	testbed.Equal(t, count("sandboxes/*/*/workspace/began"), 1)
}

func TestReapingInALoopEndsNothing(t *testing.T) {
	fixture := newDockerFixture(t)
	sandbox := fixture.Open("")
	ctx, stop := context.WithCancel(t.Context())
	var reaper sync.WaitGroup
	defer reaper.Wait()
	defer stop()
	reaper.Go(func() {
		for ctx.Err() == nil {
			profile := fixture.LoadProfile(fixture.Options())
			if _, err := maintenance.Reap(context.WithoutCancel(ctx), profile, maintenance.ReapOptions{OlderThan: time.Nanosecond}); err != nil {
				t.Errorf("reap: %v", err)
			}
		}
	})
	job, err := sandbox.StartJob(t.Context(), berth.JobSpec{Text: "until [ -e /tmp/go ]; do sleep 0.1; done; echo job >/opt/job"})
	testbed.Must(t, err)
	testbed.Equal(t, testbed.Sh(t, sandbox, "sleep 1; touch /tmp/go; echo command"), "command\n")
	_, err = sandbox.WaitJob(t.Context(), job.ID)
	testbed.Must(t, err)
	for range 3 {
		testbed.Must(t, sandbox.Stop(t.Context()))
		testbed.Equal(t, fixture.OK("exec", "echo again >>/opt/job"), "")
	}
	testbed.Equal(t, testbed.Sh(t, sandbox, "cat /opt/job"), "job\nagain\nagain\nagain\n")
}

func TestParkingStaysBounded(t *testing.T) {
	onBothEngines(t, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.Set("docker_image", testbed.Busybox)
		sandbox := fixture.Open("")
		testbed.Sh(t, sandbox, "rm /bin/vi")
		for i := range *parkCount {
			testbed.Sh(t, sandbox, fmt.Sprintf("touch /opt/%d", i))
			testbed.Must(t, sandbox.Stop(t.Context()))
			testbed.Equal(t, runReap(t, fixture), "park sandbox default")
			if images := fixture.Images(); len(images) > 9 {
				t.Fatalf("after %d parks there are %d images", i+1, len(images))
			}
		}
		testbed.Equal(t, testbed.Sh(t, sandbox, "ls /opt | wc -l; ls /bin/vi; :"), fmt.Sprintln(*parkCount))
		if layers, _ := strconv.Atoi(fixture.Engine("image", "inspect", "--format", "{{len .RootFS.Layers}}",
			fixture.Engine("inspect", "--format", "{{.Image}}", inspectSandbox(t, sandbox).Name))); layers < 1 || layers > 9 {
			t.Errorf("it has %d layers", layers)
		}
		testbed.Must(t, sandbox.Reset(t.Context(), berth.ResetOptions{}))
		testbed.Equal(t, testbed.Sh(t, sandbox, "ls /opt /bin/vi"), "/bin/vi\n\n/opt:\n")
		testbed.Equal(t, len(fixture.Images()), 0)
	})
}

func TestNewImage(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.OK("exec", "touch /opt/package; echo work >file")
	fixture.Set("docker_image", testbed.Busybox)
	assertRejected(t, fixture.Berth("exec", "true"), "docker_image", "berth recreate")
	assertRejected(t, fixture.Berth("exec", "--backend", "local", "true"), "terminal.backend")
	testbed.Contains(t, fixture.Berth("recreate").Stderr, "snapshot before-recreate-")
	const show = "cat file; ls /opt; ls /bin/bash; :"
	testbed.Equal(t, fixture.OK("exec", show), "work\n")

	var all []berth.Snapshot
	testbed.Must(t, json.Unmarshal([]byte(fixture.OK("snapshot", "ls", "--json")), &all))
	fixture.OK("snapshot", "restore", all[0].Name, "--yes")
	testbed.Equal(t, fixture.OK("exec", show), "work\npackage\n/bin/bash\n")

	// An image that cannot boot leaves the sandbox as it was.
	broken := testbed.BuildImage(t, "FROM "+testbed.Busybox, "USER nobody-at-all")
	assertRejected(t, fixture.Berth("recreate", "--image", broken), "USER")
	testbed.Equal(t, fixture.OK("exec", show), "work\npackage\n/bin/bash\n")
	testbed.Equal(t, strings.Count(fixture.OK("snapshot", "ls"), "before-recreate-"), 1)
}

func TestLayersKeepTheImagesVolumesAndNoSecret(t *testing.T) {
	fixture := newDockerFixture(t)
	image := testbed.BuildImage(t, "FROM "+testbed.Busybox, `RUN mkdir -m 700 /data && echo seed >/data/seed && chown -R 70:70 /data`,
		`ENV FROM_IMAGE="a b"`, "VOLUME /data", "USER 70")
	fixture.Set("docker_image", image, "docker_forward_env", `["TOKEN"]`, "docker_extra_args", `["-e", "EXTRA=extra-s3cret", "-v", "/anonymous"]`)
	fixture.Env = append(fixture.Env, "TOKEN=forwarded-s3cret")
	const show = `cat /data/*; stat -c '%u %a' /data; echo "$FROM_IMAGE"`
	fixture.OK("exec", "rm /data/seed; echo saved >/data/file")
	fixture.OK("snapshot", "save", "one")
	fixture.OK("exec", "echo later >/data/file")
	fixture.OK("stop")
	runReap(t, fixture)
	testbed.Equal(t, fixture.OK("exec", "--shell", "new", show), "later\n70 700\na b\n")
	for _, id := range fixture.Images() {
		if strings.Contains(fixture.Engine("save", id), "s3cret") {
			t.Errorf("the image %s holds a secret", id)
		}
	}
	fixture.OK("fork", "--snapshot", "one", "fork")
	testbed.Equal(t, fixture.OK("exec", "--task", "fork", show), "saved\n70 700\na b\n")

	var volumes []string
	for _, id := range fixture.Containers() {
		volumes = append(volumes, strings.Fields(fixture.Engine("inspect", "--format", "{{range .Mounts}}{{.Name}} {{end}}", id))...)
	}
	testbed.Equal(t, len(volumes), 4)
	testbed.Must(t, maintenance.PurgeAll(t.Context(), fixture.LoadProfile(fixture.Options())))
	for _, volume := range volumes {
		testbed.Equal(t, fixture.Engine("volume", "ls", "--quiet", "--filter", "name="+volume), "")
	}
}

func TestSnapshotsOfAnUnprivilegedUser(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.AsUser()
	fixture.OK("exec", `mkdir -m 700 closed; echo saved >closed/file; chown 70 closed/file; V=kept`)
	fixture.OK("snapshot", "save", "one")
	fixture.OK("exec", `echo later >closed/file`)
	fixture.OK("snapshot", "restore", "one", "--yes")
	testbed.Equal(t, fixture.OK("exec", `cat closed/file; stat -c %u closed/file`), "saved\n70\n")
	fixture.Set("docker_run_as_host_user", "true")
	testbed.Equal(t, fixture.OK("exec", `echo more >>closed/file; id -u; echo $V`), "4321\nkept\n")
}

func TestDoctor(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.OK("exec", "head -c 2869000 /dev/zero >/opt/package") // and its reserve
	testbed.Contains(t, fixture.OK("doctor"), "new sandboxes run on docker", "enforces container_cpu, container_memory", `2.9 MiB: sandbox "default"`)

	fixture.Set("container_disk", "1000")
	fixture.Env = append(fixture.Env, "TERMINAL_DOCKER_IMAGE=berth-test/absent")
	out := fixture.Berth("doctor")
	testbed.Contains(t, out.Stdout, "docker pull berth-test/absent")
	if strings.Contains(out.Stdout, "container_disk is not enforced: the storage") {
		testbed.Equal(t, out.Code, 1)
		testbed.Contains(t, out.Stdout, "fix: unset it")
	}

	fixture.Env = []string{"DOCKER_HOST=unix://" + fixture.Dir + "/down.sock"}
	out = fixture.Berth("doctor", "--json")
	fixture.Env = nil
	testbed.Equal(t, out.Code, 1)
	testbed.Contains(t, out.Stdout, `"level": "fail"`, "down.sock", `"fix"`)
}

func TestSnapshotsOnAnEngineThatCannotSeeTheClientsFiles(t *testing.T) {
	testbed.NeedRoot(t)
	fixture := newDockerFixture(t)
	cmd := fixture.Command()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", `exec unshare --mount sh -uc "$0" "$1"`, `
		config=$(cat "$BERTH_HOME/config.yaml"); mount -t tmpfs none "$BERTH_HOME"; echo "$config" >"$BERTH_HOME/config.yaml"
		"$0" exec 'echo saved | tee f >/opt/f; V=saved'; "$0" snapshot save one; "$0" exec 'echo later | tee f >/opt/f; V=later'
		name=$("$0" fork fork); "$0" snapshot restore one --yes
		for task in default fork; do "$0" exec --task $task 'echo $(cat f /opt/f) $V'; "$0" rm --task $task --purge --yes; done
		docker volume ls -q --filter name=$name`, testbed.Binary()}
	testbed.Equal(t, testbed.Run(t, cmd), testbed.Outcome{Stdout: "saved saved saved\nlater later later\n"})
	testbed.Equal(t, len(fixture.Containers())+len(fixture.Images()), 0)
}
