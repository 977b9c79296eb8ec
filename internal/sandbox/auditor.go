package sandbox

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// auditRetention is how long the audit record of a purged sandbox is kept, unless newer ones displace it.
const auditRetention = 30 * 24 * time.Hour

// Auditor writes one sandbox's audit record. Every event passes through recordWith, which masks it.
type Auditor struct {
	log audit.Log
	// baseDir holds the directories of the profile's sandboxes.
	baseDir string
	secrets *secret.Tracker
	notices *Notices
	// lastJobID is the job whose end was recorded last.
	lastJobID atomic.Pointer[string]
}

// Record appends an event. A failure is only a notice, so that a full disk can still
// be cleared from inside the sandbox.
func (a *Auditor) Record(event audit.Event) { a.recordWith(a.log.Append, event) }

func (a *Auditor) recordWith(appendEvent func(audit.Event) error, event audit.Event) {
	event.Subject = a.secrets.Mask(event.Subject)
	event.Detail = a.secrets.Mask(event.Detail)
	event.Error = a.secrets.Mask(event.Error)
	if err := appendEvent(event); err != nil && event.Kind != audit.Result {
		a.notices.Add("this is missing from the audit record: " + err.Error())
	}
}

// RecordLifecycle appends a lifecycle event.
func (a *Auditor) RecordLifecycle(action string, subject ...string) {
	a.Record(audit.Event{Kind: audit.Lifecycle, Action: action, Subject: strings.Join(subject, " ")})
	if action == "purge" || action == "expire" || action == "remove" { // a private sandbox may leave nothing to purge
		a.log.Expire(a.baseDir, time.Now().Add(-auditRetention))
	}
}

// RecordJobEnd appends how job has ended, if it has. A job outlives its client, so
// whoever sees its end records it. A second line for one job does no harm.
func (a *Auditor) RecordJobEnd(job wire.Job) {
	if job.ID == "" || job.State == wire.JobRunning {
		return
	}
	if previous := a.lastJobID.Swap(&job.ID); previous != nil && *previous == job.ID {
		return
	}
	event := audit.Event{Kind: audit.Result, ID: job.ID, ExitCode: &job.ExitCode, DurationMS: job.Ended.Sub(job.Started).Milliseconds()}
	if job.State == wire.JobLost {
		event.ExitCode = nil
		event.Error = "lost when the sandbox stopped"
	}
	a.Record(event)
}

// RecordResult appends how a command ended: with the exit code or detail in event, or with err.
type RecordResult func(event audit.Event, err error)

// recordCommand appends a command before it runs.
func (a *Auditor) recordCommand(appendEvent func(audit.Event) error, command Command) RecordResult {
	var details []string
	if command.Shell != "" && command.Shell != "default" {
		details = append(details, "shell="+command.Shell)
	}
	if command.Context != "" {
		details = append(details, "context="+command.Context)
	}
	if command.User != "" {
		details = append(details, "user="+command.User)
	}
	if command.Workdir != "" {
		details = append(details, "workdir="+command.Workdir)
	}
	id := strconv.FormatUint(rand.Uint64(), 36) //nolint:gosec // it only pairs two lines
	start := time.Now()
	text := command.Secrets.Mask(command.Text)
	detail := strings.Join(details, " ")
	a.recordWith(appendEvent, audit.Event{Kind: audit.Command, Action: command.Action, Subject: text, Detail: detail, ID: id})
	return func(event audit.Event, err error) {
		event.Kind = audit.Result
		event.ID = id
		event.DurationMS = time.Since(start).Milliseconds()
		if err != nil {
			event.ExitCode = nil
			event.Error = err.Error()
		}
		a.recordWith(appendEvent, event)
	}
}
