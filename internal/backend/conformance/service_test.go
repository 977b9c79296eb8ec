package conformance

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/idmap"
	"github.com/berth/berth/internal/testbed"
)

// waitForLine returns the first line of a job's current run, or of a later one, that matches pattern.
func waitForLine(t *testing.T, sandbox *berth.Sandbox, id, pattern string) berth.JobLog {
	t.Helper()
	log, matched, err := sandbox.WaitJobOutput(t.Context(), id, 0, regexp.MustCompile(pattern))
	if err != nil || !matched {
		t.Fatalf("no line matched %q: %+v, %v", pattern, log, err)
	}
	return log
}

func isPlainNative(target testbed.Target) bool { return target.Name == "native" }

func TestServiceRestartsAfterFailureAndStop(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, fixture *testbed.Fixture) {
		sandbox := fixture.Open("")
		jobs := jobFixture{t, sandbox}
		testbed.Sh(t, sandbox, `mkdir app; cd app; export FROM_SHELL=before`)
		id := jobs.startJob(berth.JobSpec{
			Restart: true, Env: map[string]string{"FROM_JOB": "own"},
			Text: `echo x >>runs; sleep 600 & echo $! >leftover; echo "run $(wc -l <runs | tr -d ' ') ${PWD##*/} $FROM_SHELL $FROM_JOB"
				read code; exit $code`,
		})
		testbed.Sh(t, sandbox, `export FROM_SHELL=after`)
		testbed.Equal(t, waitForLine(t, sandbox, id, "^run 1.*own").Text, "run 1 app before own")
		testbed.Sh(t, sandbox, `cp leftover first-leftover`)

		testbed.Must(t, sandbox.WriteJob(t.Context(), id, strings.NewReader("3\n")))
		testbed.Equal(t, waitForLine(t, sandbox, id, "^run 2.*own").Text, "run 2 app before own")
		testbed.Equal(t, testbed.Sh(t, sandbox, buildCountAliveScript("first-leftover")), "0\n")
		testbed.Sh(t, sandbox, `cd ..`)

		testbed.Must(t, sandbox.Stop(t.Context()))
		afterStop := waitForLine(t, sandbox, id, "^run .*own") // which must not match an earlier run's line
		testbed.Equal(t, afterStop.Text, "run 3 app before own")
		testbed.Equal(t, afterStop.Job.Restarts, 2)

		killed, err := sandbox.KillJob(t.Context(), id)
		testbed.Must(t, err)
		testbed.Equal(t, killed.State, berth.JobKilled)
		testbed.Must(t, sandbox.Stop(t.Context()))
		log := jobs.waitForJob(id)
		testbed.Equal(t, log.Job.State, berth.JobKilled)
		testbed.Equal(t, log.Text,
			"run 1 app before own\nberth: the service exited with code 3, and restarts in 100ms\nrun 2 app before own\nrun 3 app before own\n")
	})
}

func TestServiceBackoffAndCleanExit(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isPlainNative, func(t *testing.T, fixture *testbed.Fixture) {
		sandbox := fixture.Open("")
		jobs := jobFixture{t, sandbox}
		for _, spec := range []berth.JobSpec{{Timeout: time.Hour}, {Stdin: []byte{}}} {
			spec.Text = "true"
			spec.Restart = true
			if _, err := sandbox.StartJob(t.Context(), spec); !errors.Is(err, berth.ErrInvalid) {
				t.Errorf("%+v: %v", spec, err)
			}
		}
		failing := strings.TrimSpace(fixture.OK("jobs", "start", "--restart", "exit 7"))
		testbed.WaitUntil(t, "the third delay", func() bool { return strings.Contains(fixture.OK("jobs", "log", failing), "400ms") })
		testbed.Contains(t, fixture.OK("jobs", "log", failing), "code 7, and restarts in 100ms\n", "code 7, and restarts in 200ms\n")
		testbed.WaitUntil(t, "the state restarting", func() bool {
			return regexp.MustCompile(`RESTARTS.*\n.* restarting .* [2-9] +exit 7`).MatchString(fixture.OK("jobs", "ls"))
		})
		fixture.OK("jobs", "kill", failing)

		// A command that starts a daemon and exits with 0 runs once for each start of the sandbox, with a PID that no stale file names.
		id := jobs.startJob(berth.JobSpec{Text: "echo started", Restart: true})
		first := jobs.waitForJob(id).Job
		testbed.Equal(t, first.State, berth.JobExited)
		testbed.Must(t, sandbox.Stop(t.Context()))
		second := jobs.waitForJob(id)
		testbed.Equal(t, second.Text, "started\nstarted\n")
		if distance := second.Job.PID - first.PID; distance <= 64 && first.PID <= 200 {
			t.Errorf("the PID is %d after %d", second.Job.PID, first.PID)
		}
		testbed.Equal(t, jobs.waitForJob(failing).Job.State, berth.JobKilled)
	})
}

func TestServiceStoresNoSecret(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isPlainNative, func(t *testing.T, fixture *testbed.Fixture) {
		const forwardedValue, ownValue = "forwarded-s3cret-value", "own-s3cret-value"
		dotenv := fixture.Write(filepath.Join(fixture.Home, ".env"), "TOKEN="+forwardedValue+"\n")
		fixture.OK("create", "--env", "TOKEN")
		fixture.OK("exec", `export URL=https://$TOKEN@host`)
		started := fixture.Berth("jobs", "start", "--restart", "--env", "API_KEY="+ownValue, "--env", "COPY=x"+forwardedValue,
			`a=`+forwardedValue+` b=`+ownValue+`; echo lengths ${#a} ${#b} ${#URL} ${#COPY} ${#API_KEY} .; exec sleep 600`)
		testbed.Contains(t, started.Stderr, "API_KEY is not stored")
		id := strings.TrimSpace(started.Stdout)
		testbed.Equal(t, fixture.OK("jobs", "wait", "--for", `^lengths.*\.`, id), "lengths 22 16 35 23 16 .\n")
		fixture.OK("stop")
		testbed.Must(t, os.Remove(dotenv))
		testbed.Equal(t, strings.Join(fixture.FindInState("s3cret"), " "), "")

		fixture.Write(dotenv, "TOKEN=rotated-"+forwardedValue+"\nAPI_KEY="+ownValue+"\n")
		testbed.Contains(t, fixture.OK("jobs", "wait", "--for", "cannot start.*`$", id), "the value of API_KEY is not stored")
		fixture.OK("create", "--env", "API_KEY")
		testbed.Equal(t, fixture.OK("jobs", "wait", "--for", `^lengths.*\.`, id), "lengths 30 16 43 31 16 .\n")
	})
}

func TestServiceDoesNotPreventIdleStop(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isPlainNative, func(t *testing.T, fixture *testbed.Fixture) {
		id := strings.TrimSpace(fixture.OK("jobs", "start", "--restart", "echo ready; sleep 600"))
		fixture.Set("idle_stop_seconds", "1")
		fixture.OK("jobs", "wait", "--for", "ready", id)
		testbed.WaitUntil(t, "the idle stop", func() bool { return strings.Contains(fixture.OK("inspect", "--json"), `"stopped"`) })
		fixture.Set("idle_stop_seconds", "0")
		fixture.OK("jobs", "wait", "--for", "ready", id)
		testbed.Equal(t, fixture.OK("jobs", "log", id), "ready\nready\n")
	})
}

func TestKilledServiceReleasesItsKey(t *testing.T) {
	t.Parallel()
	hasOtherUsers := func(target testbed.Target) bool { return target.Name == testbed.NativeImage }
	testbed.EachIf(t, hasOtherUsers, func(t *testing.T, fixture *testbed.Fixture) {
		sandbox := fixture.Open("")
		jobs := jobFixture{t, sandbox}
		users := []string{"", "", ""}
		if idmap.DetectMapping().HasSubordinateIDs() {
			users[1] = "nobody"
		}
		for _, user := range users {
			spec := berth.JobSpec{Restart: true, Key: "web", User: user, Text: "sleep 600"}
			id := jobs.startJob(spec)
			testbed.Equal(t, jobs.startJob(spec), id)
			found, err := sandbox.JobByKey(t.Context(), "web")
			testbed.Must(t, err)
			testbed.Equal(t, found.ID, id)
			testbed.Equal(t, found.State, berth.JobRunning)
			_, err = sandbox.KillJob(t.Context(), id)
			testbed.Must(t, err)
		}
	})
}
