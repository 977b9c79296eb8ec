package api

import (
	"cmp"
	"errors"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
)

const (
	defaultLogPage     = 1 << 20
	defaultWaitTimeout = time.Minute
)

func listJobRoutes() []route {
	const jobs = "/sandboxes/{task}/jobs"
	return append([]route{
		newRoute("GET "+jobs, "listJobs", "List a sandbox's jobs, the oldest first", withSandbox(listJobs)),
		newRoute("POST "+jobs, "startJob", "Start a job from a shell's state", withSandbox(startJob)).withCreatedStatus(),
		newRoute("GET "+jobs+"/{job}", "getJob", "Describe a job", withSandbox(getJob)),
		newRoute("GET "+jobs+"/{job}/log", "getJobLog", "Read a page of a job's log", withSandbox(getJobLog)),
		newRoute("GET "+jobs+"/{job}/follow", "followJob", "Follow a job's log until it ends; an event's id is the offset after it",
			withSandbox(followJob)).
			withEvents(map[string]any{"output": output{}, "exit": berth.Job{}}),
		newRoute("POST "+jobs+"/{job}/wait", "waitJob", "Wait for a job to end, or to write a line", withSandbox(waitJob)),
		newRoute("POST "+jobs+"/{job}/input", "writeJob", "Write the body to a job's input", withSandbox(writeJob)).
			withRequestType(binaryMediaType),
		newRoute("POST "+jobs+"/{job}/kill", "killJob", "End every process of a job", withSandbox(killJob)),
	}, listJobControlRoutes()...)
}

func (c *call) getJobID() string { return c.r.PathValue("job") }

type jobList struct {
	Jobs []berth.Job `json:"jobs"`
}

func listJobs(c *call, s *berth.Sandbox, _ none) (jobList, error) {
	jobs, err := s.Jobs(c.ctx)
	return jobList{ensureNonNil(jobs)}, err
}

type newJob struct {
	Command        string            `json:"command" doc:"Shell text. Either this or args is needed."`
	Args           []string          `json:"args" doc:"A program and its arguments, to run without a shell and with a separate stderr."`
	Tag            string            `json:"tag" doc:"The id tag:TAG names the newest job with this tag, as pid:PID does by its PID."`
	Ephemeral      bool              `json:"ephemeral" doc:"Write nothing to disk: keep 64 KiB of the log, until 30 seconds after its end."`
	Rows           int               `json:"rows" doc:"Of the terminal."`
	Cols           int               `json:"cols"`
	Shell          string            `json:"shell" doc:"The shell whose state the job starts from."`
	Workdir        string            `json:"workdir"`
	User           string            `json:"user" doc:"NAME or UID, with an optional :GROUP, in place of the sandbox's own user."`
	Restart        bool              `json:"restart" doc:"Make it a service, which starts again after a failure, stop, restore or fork."`
	Key            string            `json:"key" doc:"If a job has this key, it is returned and nothing starts."`
	Env            map[string]string `json:"env" doc:"Variables for this job alone."`
	Stdin          *string           `json:"stdin" doc:"The whole input. Without it, the input stays open."`
	PTY            bool              `json:"pty" doc:"Run it on a terminal."`
	TimeoutSeconds float64           `json:"timeout_seconds" doc:"0, the default, is no limit."`
}

func startJob(c *call, s *berth.Sandbox, in newJob) (berth.Job, error) {
	timeout, err := parseSeconds("timeout_seconds", in.TimeoutSeconds)
	if in.Command == "" && len(in.Args) == 0 {
		err = newInvalidError("the field command is required, or else args")
	}
	if err != nil {
		return berth.Job{}, err
	}
	spec := berth.JobSpec{
		Text: in.Command, Shell: in.Shell, Workdir: in.Workdir, User: in.User, Key: in.Key, Env: in.Env, PTY: in.PTY,
		Timeout: timeout, Restart: in.Restart, Args: in.Args, Tag: in.Tag, Ephemeral: in.Ephemeral, Rows: in.Rows, Cols: in.Cols,
	}
	if in.Stdin != nil {
		spec.Stdin = append([]byte{}, *in.Stdin...)
	}
	return s.StartJob(c.ctx, spec)
}

func getJob(c *call, s *berth.Sandbox, _ none) (berth.Job, error) { return s.Job(c.ctx, c.getJobID()) }
func killJob(c *call, s *berth.Sandbox, _ none) (berth.Job, error) {
	return s.KillJob(c.ctx, c.getJobID())
}

type logPosition struct {
	Offset   int64    `query:"offset" doc:"In bytes. A negative one counts from the end."`
	Encoding encoding `query:"encoding" enum:"utf-8,base64"`
}

type logQuery struct {
	logPosition
	Limit int `query:"limit" doc:"In bytes: 1 MiB by default, 16 MiB at most."`
}

type logPage struct {
	Job        berth.Job `json:"job"`
	Text       string    `json:"text" doc:"stdout and stderr in the order written, masked."`
	NextOffset int64     `json:"next_offset"`
	Skipped    int64     `json:"skipped_bytes" doc:"What was asked for, and the log no longer holds."`
}

func encodeLogPage(log berth.JobLog, e encoding) logPage {
	if e != base64Encoding {
		log = manager.TrimPartialRune(log)
	}
	return logPage{log.Job, e.encode(log.Text), log.Next, log.Skipped}
}

func getJobLog(c *call, s *berth.Sandbox, in logQuery) (logPage, error) {
	if in.Limit < 0 {
		return logPage{}, newInvalidError("limit is %d, and cannot be negative", in.Limit)
	}
	if err := in.Encoding.check(); err != nil {
		return logPage{}, err
	}
	log, err := s.JobLog(c.ctx, c.getJobID(), in.Offset, max(cmp.Or(in.Limit, defaultLogPage), 4))
	return encodeLogPage(log, in.Encoding), err
}

// outputDetector fails at the first output, so that following a log only waits for some.
type outputDetector struct{}

var errOutputAvailable = errors.New("there is output")

func (outputDetector) Write([]byte) (int, error) { return 0, errOutputAvailable }

// followJob reads by pages, since only a page tells its offset when output has been dropped.
func followJob(c *call, s *berth.Sandbox, in logPosition) (writtenResponse, error) {
	if err := in.Encoding.check(); err != nil {
		return writtenResponse{}, err
	}
	ctx := c.newDrainContext()
	events := c.newStream()
	offset := c.getLastEventID(in.Offset)
	for isFirstPage := true; ; isFirstPage = false {
		log, err := s.JobLog(ctx, c.getJobID(), offset, defaultLogPage)
		page := encodeLogPage(log, in.Encoding)
		offset = page.NextOffset
		if err == nil && page.Text != "" {
			err = events.send("output", offset, output{page.Text})
		} else if err == nil && isFirstPage {
			events.open()
		}
		if err == nil && !log.Job.Running() && offset >= log.Job.LogSize {
			return writtenResponse{}, events.end(events.send("exit", offset, log.Job))
		}
		if err == nil && log.Next >= log.Job.LogSize {
			_, err = s.FollowJob(ctx, c.getJobID(), log.Next, outputDetector{})
		}
		if err != nil && !errors.Is(err, errOutputAvailable) {
			return writtenResponse{}, events.end(err)
		}
	}
}

type wait struct {
	Pattern        string  `json:"pattern" doc:"Also return when a line of the log matches this regular expression."`
	Offset         int64   `json:"offset" doc:"Where in the log to start looking."`
	TimeoutSeconds float64 `json:"timeout_seconds" doc:"Return after this long, and leave the job running: 60 by default."`
}

type waited struct {
	Job        berth.Job `json:"job"`
	Matched    bool      `json:"matched"`
	Line       string    `json:"line,omitempty" doc:"The line that matched."`
	NextOffset int64     `json:"next_offset,omitempty" doc:"The offset after that line."`
}

func waitJob(c *call, s *berth.Sandbox, in wait) (waited, error) {
	timeout, err := parseSeconds("timeout_seconds", in.TimeoutSeconds)
	if err != nil {
		return waited{}, err
	}
	request := manager.WaitRequest{JobID: c.getJobID(), Pattern: in.Pattern, Offset: in.Offset, Timeout: cmp.Or(timeout, defaultWaitTimeout)}
	result, err := manager.WaitForJob(c.newDrainContext(), s, request)
	if _, isPatternError := errors.AsType[*manager.PatternError](err); isPatternError {
		return waited{}, newInvalidError("pattern: %v", err)
	}
	if result.TimedOut {
		result.Job, err = s.Job(c.ctx, c.getJobID())
	}
	return waited{Job: result.Job, Matched: result.Matched, Line: result.Line, NextOffset: result.NextOffset}, err
}

type input struct {
	Close bool `query:"close" doc:"Then end the input."`
}

func writeJob(c *call, s *berth.Sandbox, in input) (_ none, err error) {
	if c.r.ContentLength != 0 || !in.Close {
		err = s.WriteJob(c.ctx, c.getJobID(), uploadBody{c.r})
	}
	if err == nil && in.Close {
		err = s.CloseJobInput(c.ctx, c.getJobID())
	}
	return none{}, err
}
