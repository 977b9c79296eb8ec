package sandbox

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"time"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/wire"
)

// jobListTimeout is how long a reader of the audit record waits for the sandbox.
const jobListTimeout = 3 * time.Second

// ReadAudit returns the audit record of a sandbox, which may have been removed.
func (i Inspector) ReadAudit(query audit.Query) ([]audit.Event, error) {
	log := i.client.Auditor.log
	events, err := log.Read(query)
	if i.recordUnseenJobEnds(events) {
		events, err = log.Read(query)
	}
	if errors.Is(err, fs.ErrNotExist) {
		_, err = i.client.Identity.ReadExisting()
	}
	return events, err
}

// recordUnseenJobEnds asks a running sandbox about the jobs whose end events lack, and reports whether it recorded any.
func (i Inspector) recordUnseenJobEnds(events []audit.Event) (hasRecorded bool) {
	unfinishedIDs := map[string]bool{}
	for _, event := range events {
		words := strings.Fields(event.Detail)
		if event.Action == "job" && event.ExitCode == nil && event.Error == "" && len(words) > 0 {
			unfinishedIDs[words[len(words)-1]] = true // the job's id comes last
		}
	}
	if len(unfinishedIDs) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), jobListTimeout)
	defer cancel()
	session, err := i.client.openPassiveSession(ctx, nil)
	if err != nil {
		return false
	}
	defer func() { _ = session.Conn.Close() }()
	jobs, _ := wire.JobList.Call(ctx, session.Conn, wire.None{}) // without them, the record is returned as it is
	for _, job := range jobs {
		if unfinishedIDs[job.ID] && job.State != wire.JobRunning {
			i.client.Auditor.RecordJobEnd(job)
			hasRecorded = true
		}
	}
	return hasRecorded
}
