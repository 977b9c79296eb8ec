package wire

import (
	"strconv"
	"strings"
)

// The methods that control a job as a process.
const (
	// JobStream sends a job's output from the time of the call until the job ends: stdout as Data, and stderr as Stderr.
	// The guest first sends one Control message, the Job in JSON. The job outlives the call.
	JobStream Method[JobStreamRequest, JobStreamResult] = "job.stream"
	// JobSignal sends a signal to a job's own process.
	JobSignal Method[JobSignalRequest, Job] = "job.signal"
	// JobResize changes the size of a job's terminal.
	JobResize Method[JobResizeRequest, Job] = "job.resize"
	// JobProgram returns what a job with Args was started with, unmasked.
	JobProgram Method[JobRef, JobProgramResult] = "job.program"
)

// The prefixes of a JobRef.ID that selects the newest job with a PID or a tag.
const (
	JobPIDPrefix = "pid:"
	JobTagPrefix = "tag:"
)

// IsSelector reports whether the reference names a PID or a tag, which several jobs may share.
func (r JobRef) IsSelector() bool {
	return r.Key == "" && (strings.HasPrefix(r.ID, JobPIDPrefix) || strings.HasPrefix(r.ID, JobTagPrefix))
}

// MatchesSelector reports whether job has the PID or the tag that the reference names.
func (r JobRef) MatchesSelector(job Job) bool {
	return r.ID == JobPIDPrefix+strconv.Itoa(job.PID) || job.Tag != "" && r.ID == JobTagPrefix+job.Tag
}

// JobStreamRequest names the job, or describes one to start.
type JobStreamRequest struct {
	JobRef
	// Start, if set, starts a job, and the caller gets all of its output. It excludes Key and Restart.
	Start *JobStartRequest `json:"start,omitempty"`
	// Mask hides masked variables' values in the output.
	Mask bool `json:"mask,omitempty"`
}

// JobStreamResult is the job after its end.
type JobStreamResult struct {
	Job     Job      `json:"job"`
	Notices []string `json:"notices,omitempty"`
}

// JobSignalRequest holds a signal's name, such as SIGINT, since its number depends on the operating system.
type JobSignalRequest struct {
	JobRef
	Signal string `json:"signal"`
}

// JobResizeRequest holds a terminal's new size.
type JobResizeRequest struct {
	JobRef
	Size TerminalSize `json:"size"`
}

// JobProgramResult repeats the fields of a JobStartRequest.
type JobProgramResult struct {
	Args [][]byte   `json:"args"`
	Env  []Variable `json:"env,omitempty"`
}
