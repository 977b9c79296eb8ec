package berth

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/berth/berth/internal/clip"
	"github.com/berth/berth/internal/wire"
)

// maxLogPage is the most that JobLog returns.
const maxLogPage = 16 << 20

var errLongLog = fmt.Errorf("%w: the guest sent more log bytes than the requested limit", wire.ErrProtocol)

// JobLog is a part of a job's log: its stdout and stderr in the order written, masked.
type JobLog struct {
	Job  Job
	Text string
	// Next is the offset after Text, for the next read.
	Next int64
	// Skipped counts the requested bytes that the log had dropped.
	Skipped int64
}

// JobLog reads up to limit bytes of a job's log, or all if that is 0. A negative
// offset counts from the end.
func (s *Sandbox) JobLog(ctx context.Context, id string, offset int64, limit int) (JobLog, error) {
	return s.readLogPage(ctx, wire.JobLogRequest{ID: id, Offset: offset, Limit: int64(min(cmp.Or(max(limit, 0), maxLogPage), maxLogPage))})
}

func (s *Sandbox) readLogPage(ctx context.Context, req wire.JobLogRequest) (JobLog, error) {
	var page strings.Builder
	log, err := s.copyLog(ctx, req, &clip.Writer{W: &page, RemainingBytes: req.Limit, LimitErr: errLongLog})
	log.Text = page.String()
	return log, err
}

func (s *Sandbox) copyLog(ctx context.Context, req wire.JobLogRequest, w io.Writer) (JobLog, error) {
	res, err := callMethod(ctx, s, wire.JobLog, req, wire.IO{Stdout: w})
	s.client.Auditor.RecordJobEnd(res.Job)
	return JobLog{Job: convertJob(res.Job), Next: res.Next, Skipped: res.Skipped}, cmp.Or(ctx.Err(), err)
}

// FollowJob copies a job's log to w, from an offset until the job has ended. The
// result has no Text. Canceling ctx leaves the job running.
func (s *Sandbox) FollowJob(ctx context.Context, id string, offset int64, w io.Writer) (JobLog, error) {
	return s.copyLog(ctx, wire.JobLogRequest{ID: id, Offset: offset, Follow: true}, w)
}

// WaitJobOutput returns when a line of the job's log, from offset on, matches the
// pattern, or else when the job has ended. A line need not be finished, so a
// prompt matches. The result's Text is that line, and Next the offset after it.
// The output of a service's earlier runs is skipped, so a line that said it was ready before a restart does not match.
func (s *Sandbox) WaitJobOutput(
	ctx context.Context, id string, offset int64, pattern *regexp.Regexp,
) (log JobLog, matched bool, err error) {
	const page, maxLine = 1 << 20, 64 << 10
	var unfinished []byte
	for isFirstPage := true; ; isFirstPage = false {
		log, err = s.readLogPage(ctx, wire.JobLogRequest{ID: id, Offset: offset, Limit: page, Await: true, SkipEarlierRuns: isFirstPage})
		if err != nil || log.Text == "" && !log.Job.Running() {
			return log, false, err
		}
		if log.Skipped > 0 {
			unfinished = nil
		}
		text := slices.Concat(unfinished, []byte(log.Text))
		rest := len(text)
		for line := range bytes.Lines(text) {
			rest -= len(line)
			if line = bytes.TrimRight(line, "\r\n"); pattern.Match(line) {
				log.Text = string(line)
				log.Next -= int64(rest)
				return log, true, nil
			}
		}
		id = log.Job.ID
		offset = log.Next
		unfinished = text[max(bytes.LastIndexByte(text, '\n')+1, len(text)-maxLine):]
	}
}
