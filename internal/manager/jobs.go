package manager

import (
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/clip"
	"github.com/berth/berth/internal/wire"
)

// JobWaiter is the part of berth.Sandbox that WaitForJob calls.
type JobWaiter interface {
	WaitJob(ctx context.Context, id string) (berth.Job, error)
	WaitJobOutput(ctx context.Context, id string, offset int64, pattern *regexp.Regexp) (berth.JobLog, bool, error)
}

// WaitRequest is the condition that WaitForJob waits for.
type WaitRequest struct {
	JobID string
	// Pattern, if set, also ends the wait when a line of the log matches it, from Offset on.
	Pattern string
	Offset  int64
	// Timeout is no limit if 0. The job keeps running after it.
	Timeout time.Duration
}

// WaitResult is how a wait ended.
type WaitResult struct {
	// Job is not set if TimedOut, since reading it could block past the timeout.
	Job      berth.Job
	TimedOut bool
	Matched  bool
	// Line is the line that matched, and NextOffset the offset after it.
	Line       string
	NextOffset int64
}

// PatternError is a WaitRequest.Pattern that does not compile. Each front end adds the name of its own parameter.
type PatternError struct{ Err error }

func (e *PatternError) Error() string { return e.Err.Error() }
func (e *PatternError) Unwrap() error { return e.Err }

// WaitForJob returns when the job ends, a line matches, or the timeout expires. A timeout is not an error.
func WaitForJob(ctx context.Context, waiter JobWaiter, request WaitRequest) (WaitResult, error) {
	if request.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, request.Timeout)
		defer cancel()
	}
	result, err := waitForCondition(ctx, waiter, request)
	if errors.Is(err, context.DeadlineExceeded) {
		return WaitResult{TimedOut: true}, nil
	}
	return result, err
}

func waitForCondition(ctx context.Context, waiter JobWaiter, request WaitRequest) (WaitResult, error) {
	if request.Pattern == "" {
		job, err := waiter.WaitJob(ctx, request.JobID)
		return WaitResult{Job: job}, err
	}
	pattern, err := wire.CompilePattern(request.Pattern)
	if err != nil {
		return WaitResult{}, &PatternError{Err: err}
	}
	log, matched, err := waiter.WaitJobOutput(ctx, request.JobID, request.Offset, pattern)
	if !matched {
		return WaitResult{Job: log.Job}, err
	}
	return WaitResult{Job: log.Job, Matched: true, Line: log.Text, NextOffset: log.Next}, err
}

// TrimPartialRune leaves an incomplete UTF-8 sequence at the end of a page to the next page, if there can be one.
func TrimPartialRune(page berth.JobLog) berth.JobLog {
	complete := clip.TrimPartialRune(page.Text)
	if page.Job.Running() || complete != "" && page.Next < page.Job.LogSize {
		page.Next -= int64(len(page.Text) - len(complete))
		page.Text = complete
	}
	return page
}
