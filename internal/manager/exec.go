package manager

import (
	"time"

	"github.com/berth/berth"
)

// ExecResult is the JSON of a command's result, in `berth exec --json` and over HTTP.
type ExecResult struct {
	Stdout   string `json:"stdout"`
	Stderr   string `json:"stderr"`
	ExitCode int    `json:"exit_code" doc:"124 after a timeout."`
	Cwd      string `json:"cwd" doc:"The shell's directory afterwards."`
	CallSummary
}

// CallSummary is what the results of a command and of a call in a code context both have, besides their output.
type CallSummary struct {
	DurationMS  int64    `json:"duration_ms"`
	TimedOut    bool     `json:"timed_out"`
	Truncated   bool     `json:"truncated"`
	Notices     []string `json:"notices" doc:"What Berth did or saw, such as a restart or a limit."`
	StdoutBytes int64    `json:"stdout_bytes"`
	StderrBytes int64    `json:"stderr_bytes"`
	StdoutPath  string   `json:"stdout_path,omitempty" doc:"A file in the sandbox with the truncated stream."`
	StderrPath  string   `json:"stderr_path,omitempty"`
}

// NewExecResult converts the library's result.
func NewExecResult(result berth.Result) ExecResult {
	return ExecResult{
		Stdout:      result.Stdout.Text,
		Stderr:      result.Stderr.Text,
		ExitCode:    result.ExitCode,
		Cwd:         result.Cwd,
		CallSummary: newCallSummary(result.Stdout, result.Stderr, result.Duration, result.TimedOut, result.Notices),
	}
}

func newCallSummary(stdout, stderr berth.Output, duration time.Duration, isTimedOut bool, notices []string) CallSummary {
	return CallSummary{
		DurationMS:  duration.Milliseconds(),
		TimedOut:    isTimedOut,
		Truncated:   stdout.Truncated || stderr.Truncated,
		Notices:     append([]string{}, notices...),
		StdoutBytes: stdout.Size,
		StderrBytes: stderr.Size,
		StdoutPath:  stdout.Path,
		StderrPath:  stderr.Path,
	}
}
