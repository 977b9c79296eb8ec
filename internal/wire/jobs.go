package wire

import "time"

// The methods of jobs: commands that belong to the sandbox, and not to a call.
const (
	// JobStart starts a job, or returns the one that has the request's key.
	JobStart Method[JobStartRequest, JobStartResult] = "job.start"
	// JobList returns every job, the oldest first.
	JobList Method[None, []Job] = "job.list"
	// JobGet returns one job.
	JobGet Method[JobRef, Job] = "job.get"
	// JobLog sends part of a job's log as the call's data.
	JobLog Method[JobLogRequest, JobLogResult] = "job.log"
	// JobWait returns when the job has ended.
	JobWait Method[JobRef, Job] = "job.wait"
	// JobWrite copies the call's data to the job's stdin.
	JobWrite Method[JobRef, None] = "job.write"
	// JobCloseInput closes the job's stdin.
	JobCloseInput Method[JobRef, None] = "job.close"
	// JobKill kills all that the job has started, also after the job itself has ended.
	JobKill Method[JobRef, Job] = "job.kill"
)

// MaxJobKey is the longest key of a job.
const MaxJobKey = 256

// The states of a job.
const (
	JobRunning = "running"
	JobExited  = "exited"
	JobKilled  = "killed"
	// JobLost means that the sandbox stopped while the job ran.
	JobLost = "lost"
)

// JobStartRequest describes a job.
type JobStartRequest struct {
	Text    []byte `json:"text"`
	Shell   string `json:"shell,omitempty"`
	Workdir string `json:"workdir,omitempty"`
	Key     string `json:"key,omitempty"`
	// Env is for this job alone, and is stored only with Restart, without its secrets.
	Env     []Variable    `json:"env,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
	PTY     bool          `json:"pty,omitempty"`
	// Stdin is the whole input, unless it is nil.
	Stdin []byte `json:"stdin"`
	// Restart makes the job a service. It excludes Timeout and Stdin.
	Restart bool `json:"restart,omitempty"`
	// Args, in place of Text and Shell, are a program and its arguments. It has no shell's state, and a stderr of its own.
	Args [][]byte `json:"args,omitempty"`
	Tag  string   `json:"tag,omitempty"`
	// Size, if set, is the initial size of the terminal.
	Size *TerminalSize `json:"size,omitempty"`
	// Ephemeral keeps the job's record and the tail of its log in memory, and only until shortly after its end.
	Ephemeral bool `json:"ephemeral,omitempty"`
	// WaitForOutput delays the end of a job without a terminal until its descendants have closed its output too.
	WaitForOutput bool `json:"wait_for_output,omitempty"`
	// KeepDescendants makes Timeout send SIGKILL to the job's own process alone.
	KeepDescendants bool `json:"keep_descendants,omitempty"`
}

// JobStartResult is the job that a request led to.
type JobStartResult struct {
	Job Job `json:"job"`
	// Found means that the job had been started before.
	Found   bool     `json:"found,omitempty"`
	Notices []string `json:"notices,omitempty"`
}

// JobRef names a job by its key if there is one, else by its id, the start of that, or a selector; see IsSelector.
type JobRef struct {
	ID  string `json:"id,omitempty"`
	Key string `json:"key,omitempty"`
}

// Job is a job at one moment. The guest also stores it in this form.
type Job struct {
	ID  string `json:"id"`
	Key string `json:"key,omitempty"`
	// Command is the start of the job's text, masked.
	Command  string    `json:"command"`
	Cwd      string    `json:"cwd"`
	PID      int       `json:"pid"`
	PTY      bool      `json:"pty,omitempty"`
	State    string    `json:"state"`
	ExitCode int       `json:"exit_code"`
	TimedOut bool      `json:"timed_out,omitempty"`
	Started  time.Time `json:"started"`
	Ended    time.Time `json:"ended,omitzero"`
	// The log holds the offsets from LogStart up to LogEnd.
	LogStart int64 `json:"log_start,omitempty"`
	LogEnd   int64 `json:"log_end,omitempty"`
	// LogLost counts output that the disk refused, which has no offsets.
	LogLost int64 `json:"log_lost,omitempty"`
	// User is empty for the sandbox's own user.
	User string `json:"user,omitempty"`
	// Restart marks a service, and Restarts counts its runs after the first.
	Restart  bool `json:"restart,omitempty"`
	Restarts int  `json:"restarts,omitempty"`
	// IsRestarting means that a service in JobRunning is between two runs.
	IsRestarting bool `json:"restarting,omitempty"`
	// RunOffset is the offset in the log after the output of a service's earlier runs.
	RunOffset int64 `json:"run_offset,omitempty"`
	// Attachable marks a job that JobAttach has started. IsAttached means that a caller has its terminal.
	Attachable bool `json:"attachable,omitempty"`
	IsAttached bool `json:"attached,omitempty"`
	// Tag and Ephemeral are as in JobStartRequest. HasArgs means that the job was started with Args.
	Tag       string `json:"tag,omitempty"`
	Ephemeral bool   `json:"ephemeral,omitempty"`
	HasArgs   bool   `json:"has_args,omitempty"`
	// Signal names the signal that ended the job's own process, if one did.
	Signal string `json:"signal,omitempty"`
}

// JobLogRequest chooses a part of a log.
type JobLogRequest struct {
	JobRef
	// Offset counts from the end if it is negative.
	Offset int64 `json:"offset,omitempty"`
	// Limit, if positive, is the most bytes to send. They are then contiguous.
	Limit int64 `json:"limit,omitempty"`
	// Follow streams until the job has ended.
	Follow bool `json:"follow,omitempty"`
	// Await waits until there is something to send, or the job has ended.
	Await bool `json:"await,omitempty"`
	// SkipEarlierRuns starts at Job.RunOffset if that is later. A guest without it has no services.
	SkipEarlierRuns bool `json:"skip_earlier_runs,omitempty"`
}

// JobLogResult says which part was sent.
type JobLogResult struct {
	Job Job `json:"job"`
	// Next is the offset after the last byte sent.
	Next int64 `json:"next"`
	// Skipped counts the bytes that were asked for, and had been dropped.
	Skipped int64 `json:"skipped,omitempty"`
}
