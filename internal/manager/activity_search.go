package manager

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/clip"
	"github.com/berth/berth/internal/wire"
)

const (
	// auditGrowthFactor is how many times more events each attempt of SearchAudit reads.
	auditGrowthFactor = 16
	logSearchPageSize = 4 << 20
	maxLogMatches     = 500
	maxLogMatchLength = 2000
	// maxSearchedLineLength is the length at which SearchJobLog splits a line that has no end yet.
	maxSearchedLineLength = 1 << 20
)

// AuditSearch filters and pages an audit record. Its words match every text of an event.
type AuditSearch struct {
	SearchQuery
	Kind  string `query:"kind" doc:"command, file, network or lifecycle."`
	Until string `query:"until" doc:"An RFC 3339 time. Later events are omitted, so that they do not shift the pages."`
}

// AuditPage is a page of an AuditSearch.
type AuditPage struct {
	Events []berth.AuditEvent `json:"events" doc:"The newest first."`
	More   bool               `json:"more"`
}

// SearchAudit reads only as much of the record's end as the page needs.
func (m *Manager) SearchAudit(address Address, search AuditSearch) (AuditPage, error) {
	start, end, err := search.getRange()
	if err != nil {
		return AuditPage{}, err
	}
	until, err := time.Parse(time.RFC3339Nano, search.Until)
	if search.Until != "" && err != nil {
		return AuditPage{}, wire.Errorf(wire.Invalid, "until must be an RFC 3339 time, and is %.80q", search.Until)
	}
	options, err := m.BuildOptions(address)
	if err != nil {
		return AuditPage{}, err
	}
	for query := (berth.AuditQuery{Kinds: strings.Fields(search.Kind), Last: end + 1}); ; query.Last *= auditGrowthFactor {
		events, err := berth.Audit(options, query)
		if err != nil {
			return AuditPage{}, err
		}
		isWholeRecord := len(events) < query.Last
		events = slices.DeleteFunc(events, func(event berth.AuditEvent) bool {
			return search.Until != "" && event.Time.After(until) ||
				!containsWords(search.Search, event.Action, event.Subject, event.Detail, event.Error)
		})
		if isWholeRecord || len(events) > end {
			slices.Reverse(events)
			return AuditPage{Events: slicePage(events, start, end), More: len(events) > end}, nil
		}
	}
}

// JobSearch filters and pages a sandbox's jobs. Its words match the id, the command and the state.
type JobSearch struct {
	SearchQuery
	Running bool `query:"running" doc:"Only those that are running."`
}

// JobMatches is a page of a JobSearch.
type JobMatches struct {
	Jobs  []berth.Job `json:"jobs" doc:"The running ones first, and then the newest."`
	Total int         `json:"total"`
}

// SearchJobs lists the jobs of client that match search.
func SearchJobs(ctx context.Context, client *berth.Sandbox, search JobSearch) (JobMatches, error) {
	start, end, err := search.getRange()
	if err != nil {
		return JobMatches{}, err
	}
	jobs, err := client.Jobs(ctx)
	var running, ended []berth.Job
	for _, job := range slices.Backward(jobs) {
		switch {
		case !containsWords(search.Search, job.ID, job.Command, string(job.State)):
		case job.Running():
			running = append(running, job)
		case !search.Running:
			ended = append(ended, job)
		}
	}
	return JobMatches{Jobs: slicePage(slices.Concat(running, ended), start, end), Total: len(running) + len(ended)}, err
}

// LogMatches are the lines of a job's log that contain some words.
type LogMatches struct {
	Lines []string `json:"lines" doc:"The last 500, each cut to 2,000 bytes."`
	Total int      `json:"total"`
}

func (m *LogMatches) addLines(text, search string) {
	for line := range strings.Lines(text) {
		if containsWords(search, line) {
			line = strings.TrimRight(line, "\r\n")
			m.Lines = append(m.Lines[max(0, len(m.Lines)+1-maxLogMatches):], strings.Clone(clip.Head(line, maxLogMatchLength)))
			m.Total++
		}
	}
}

// SearchJobLog searches all that a job has written when the call begins.
func SearchJobLog(ctx context.Context, client *berth.Sandbox, jobID, search string) (LogMatches, error) {
	matches := LogMatches{Lines: []string{}}
	job, err := client.Job(ctx, jobID)
	if err != nil {
		return matches, err
	}
	partialLine := ""
	for offset := int64(0); offset < job.LogSize; {
		page, err := client.JobLog(ctx, jobID, offset, logSearchPageSize)
		if err != nil {
			return matches, err
		}
		if page.Next <= offset {
			break
		}
		offset = page.Next
		text := partialLine + page.Text
		splitIndex := strings.LastIndexByte(text, '\n') + 1
		if len(text)-splitIndex > maxSearchedLineLength {
			splitIndex = len(text)
		}
		matches.addLines(text[:splitIndex], search)
		partialLine = text[splitIndex:]
	}
	matches.addLines(partialLine, search)
	return matches, nil
}
