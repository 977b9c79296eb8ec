package manager

import (
	"context"
	"errors"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth/berth"
)

// fakeJob has written "ready", and exits after a minute.
type fakeJob struct{}

var exitedJob = berth.Job{State: berth.JobExited, ExitCode: 3}

func (fakeJob) WaitJob(ctx context.Context, _ string) (berth.Job, error) {
	select {
	case <-time.After(time.Minute):
		return exitedJob, nil
	case <-ctx.Done():
		return berth.Job{}, ctx.Err()
	}
}

func (f fakeJob) WaitJobOutput(ctx context.Context, id string, offset int64, pattern *regexp.Regexp) (berth.JobLog, bool, error) {
	if offset == 0 && pattern.MatchString("ready") {
		return berth.JobLog{Text: "ready", Next: 6}, true, nil
	}
	job, err := f.WaitJob(ctx, id)
	return berth.JobLog{Job: job, Next: 6}, false, err
}

func TestWaitForJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for request, expected := range map[WaitRequest]WaitResult{
			{}:                                       {Job: exitedJob},
			{Timeout: time.Second}:                   {TimedOut: true},
			{Pattern: "rea"}:                         {Matched: true, Line: "ready", NextOffset: 6},
			{Pattern: "rea", Offset: 6}:              {Job: exitedJob},
			{Pattern: "other", Timeout: time.Second}: {TimedOut: true},
		} {
			result, err := WaitForJob(t.Context(), fakeJob{}, request)
			requireNoError(t, err)
			assertEqual(t, result, expected)
		}
	})
}

func TestWaitForJobErrors(t *testing.T) {
	_, err := WaitForJob(t.Context(), fakeJob{}, WaitRequest{Pattern: "("})
	_, isPatternError := errors.AsType[*PatternError](err)
	assertEqual(t, isPatternError, true)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = WaitForJob(ctx, fakeJob{}, WaitRequest{Timeout: time.Hour})
	assertEqual(t, errors.Is(err, context.Canceled), true)
}

func TestTrimPartialRune(t *testing.T) {
	const partial = "a\xe8\xaa"
	for _, test := range []struct {
		job            berth.Job
		text, expected string
	}{
		{berth.Job{State: berth.JobRunning, LogSize: 3}, partial, "a"},
		{berth.Job{State: berth.JobExited, LogSize: 4}, partial, "a"},
		{berth.Job{State: berth.JobExited, LogSize: 3}, partial, partial},
		{berth.Job{State: berth.JobExited, LogSize: 4}, partial[1:], partial[1:]}, // an empty page would never advance
	} {
		page := TrimPartialRune(berth.JobLog{Job: test.job, Text: test.text, Next: int64(len(test.text))})
		assertEqual(t, page.Text, test.expected)
		assertEqual(t, page.Next, int64(len(test.expected)))
	}
}
