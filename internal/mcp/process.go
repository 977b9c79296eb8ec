package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/clip"
	"github.com/berth/berth/internal/manager"
)

const (
	// waitTimeout is in seconds.
	waitTimeout = 180
	// defaultEndedCount is the default number of ended jobs in a list.
	defaultEndedCount = 20
	defaultLogLines   = 200
	// maxLogLine is the length from which a line of a log counts as several. As JSON it is under maxOutput.
	maxLogLine = 5_000
	// maxMatchedBytes is how much of the line that a wait matched is shown.
	maxMatchedBytes = 1000
)

type processArgs struct {
	Action    string  `json:"action" enum:"list,poll,log,wait,kill,write,submit,close"`
	SessionID string  `json:"session_id,omitempty" jsonschema:"From terminal or list; a unique prefix will do."`
	Data      string  `json:"data,omitempty" jsonschema:"write, submit: the input."`
	Pattern   string  `json:"pattern,omitempty" jsonschema:"wait: return once a line since the last input or match fits this regex."`
	Timeout   float64 `json:"timeout,omitempty" min:"0" jsonschema:"wait: seconds, default 180. The process runs on."`
	Offset    *int    `json:"offset,omitempty" min:"0" jsonschema:"log: lines to skip. Without it, the last lines. list: processes to skip."`
	Limit     int     `json:"limit,omitempty" min:"0" jsonschema:"log: lines, default 200. list: ended processes, default 20."`
}

// processInfo is a job as a model sees it.
type processInfo struct {
	SessionID string `json:"session_id,omitempty"`
	Status    string `json:"status,omitempty"`
	ExitCode  *int   `json:"exit_code,omitempty"`
	Command   string `json:"command,omitempty"`
	Cwd       string `json:"cwd,omitempty"`
	PID       int    `json:"pid,omitempty"`
	Uptime    int    `json:"uptime_seconds,omitempty"`
	Restarts  *int   `json:"restarts,omitempty"`
	Warning   string `json:"warning,omitempty"`
}

type processResult struct {
	processInfo
	Processes []processInfo `json:"processes,omitzero"`
	Output    *string       `json:"output,omitempty"`
	// Matched is the line that a wait was for.
	Matched    *string `json:"matched,omitempty"`
	TotalLines *int    `json:"total_lines,omitempty"`
	NextOffset int     `json:"next_offset,omitempty"`
	Dropped    int64   `json:"dropped_bytes,omitempty"`
	Written    int     `json:"bytes_written,omitempty"`
	Hint       string  `json:"hint,omitempty"`
}

// cursor is a client's read offset in a job's log.
type cursor struct{ delivered, searched int64 }

func (s *session) newProcessTool() Tool {
	return newSandboxTool(s, "process", "Manage background processes that terminal started, in this session or an earlier one. "+
		"poll: status and the output you have not seen. wait: the same, once it exits or prints pattern. log: page through its output. "+
		"write: send data to stdin. submit: data and Enter. close: end stdin. kill: end it and all its children. list: all of them.",
		EffectExecute, s.runProcessAction)
}

func newProcessInfo(j berth.Job) processInfo {
	p := processInfo{SessionID: j.ID, Status: string(j.State)}
	if j.ExitCode >= 0 {
		p.ExitCode = &j.ExitCode
	}
	if j.Restart {
		p.Restarts = &j.Restarts
	}
	if j.Restarting {
		p.Status = "restarting"
	}
	if j.Refused > 0 {
		p.Warning = fmt.Sprintf("Its output has gaps: %d bytes did not fit on the sandbox's disk.", j.Refused)
	}
	if j.Running() {
		p.Uptime = int(time.Since(j.Started).Seconds())
	}
	return p
}

func (s *session) runProcessAction(ctx context.Context, p sandboxContext, args processArgs) (res processResult, err error) {
	if args.Action == "list" {
		return listProcesses(ctx, p, cmp.Or(args.Limit, defaultEndedCount), *cmp.Or(args.Offset, new(0)))
	}
	if args.SessionID == "" {
		return res, fmt.Errorf(`%s needs a session_id; the action "list" shows them`, args.Action)
	}
	job, err := p.Job(ctx, args.SessionID)
	if err != nil {
		return res, err
	}
	res.processInfo = newProcessInfo(job)
	switch args.Action {
	case "poll":
		return s.pollProcess(ctx, p, job.ID, maxOutput)
	case "wait":
		return s.waitForProcess(ctx, p, job.ID, args)
	case "log":
		return readLogPage(ctx, p, job.ID, args)
	case "kill":
		if _, err = p.KillJob(ctx, job.ID); err != nil {
			return res, err
		}
		res, err = s.pollProcess(ctx, p, job.ID, maxOutput)
		if !job.Running() {
			res.Status = "already_exited"
		}
		return res, err
	case "close":
		return res, p.CloseJobInput(ctx, job.ID)
	case "submit":
		args.Data += map[bool]string{false: "\n", true: "\r"}[job.PTY]
	}
	if args.Data == "" {
		return res, errors.New(`write needs data; "submit" sends a bare Enter, and "close" ends the input`)
	}
	if err = p.CheckMasks(ctx, args.Data); err != nil {
		return res, err
	}
	s.advanceCursor(job.ID, cursor{searched: job.LogSize})
	limited, cancel := context.WithTimeout(ctx, convertSeconds(cmp.Or(args.Timeout, 30)))
	defer cancel()
	if err = p.WriteJob(limited, job.ID, strings.NewReader(args.Data)); errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("the process is not reading its input, so only a part of the data was sent")
	}
	res.Written = len(args.Data)
	return res, err
}

// advanceCursor moves a job's cursor forward, and returns it.
func (s *session) advanceCursor(id string, to cursor) cursor {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cursors[id] = cursor{max(s.cursors[id].delivered, to.delivered), max(s.cursors[id].searched, to.searched)}
	return s.cursors[id]
}

func listProcesses(ctx context.Context, p sandboxContext, ended, offset int) (processResult, error) {
	jobs, err := p.Jobs(ctx)
	res := processResult{Processes: []processInfo{}}
	for _, job := range slices.Backward(jobs) {
		if job.Running() || ended > 0 {
			info := newProcessInfo(job)
			info.Command = truncateMiddle(job.Command, maxLogLine)
			info.Cwd = p.MaskJob(job).Cwd
			info.PID = job.PID
			res.Processes = append(res.Processes, info)
		}
		if !job.Running() {
			ended--
		}
	}
	slices.Reverse(res.Processes)
	if ended < 0 {
		res.Hint = fmt.Sprintf("%d older processes have ended; raise limit to see them.", -ended)
	}
	listed := res.Processes[min(offset, len(res.Processes)):]
	FitResult(len(listed), func(count int) any {
		res.Processes = listed[:max(count, min(1, len(listed)))]
		res.NextOffset = 0
		if len(res.Processes) < len(listed) {
			res.NextOffset = offset + len(res.Processes)
		}
		return res
	})
	return res, err
}

// pollProcess returns the output that the client has not seen, truncated to maxSize bytes of JSON.
func (s *session) pollProcess(ctx context.Context, p sandboxContext, id string, maxSize int) (processResult, error) {
	log, err := p.JobLog(ctx, id, s.advanceCursor(id, cursor{}).delivered, 0)
	if err != nil {
		return processResult{}, err
	}
	log = manager.TrimPartialRune(log)
	text := log.Text
	s.advanceCursor(id, cursor{delivered: log.Next})
	res := processResult{processInfo: newProcessInfo(log.Job), Output: &text, Dropped: log.Skipped}
	if fitted := truncateMiddle(text, maxSize); fitted != text {
		res.Output = &fitted
		res.Hint = `The action "log" pages through all of it.`
	}
	if log.Job.State == berth.JobLost {
		res.Hint = "The sandbox stopped while this ran. Start it again if it is still needed."
	}
	return res, nil
}

func (s *session) waitForProcess(ctx context.Context, p sandboxContext, id string, args processArgs) (processResult, error) {
	result, err := manager.WaitForJob(ctx, p.Sandbox, manager.WaitRequest{
		JobID: id, Pattern: args.Pattern, Offset: s.advanceCursor(id, cursor{}).searched,
		Timeout: convertSeconds(cmp.Or(args.Timeout, waitTimeout)),
	})
	if _, isPatternError := errors.AsType[*manager.PatternError](err); isPatternError {
		return processResult{}, fmt.Errorf("pattern must be an RE2 regular expression: %w", err)
	}
	if err != nil {
		return processResult{}, err
	}
	matchedLine := clip.Head(result.Line, maxMatchedBytes)
	res, err := s.pollProcess(ctx, p, id, maxOutput-measureJSON(matchedLine))
	if result.Matched {
		s.advanceCursor(id, cursor{searched: result.NextOffset})
		res.Matched = &matchedLine
	}
	if !result.Matched && !result.TimedOut && args.Pattern != "" {
		res.Hint = strings.TrimSpace("It has ended, and no line matched the pattern. " + res.Hint)
	}
	if result.TimedOut && res.ExitCode == nil && res.Status != string(berth.JobLost) {
		res.Status = "timeout"
		res.Hint = "It is still running. Wait again, or kill it."
	}
	return res, err
}

func readLogPage(ctx context.Context, p sandboxContext, id string, args processArgs) (processResult, error) {
	log, err := p.JobLog(ctx, id, 0, 0)
	if err != nil {
		return processResult{}, err
	}
	text, next, total := slicePage(log.Text, args.Offset, cmp.Or(args.Limit, defaultLogLines))
	return processResult{
		processInfo: newProcessInfo(log.Job), Output: &text, TotalLines: &total, NextOffset: next, Dropped: log.Job.Dropped,
	}, nil
}

// slicePage takes up to limit lines, and maxOutput bytes of JSON: those after offset, or
// else the last. next is 0 at the end.
func slicePage(log string, offset *int, limit int) (text string, next, total int) {
	starts := []int32{0}
	for at := 0; at < len(log); {
		end := min(len(log), at+maxLogLine)
		if i := strings.IndexByte(log[at:end], '\n'); i >= 0 {
			end = at + i + 1
		} else if end < len(log) {
			end = len(clip.TrimPartialRune(log[:end]))
		}
		at = end
		starts = append(starts, int32(end)) //nolint:gosec // the size of a log is far below 2 GiB
	}
	total = len(starts) - 1
	countLines := func(available int, getPage func(lineCount int) string) int {
		return findLargest(min(limit, available), maxOutput, func(lineCount int) any {
			page := getPage(lineCount)
			return page[:min(len(page), maxOutput)] // A page of that length is too long already.
		})
	}
	from := total
	to := total
	if offset == nil {
		from -= countLines(total, func(lineCount int) string { return log[starts[to-lineCount]:] })
	} else {
		from = min(*offset, total)
		to = from + countLines(total-from, func(lineCount int) string { return log[starts[from]:starts[from+lineCount]] })
	}
	if to < total {
		next = to
	}
	return log[starts[from]:starts[to]], next, total
}
