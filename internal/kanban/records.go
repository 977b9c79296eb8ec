// Package kanban is the task board: one SQLite file that any number of
// processes share. It holds the records and the rules by which they change.
// Its subpackages run the tasks.
package kanban

import "encoding/json"

// Status is the column that a task is in.
type Status string

// The statuses.
const (
	Triage    Status = "triage"
	Todo      Status = "todo"
	Scheduled Status = "scheduled"
	Ready     Status = "ready"
	Running   Status = "running"
	Blocked   Status = "blocked"
	Review    Status = "review"
	Done      Status = "done"
	Archived  Status = "archived"
)

// Statuses lists every status, in the order of a board's columns.
var Statuses = []Status{Triage, Todo, Scheduled, Ready, Running, Blocked, Review, Done, Archived}

// IsFinished reports whether a task with this status lets its children start.
func (s Status) IsFinished() bool { return s == Done || s == Archived }

// The kinds of workspace.
const (
	Scratch  = "scratch"
	Dir      = "dir"
	Worktree = "worktree"
)

// Task is one piece of work. Times are seconds since 1970. In JSON, what is unset is null.
type Task struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	Body  string `json:"body"`
	// Command is shell text for the task's sandbox. Without one, the assignee's worker does the task.
	Command     string `json:"command"`
	Assignee    string `json:"assignee"`
	Status      Status `json:"status"`
	Priority    int    `json:"priority" zero:"shown"`
	Tenant      string `json:"tenant"`
	CreatedBy   string `json:"created_by"`
	CreatedAt   int64  `json:"created_at"`
	StartedAt   int64  `json:"started_at"`
	CompletedAt int64  `json:"completed_at"`

	WorkspaceKind string `json:"workspace_kind"`
	// WorkspacePath is where the host has the workspace, once that is known.
	WorkspacePath string `json:"workspace_path"`
	// Repository is what a worktree is copied from, and its branch fetched into.
	Repository string `json:"repository"`
	BranchName string `json:"branch_name"`

	Result         string `json:"result"`
	IdempotencyKey string `json:"idempotency_key"`

	ClaimLock    string `json:"claim_lock"`
	ClaimExpires int64  `json:"claim_expires"`
	// WorkerPID is the process of the current run, as its sandbox sees it.
	WorkerPID       int   `json:"worker_pid"`
	LastHeartbeatAt int64 `json:"last_heartbeat_at"`
	CurrentRunID    int64 `json:"current_run_id"`

	ConsecutiveFailures int    `json:"consecutive_failures" zero:"shown"`
	LastFailureError    string `json:"last_failure_error"`
	// MaxRetries is the number of failures in a row that blocks the task.
	MaxRetries        int   `json:"max_retries"`
	MaxRuntimeSeconds int64 `json:"max_runtime_seconds"`

	// These three are passed to the worker, which decides what they mean.
	Skills           []string `json:"skills"`
	ModelOverride    string   `json:"model_override"`
	ProviderOverride string   `json:"provider_override"`

	BlockKind        string `json:"block_kind"`
	BlockReason      string `json:"block_reason"`
	BlockRecurrences int    `json:"block_recurrences" zero:"shown"`
	// The dispatcher leaves the task alone until HoldUntil.
	HoldReason string `json:"hold_reason"`
	HoldUntil  int64  `json:"hold_until"`
	// Implementer gets the task back if its reviewer asks for changes.
	Implementer string `json:"implementer"`
	// RequeueCount and CooldownCount count towards MaxRequeues and MaxCooldowns, since a person last moved the task.
	RequeueCount  int `json:"requeue_count"`
	CooldownCount int `json:"cooldown_count"`

	// The task's sandbox starts from Image, or is a fork of Snapshot, which is TASK:NAME. At most one is set.
	Image    string `json:"image"`
	Snapshot string `json:"snapshot"`
}

// Link makes a child wait for a parent.
type Link struct {
	ParentID string `json:"parent_id"`
	ChildID  string `json:"child_id"`
}

// Comment is a note on a task, which its workers are shown.
type Comment struct {
	ID        int64  `json:"id"`
	TaskID    string `json:"task_id"`
	Author    string `json:"author"`
	Body      string `json:"body"`
	CreatedAt int64  `json:"created_at"`
}

// Worker is the state of a run's process. It is empty if there is
// none, as for a claim made by hand, and once nothing is left of it.
type Worker string

// The life of a worker, in order.
const (
	// WorkerPending has not been started.
	WorkerPending Worker = "pending"
	// WorkerStarting may have been started.
	WorkerStarting Worker = "starting"
	WorkerLive     Worker = "live"
	// WorkerExited has ended, and its sandbox is yet to be released.
	WorkerExited Worker = "exited"
	// WorkerParked has left a stopped sandbox, for the task's next run.
	WorkerParked Worker = "parked"
	// WorkerRemoved has left only its workspace.
	WorkerRemoved Worker = "removed"
)

// MayBeAlive reports whether the worker is, or may yet be, a process.
func (w Worker) MayBeAlive() bool {
	return w == WorkerPending || w == WorkerStarting || w == WorkerLive
}

// Run is one claim of a task.
type Run struct {
	ID          int64  `json:"id"`
	TaskID      string `json:"task_id"`
	Profile     string `json:"profile"`
	ClaimedFrom Status `json:"claimed_from"`
	// ClaimTTL is the number of seconds that a heartbeat adds to the claim.
	ClaimTTL  int64           `json:"claim_ttl"`
	StartedAt int64           `json:"started_at"`
	EndedAt   int64           `json:"ended_at"`
	Outcome   string          `json:"outcome"`
	Summary   string          `json:"summary"`
	Metadata  json.RawMessage `json:"metadata"`
	Error     string          `json:"error"`

	Worker Worker `json:"worker"`
	JobID  string `json:"job_id"`
	// ExitCode is nil until the worker exits, and if it was lost with its sandbox.
	ExitCode *int `json:"exit_code"`
	TimedOut bool `json:"timed_out" zero:"shown"`
	// LastOutput is the end of the worker's log, once it has exited.
	LastOutput string `json:"last_output"`
	// OutputBytes is how much the worker had printed when it was last seen, at SeenAt.
	// Once the worker has exited, SeenAt is the time of its exit.
	OutputBytes int64 `json:"output_bytes" zero:"shown"`
	SeenAt      int64 `json:"seen_at"`
	// StopAt is when a worker that outlives its run is killed.
	StopAt int64 `json:"stop_at"`
	// LogOffset is where this run starts in the task's log.
	LogOffset int64 `json:"log_offset" zero:"shown"`
}

// Event records one change. Every change to a task makes at least one, and ids only grow.
type Event struct {
	ID        int64           `json:"id"`
	TaskID    string          `json:"task_id"`
	RunID     int64           `json:"run_id"`
	Kind      string          `json:"kind"`
	Payload   json.RawMessage `json:"payload"`
	CreatedAt int64           `json:"created_at"`
}

// MarshalJSON writes what is unset as null.
func (t Task) MarshalJSON() ([]byte, error) { return appendRecord(nil, &t) }

// MarshalJSON writes what is unset as null.
func (r Run) MarshalJSON() ([]byte, error) { return appendRecord(nil, &r) }

// MarshalJSON writes what is unset as null.
func (e Event) MarshalJSON() ([]byte, error) { return appendRecord(nil, &e) }

// AppendJSON is MarshalJSON onto a buffer.
func (t *Task) AppendJSON(out []byte) ([]byte, error) { return appendRecord(out, t) }
