package berth

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// JobState says whether a job runs, or why it ended.
type JobState string

// The states of a job.
const (
	JobRunning JobState = wire.JobRunning
	JobExited  JobState = wire.JobExited
	// JobKilled means that KillJob or its timeout killed the job.
	JobKilled JobState = wire.JobKilled
	// JobLost means that the sandbox stopped while the job ran. Its ExitCode is -1.
	JobLost JobState = wire.JobLost
)

// JobSpec is shell text or a program to run in the background.
type JobSpec struct {
	// Text is at most 8 MiB, together with Stdin.
	Text string
	// Shell names the shell whose state the job starts from, and does not change.
	Shell string
	// Workdir defaults to that shell's working directory.
	Workdir string
	// User is as in Command. The other calls find the jobs of every user.
	User string
	// Key, if set, makes starting idempotent: when a job has this key, running or
	// not, StartJob returns it and starts nothing. Killing a service releases its key. It is at most 256 bytes.
	Key string
	// Env holds variables for this job alone, which are never written to disk, except those of a service that are no secret.
	// Those whose names look secret, such as API_TOKEN, are masked in the log.
	Env map[string]string
	// Stdin, unless nil, is the whole input. Otherwise the input stays open for WriteJob.
	Stdin []byte
	// PTY runs the job on a terminal of 30 rows and 120 columns.
	PTY bool
	// Timeout, if positive, kills the job after this long.
	Timeout time.Duration
	// Restart makes the job a service, which excludes Stdin and Timeout. Until KillJob, it starts again with backoff
	// when it exits with a code other than 0, and whenever the sandbox starts, as after a stop, a restore or a fork.
	Restart bool
	// Args, in place of Text and Shell, are a program and its arguments. It runs without a shell or any shell's
	// state, in the sandbox's own environment and directory, and a JobStream gets its stderr separately. It excludes Restart.
	Args []string
	// Tag is a name for SelectJobByTag, of at most 256 bytes. Unlike Key, it need not be unique.
	Tag string
	// Rows and Cols, if set, are the size of the terminal that PTY makes.
	Rows, Cols int
	// Ephemeral writes nothing to the sandbox's disk, and excludes Key and Restart. The log holds the last
	// 64 KiB, and the job is deleted 30 seconds after its end, or sooner once 64 more such jobs have ended.
	Ephemeral bool
	// WaitForOutput delays the end of a job without a terminal until its descendants have
	// closed its output too, or it gets SIGTERM or SIGKILL from Berth. It excludes Restart.
	WaitForOutput bool
	// KeepDescendants makes Timeout send SIGKILL to the job's own process alone.
	KeepDescendants bool
}

// Job is a job's status. Jobs belong to the sandbox: any client finds them,
// and their logs and exit codes outlast its restarts. Calls name a job by its ID
// or any unique start of that, or by "pid:PID" or "tag:TAG".
type Job struct {
	ID  string `json:"id"`
	Key string `json:"key,omitempty"`
	// Command is the first 500 bytes of the job's text, masked.
	Command string `json:"command"`
	Cwd     string `json:"cwd"`
	// PID is as the sandbox sees it.
	PID   int      `json:"pid"`
	PTY   bool     `json:"pty"`
	State JobState `json:"state"`
	// ExitCode is -1 while the job runs, and ExitTimeout after its timeout.
	ExitCode int       `json:"exit_code"`
	TimedOut bool      `json:"timed_out"`
	Started  time.Time `json:"started"`
	Ended    time.Time `json:"ended,omitzero"`
	// LogSize is the offset of the log's end.
	LogSize int64 `json:"log_bytes"`
	// Dropped counts the output that the log no longer holds. It keeps the last 16 MiB at most.
	Dropped int64 `json:"dropped_bytes"`
	// Refused is the part of Dropped lost to a full disk. It leaves gaps in the log.
	Refused int64 `json:"refused_bytes,omitempty"`
	// User is empty for the sandbox's own user.
	User string `json:"user,omitempty"`
	// Restart marks a service, and Restarts counts its runs after the first.
	Restart  bool `json:"restart,omitempty"`
	Restarts int  `json:"restarts,omitempty"`
	// Restarting means that a service is between two runs. Its State stays JobRunning.
	Restarting bool `json:"restarting,omitempty"`
	// Attachable marks a job that StartTerminalJob has started. Attached means that a client has its terminal.
	Attachable bool `json:"attachable,omitempty"`
	Attached   bool `json:"attached,omitempty"`
	// Tag and Ephemeral are as in JobSpec. HasArgs means that the job was started with JobSpec.Args.
	Tag       string `json:"tag,omitempty"`
	Ephemeral bool   `json:"ephemeral,omitempty"`
	HasArgs   bool   `json:"has_args,omitempty"`
	// Signal names the signal that ended the job's own process, such as SIGKILL, if one did.
	Signal string `json:"signal,omitempty"`
}

// Running reports whether the job is running.
func (j Job) Running() bool { return j.State == JobRunning }

func convertJob(j wire.Job) Job {
	if j.State == wire.JobRunning {
		j.ExitCode = -1
	}
	return Job{
		ID: j.ID, Key: j.Key, Command: j.Command, Cwd: j.Cwd, PID: j.PID, PTY: j.PTY, State: JobState(j.State), ExitCode: j.ExitCode,
		TimedOut: j.TimedOut, Started: j.Started, Ended: j.Ended, LogSize: j.LogEnd, Dropped: j.LogStart + j.LogLost, Refused: j.LogLost,
		User: j.User, Restart: j.Restart, Restarts: j.Restarts, Restarting: j.IsRestarting, Attachable: j.Attachable, Attached: j.IsAttached,
		Tag: j.Tag, Ephemeral: j.Ephemeral, HasArgs: j.HasArgs, Signal: j.Signal,
	}
}

// buildRequest checks spec, and returns its request and what the audit record holds of it.
func (spec JobSpec) buildRequest() (req wire.JobStartRequest, command sandbox.Command, err error) {
	text := spec.Text + strings.Join(spec.Args, " ") // quoting could change a secret, so that it is not masked
	if size := len(text) + len(spec.Stdin); size > wire.MaxCommand {
		return req, command, wire.Errorf(wire.TooLarge, "the job's text and input are %d bytes, and the limit is %d", size, wire.MaxCommand)
	}
	if !utf8.ValidString(spec.Key) || !utf8.ValidString(spec.Tag) {
		return req, command, wire.Errorf(wire.Invalid, "the job's key %.80q and tag %.80q must be UTF-8", spec.Key, spec.Tag)
	}
	req = wire.JobStartRequest{
		Text: []byte(spec.Text), Shell: spec.Shell, Workdir: spec.Workdir, Key: spec.Key, Stdin: spec.Stdin, PTY: spec.PTY,
		Timeout: spec.Timeout, Restart: spec.Restart, Tag: spec.Tag, Ephemeral: spec.Ephemeral,
		WaitForOutput: spec.WaitForOutput, KeepDescendants: spec.KeepDescendants,
	}
	for _, arg := range spec.Args {
		req.Args = append(req.Args, []byte(arg))
	}
	if spec.Rows != 0 || spec.Cols != 0 {
		req.Size = new(newTerminalSize(spec.Rows, spec.Cols))
	}
	env, err := convertVariables(spec.Env)
	if err != nil {
		return req, command, err
	}
	req.Env = env
	command = sandbox.Command{
		Action: "job", Text: text, Shell: spec.Shell, Workdir: spec.Workdir, User: spec.User,
		RejectMasks: true, Secrets: secret.FromVariables(req.Env),
	}
	return req, command, nil
}

// StartJob starts a job, which outlives the client.
func (s *Sandbox) StartJob(ctx context.Context, spec JobSpec) (Job, error) {
	req, command, err := spec.buildRequest()
	if err != nil {
		return Job{}, err
	}
	var res wire.JobStartResult
	err = s.client.WithCommand(ctx, command, func(session *sandbox.GuestSession, recordResult sandbox.RecordResult) (err error) {
		req.Env = session.OmitSecrets(req.Env)
		res, err = wire.JobStart.WithUser(spec.User).Call(ctx, session.Conn, req)
		detail := res.Job.ID
		if res.Job.Restart {
			detail += " (service)"
		}
		if res.Found {
			detail += " (started earlier)"
		}
		recordResult(audit.Event{Detail: detail}, err)
		return err
	})
	s.addNotices(res.Notices)
	return convertJob(res.Job), preferContextError(ctx, err)
}

// Jobs lists the running jobs and the last 2,000 that ended, the oldest first.
func (s *Sandbox) Jobs(ctx context.Context) ([]Job, error) {
	all, err := callMethod(ctx, s, wire.JobList, wire.None{}, wire.IO{})
	jobs := make([]Job, len(all))
	for i, j := range all {
		jobs[i] = convertJob(j)
	}
	return jobs, err
}

// Job returns one job, or ErrNotFound.
func (s *Sandbox) Job(ctx context.Context, id string) (Job, error) {
	return s.callJobMethod(ctx, wire.JobGet, wire.JobRef{ID: id})
}

// JobByKey returns the newest job that was started with a key, or ErrNotFound.
func (s *Sandbox) JobByKey(ctx context.Context, key string) (Job, error) {
	return s.callJobMethod(ctx, wire.JobGet, wire.JobRef{Key: key})
}

// WaitJob returns when the job has ended. Canceling ctx leaves the job running.
func (s *Sandbox) WaitJob(ctx context.Context, id string) (Job, error) {
	return s.callJobMethod(ctx, wire.JobWait, wire.JobRef{ID: id})
}

// KillJob kills every process that the job has started, with SIGTERM and after
// two seconds SIGKILL. For a job that has ended, it ends those left running. A service is not started again.
func (s *Sandbox) KillJob(ctx context.Context, id string) (Job, error) {
	j, err := s.callJobMethod(ctx, wire.JobKill, wire.JobRef{ID: id})
	if err == nil {
		s.client.Auditor.Record(audit.Event{Kind: audit.Command, Action: "kill", Subject: j.ID})
	}
	return j, err
}

func (s *Sandbox) callJobMethod(ctx context.Context, m wire.Method[wire.JobRef, wire.Job], ref wire.JobRef) (Job, error) {
	j, err := callMethod(ctx, s, m, ref, wire.IO{})
	s.client.Auditor.RecordJobEnd(j)
	return convertJob(j), err
}

// WriteJob copies r to the job's input, and returns when the job can read all of it.
func (s *Sandbox) WriteJob(ctx context.Context, id string, r io.Reader) error {
	_, err := callMethod(ctx, s, wire.JobWrite, wire.JobRef{ID: id}, wire.IO{Stdin: cmp.Or(r, io.Reader(strings.NewReader("")))})
	if !errors.Is(err, ErrNotFound) { // what is typed may be a password, so only the fact is recorded
		s.client.Auditor.Record(audit.Event{Kind: audit.Command, Action: "input", Subject: id})
	}
	return err
}

// CloseJobInput sends EOF to the job's stdin. On a terminal it types Ctrl-D.
func (s *Sandbox) CloseJobInput(ctx context.Context, id string) error {
	_, err := callMethod(ctx, s, wire.JobCloseInput, wire.JobRef{ID: id}, wire.IO{})
	return err
}
