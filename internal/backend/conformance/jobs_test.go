package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

// jobFixture drives a sandbox's jobs, and ends the test at any error.
type jobFixture struct {
	*testing.T
	s *berth.Sandbox
}

func (j jobFixture) startJob(spec berth.JobSpec) string {
	j.Helper()
	job, err := j.s.StartJob(j.Context(), spec)
	testbed.Must(j, err)
	return job.ID
}

func (j jobFixture) waitForJob(id string) berth.JobLog {
	j.Helper()
	_, err := j.s.WaitJob(j.Context(), id)
	testbed.Must(j, err)
	log, err := j.s.JobLog(j.Context(), id, 0, 0)
	testbed.Must(j, err)
	return log
}

func (j jobFixture) waitForOutput(id, pattern string) berth.JobLog {
	j.Helper()
	log, matched, err := j.s.WaitJobOutput(j.Context(), id, 0, regexp.MustCompile(pattern))
	if err != nil || !matched {
		j.Fatalf("no line matched %s: %v: %q", pattern, err, j.waitForJob(id).Text)
	}
	return log
}

// pidAlive takes a zombie for dead.
func pidAlive(t *testing.T, s *berth.Sandbox, pid string) bool {
	return testbed.Sh(t, s, "grep -qs '^State:.[^Z]' /proc/"+pid+"/status && echo yes; true") != ""
}

// onHostDisk lists the files below dir that hold text.
func onHostDisk(dir, text string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if data, _ := os.ReadFile(path); strings.Contains(string(data), text) {
				paths = append(paths, path)
			}
		}
		return nil
	})
	return paths
}

var jobCases = map[string]func(jobFixture, *testbed.Fixture){
	"another process finds it": func(t jobFixture, fixture *testbed.Fixture) {
		id := strings.TrimSpace(fixture.OK("jobs", "start", "read x; echo $x; echo err >&2; exit 7"))
		testbed.Contains(t, fixture.OK("jobs", "ls"), id+"  running")
		testbed.Equal(t, fixture.Berth("jobs", "wait", "--timeout", "20ms", id).Code, berth.ExitTimeout)
		fixture.OK("jobs", "write", id, "done")
		testbed.Equal(t, fixture.OK("jobs", "log", "-f", id[:12]), "done\nerr\n")
		testbed.Equal(t, fixture.Berth("jobs", "wait", id).Code, 7)
		testbed.Equal(t, fixture.OK("jobs", "wait", "--for", "^d", id), "done\n")
		testbed.Equal(t, fixture.Berth("jobs", "wait", "--for", "never", id).Code, 1)
		var log struct {
			Output string
			Next   int `json:"next_offset"`
		}
		testbed.Must(t, json.Unmarshal([]byte(fixture.OK("jobs", "log", "--json", "--offset", "-4", id)), &log))
		testbed.Equal(t, fmt.Sprint(log), "{err\n 9}")
		testbed.Contains(t, fixture.Berth("jobs", "write", id, "late").Stderr, "has ended")
	},
	"it starts from the shell's state, and leaves that alone": func(t jobFixture, fixture *testbed.Fixture) {
		run := func(text string) string {
			res, err := t.s.Exec(t.Context(), berth.Command{Shell: "from", Text: text})
			testbed.Must(t, err)
			return res.Stdout.Text
		}
		path := run(`cd /etc; X=1; export Y=2; umask 027; alias a='echo A'; f(){ echo F; }; echo $PATH`)
		log := t.waitForJob(t.startJob(berth.JobSpec{
			Shell: "from", Env: map[string]string{"Z": "it's\n3"}, Text: "echo $PWD $X $Y $Z $#; umask; a; echo $PATH; cd /; X=9",
		}))
		testbed.Equal(t, log.Text, "/etc 1 2 it's 3 0\n0027\nA\n"+path)
		testbed.Equal(t, run("echo $PWD $X $Z"), "/etc 1\n")
		if fixture.Target.Bash {
			testbed.Equal(t, t.waitForJob(t.startJob(berth.JobSpec{Shell: "from", Workdir: "/", Text: "f; pwd\nnone"})).Text,
				"F\n/\nbash: line 2: none: command not found\n")
		}
	},
	"input": func(t jobFixture, _ *testbed.Fixture) {
		big := strings.Repeat("0123456\n", 100_000)
		testbed.Equal(t, t.waitForJob(t.startJob(berth.JobSpec{Text: "cat", Stdin: []byte(big)})).Text == big, true)
		testbed.Equal(t, t.waitForJob(t.startJob(berth.JobSpec{Text: "cat; echo end", Stdin: []byte{}})).Text, "end\n")
		testbed.Equal(t, t.waitForJob(t.startJob(berth.JobSpec{Text: "echo unread", Stdin: []byte(big)})).Text, "unread\n")
		for _, pty := range []bool{false, true} {
			id := t.startJob(berth.JobSpec{Text: `printf 'name? '; x=$(cat); [ -t 0 ] && x="$x $(stty size)"; echo "<$x>"`, PTY: pty})
			t.waitForOutput(id, `name\? $`)
			testbed.Must(t, t.s.WriteJob(t.Context(), id, strings.NewReader("ab")))
			testbed.Must(t, t.s.CloseJobInput(t.Context(), id))
			testbed.Equal(t, t.waitForJob(id).Text, map[bool]string{false: "name? <ab>\n", true: "name? ab<ab 30 120>\r\n"}[pty])
		}
	},
	"a write that is never read can be given up": func(t jobFixture, _ *testbed.Fixture) {
		id := t.startJob(berth.JobSpec{Text: "sleep 600"})
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		testbed.Equal(t, t.s.WriteJob(ctx, id, strings.NewReader(strings.Repeat("x", 4<<20))), context.DeadlineExceeded)
		testbed.Must(t, t.s.CloseJobInput(t.Context(), id))
		_, err := t.s.KillJob(t.Context(), id)
		testbed.Must(t, err)
	},
	"a key starts one job": func(t jobFixture, _ *testbed.Fixture) {
		var jobs [8]berth.Job
		var racers sync.WaitGroup
		for i := range jobs {
			racers.Go(func() { jobs[i], _ = t.s.StartJob(t.Context(), berth.JobSpec{Key: "once/1", Text: "echo ran"}) })
		}
		racers.Wait()
		found, err := t.s.JobByKey(t.Context(), "once/1")
		testbed.Must(t, err)
		for _, job := range jobs {
			testbed.Equal(t, job.ID, found.ID)
		}
	},
	"kill ends the whole tree, and nothing else": func(t jobFixture, _ *testbed.Fixture) {
		other := t.startJob(berth.JobSpec{Text: "sleep 600 & echo $!"})
		survivorPID := t.waitForOutput(other, `^\d+$`).Text
		id := t.startJob(berth.JobSpec{Text: `(setsid sh -c 'trap "" TERM; echo $$; exec sleep 600' &); sleep 600 | cat`})
		detachedPID := t.waitForOutput(id, `^\d+$`).Text
		job, err := t.s.KillJob(t.Context(), id)
		testbed.Must(t, err)
		testbed.Equal(t, fmt.Sprint(job.State, job.ExitCode, pidAlive(t.T, t.s, detachedPID), pidAlive(t.T, t.s, survivorPID)),
			"killed143 false true")
		t.waitForJob(other)
		job, err = t.s.KillJob(t.Context(), other)
		testbed.Must(t, err)
		testbed.Equal(t, fmt.Sprint(job.State, job.ExitCode, pidAlive(t.T, t.s, survivorPID)), "exited0 false")
	},
	"timeout": func(t jobFixture, _ *testbed.Fixture) {
		job := t.waitForJob(t.startJob(berth.JobSpec{Text: "sleep 600", Timeout: 50 * time.Millisecond})).Job
		testbed.Equal(t, fmt.Sprint(job.State, job.ExitCode, job.TimedOut), "killed124 true")
	},
	"the log keeps its tail, and counts the rest": func(t jobFixture, _ *testbed.Fixture) {
		const size = 40<<20 + 4
		log := t.waitForJob(t.startJob(berth.JobSpec{Text: fmt.Sprintf("head -c %d /dev/zero; echo end", size-4)}))
		if kept := len(log.Text); kept < 15<<20 || kept > 16<<20 || !strings.HasSuffix(log.Text, "\x00end\n") {
			t.Errorf("the log holds %d bytes", kept)
		}
		dropped := int64(size - len(log.Text))
		testbed.Equal(t, [4]int64{log.Job.LogSize, log.Next, log.Job.Dropped, log.Skipped}, [4]int64{size, size, dropped, dropped})
	},
	"secrets are masked, and never stored": func(t jobFixture, fixture *testbed.Fixture) {
		log := t.waitForJob(t.startJob(berth.JobSpec{
			Env:  map[string]string{"JOB_TOKEN": "job-secret-value", "PLAIN": "job-plain-value"},
			Text: `printf %.5s $JOB_TOKEN; sleep 0.05; echo ${JOB_TOKEN#?????} $API_KEY ${#PLAIN} # job-secret-value`,
		}))
		testbed.Equal(t, log.Text, "[masked:JOB_TOKEN] [masked:API_KEY] 15\n")
		testbed.Contains(t, log.Job.Command, "# [masked:JOB_TOKEN]")
		testbed.Equal(t, fmt.Sprint(onHostDisk(fixture.Home, "job-secret-value"), onHostDisk(fixture.Home, "job-plain-value")), "[] []")
	},
	"bad requests": func(t jobFixture, _ *testbed.Fixture) {
		for expected, specs := range map[error][]berth.JobSpec{
			berth.ErrInvalid:  {{Text: "a\x00"}, {Env: map[string]string{"a;b": ""}}, {Shell: "../x"}, {Key: "\xff"}},
			berth.ErrNotFound: {{Workdir: "/no/such"}},
			berth.ErrTooLarge: {{Key: strings.Repeat("k", 257)}, {Stdin: make([]byte, 9<<20)}},
		} {
			for i, spec := range specs {
				if _, err := t.s.StartJob(t.Context(), spec); !errors.Is(err, expected) {
					t.Errorf("%v, case %d: got %v", expected, i, err)
				}
			}
		}
		for _, id := range []string{"", "proc_", "../x"} {
			_, err := t.s.KillJob(t.Context(), id)
			testbed.Equal(t, errors.Is(err, berth.ErrNotFound), true)
		}
	},
}

func TestJobs(t *testing.T) {
	testbed.Each(t, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.Set("docker_env", `{"API_KEY": "configured-secret"}`)
		s := fixture.Open("")
		for name, test := range jobCases {
			t.Run(name, func(t *testing.T) { test(jobFixture{t, s}, fixture.For(t)) })
		}
		t.Run("logs, codes and keys outlast a restart", func(t *testing.T) {
			j := jobFixture{t, s}
			ended := j.startJob(berth.JobSpec{Key: "ended", Text: "echo one; exit 3"})
			j.waitForJob(ended)
			running := j.startJob(berth.JobSpec{Text: "trap 'exit 0' TERM; echo two; sleep 600 & wait"})
			j.waitForOutput(running, "two")
			testbed.Must(t, s.Stop(t.Context()))
			testbed.Equal(t, j.startJob(berth.JobSpec{Key: "ended", Text: "echo again"}), ended)
			for id, expected := range map[string]string{ended: "one\nexited3", running: "two\nlost-1"} {
				log := j.waitForJob(id)
				testbed.Equal(t, fmt.Sprint(log.Text, log.Job.State, log.Job.ExitCode), expected)
			}
		})
	})
}
