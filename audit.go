package berth

import (
	"time"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/sandbox"
)

// AuditEvent is one entry of a sandbox's audit record. Its texts are masked.
type AuditEvent struct {
	// Format is the version of the record.
	Format int       `json:"format"`
	Time   time.Time `json:"time"`
	// Kind is command, file, lifecycle or network.
	Kind string `json:"kind"`
	// Action is a verb, such as exec, write, stop or refuse.
	Action string `json:"action,omitempty"`
	// Subject is a command's text, a path, or a host and port.
	Subject string `json:"subject,omitempty"`
	Detail  string `json:"detail,omitempty"`
	// ID identifies a command.
	ID string `json:"id,omitempty"`
	// ExitCode is nil unless a command's exit was recorded.
	ExitCode   *int   `json:"exit_code,omitempty"`
	DurationMS int64  `json:"duration_ms,omitempty"`
	Error      string `json:"error,omitempty"`
}

// AuditQuery filters events. The zero value matches all.
type AuditQuery struct {
	// Kinds, if set, filters by Kind.
	Kinds []string
	// Since excludes older events.
	Since time.Time
	// Last, if positive, keeps only that many of the newest events. It is fast at any log size.
	Last int
}

// Audit returns the record of a sandbox's commands, file writes, lifecycle events
// and refused connections, the oldest first. It starts nothing, and also works
// after the sandbox has been removed.
func Audit(o Options, q AuditQuery) (events []AuditEvent, err error) {
	client, err := sandbox.LoadClient(sandbox.Options(o), sandbox.ExistingOnly)
	if err != nil {
		return nil, err
	}
	all, err := client.Inspector().ReadAudit(audit.Query(q))
	for _, e := range all {
		events = append(events, AuditEvent(e))
	}
	return events, err
}
