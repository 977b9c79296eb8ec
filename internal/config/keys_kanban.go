package config

import (
	"errors"
	"fmt"
	"strings"
)

// Kanban holds the keys of the kanban block, which configure the dispatcher.
type Kanban struct {
	DispatchInGateway bool
	IntervalSeconds   int

	// A cap of 0 is unset.
	MaxInProgress int
	MaxPerProfile int
	MaxPerBoard   int

	DefaultAssignee     string
	OrchestratorProfile string
	AutoDecompose       bool
	MaxDecomposing      int
	AutoPromoteChildren bool
	ReviewDispatch      bool

	FailureLimit    int
	StaleSeconds    int
	ClaimTTLSeconds int
	CooldownSeconds int
	GraceSeconds    int

	LogRotateBytes int
	LogBackups     int
}

// Worker holds the keys of the worker block, which say how a profile does a task.
type Worker struct {
	Agent       string
	Command     string
	Description string
}

// IsConfigured reports whether the profile can do a task that has no command of its own.
func (w Worker) IsConfigured() bool { return w.Agent != "" || w.Command != "" }

// The names of keys that other packages refer to.
const (
	KeyDefaultAssignee = "kanban.default_assignee"
	KeyOrchestrator    = "kanban.orchestrator_profile"
	KeyWorkerAgent     = "worker.agent"
	KeyWorkerCommand   = "worker.command"
)

func (c *Config) listKanbanKeys() []Key {
	k := &c.Kanban
	return []Key{
		{Name: "kanban.dispatch_in_gateway", Default: "true", value: bindBool(&k.DispatchInGateway),
			Doc: "This profile's gateway dispatches the boards."},
		{Name: "kanban.dispatch_interval_seconds", Default: "60", value: bindCount(&k.IntervalSeconds),
			Doc: "The maximum interval between two ticks, at least 1. A change to a board causes a tick at once."},
		{Name: "kanban.max_in_progress", value: bindCount(&k.MaxInProgress),
			Doc: "Running tasks on all boards together. Unset or 0 means one for each 512 MB of memory, at most 4 for each core, and at least 2."},
		{Name: "kanban.max_in_progress_per_profile", value: bindOptionalLimit(&k.MaxPerProfile),
			Doc: "Running tasks of one assignee. Anything but a positive number is no limit."},
		{Name: "kanban.max_spawn", value: bindCount(&k.MaxPerBoard), Doc: "Running tasks on one board. Unset or 0 is no limit."},

		{Name: KeyDefaultAssignee, value: bindProfileName(&k.DefaultAssignee), Doc: "The profile that is given ready tasks without an assignee."},
		{Name: KeyOrchestrator, value: bindProfileName(&k.OrchestratorProfile), Doc: "The profile whose worker splits triage tasks."},
		{Name: "kanban.auto_decompose", Default: "true", value: bindBool(&k.AutoDecompose), Doc: "Send triage tasks to the orchestrator."},
		{Name: "kanban.auto_decompose_per_tick", Default: "3", value: bindCount(&k.MaxDecomposing),
			Doc: "Triage tasks of one board that are being split at once. 0 is no limit."},
		{Name: "kanban.auto_promote_children", Default: "true", value: bindBool(&k.AutoPromoteChildren),
			Doc: "If false, the first subtasks of a split stay in todo until `berth kanban promote`."},
		{Name: "kanban.review_dispatch", Default: "true", value: bindBool(&k.ReviewDispatch), Doc: "Start workers for tasks in review."},

		{Name: "kanban.failure_limit", Default: "2", value: bindCount(&k.FailureLimit),
			Doc: "Consecutive failures that block a task, at least 1."},
		{Name: "kanban.dispatch_stale_timeout_seconds", Default: "14400", value: bindCount(&k.StaleSeconds),
			Doc: "After this long, a run that shows no heartbeat and no output is started again. 0 is never."},
		{Name: "kanban.claim_ttl_seconds", Default: "900", value: bindCount(&k.ClaimTTLSeconds),
			Doc: "The timeout of a claim without a heartbeat. `BERTH_KANBAN_CLAIM_TTL_SECONDS` overrides it."},
		{Name: "kanban.cooldown_seconds", Default: "300", value: bindCount(&k.CooldownSeconds),
			Doc: "How long a task is held after exit code 75, or after its engine could not be reached. At least 1."},
		{Name: "kanban.worker_grace_seconds", Default: "120", value: bindCount(&k.GraceSeconds),
			Doc: "How long a worker may keep running after its own report."},
		{Name: "kanban.worker_log_rotate_bytes", Default: "2097152", value: bindCount(&k.LogRotateBytes),
			Doc: "The size at which a task's log is rotated before its next run. 0 is never."},
		{Name: "kanban.worker_log_backup_count", Default: "1", value: bindCount(&k.LogBackups), Doc: "The number of rotated logs that are kept."},

		{Name: KeyWorkerAgent, value: bindText(&c.Worker.Agent),
			Doc: "The agent that does this profile's tasks, inside each task's sandbox: one that [`berth run`](run.md) takes, such as `claude`."},
		{Name: KeyWorkerCommand, value: bindText(&c.Worker.Command),
			Doc: "Shell text, run on the host, that does them instead. See [kanban-workers.md](kanban-workers.md)."},
		{Name: "worker.description", value: bindText(&c.Worker.Description), Doc: "What this profile is good at. The orchestrator is shown it."},
	}
}

// bindOptionalLimit takes anything that is not a positive number to mean no cap.
func bindOptionalLimit(field *int) value {
	v := bindCount(field)
	strict := v.set
	v.set = func(in input) ([]error, error) {
		if _, err := strict(in); err != nil {
			*field = 0
			return []error{fmt.Errorf("%w, so there is no cap", err)}, nil
		}
		return nil, nil
	}
	return v
}

func bindProfileName(field *string) value {
	return bindScalar(field, func(s string) (string, error) {
		if strings.TrimSpace(s) == "" {
			return "", nil
		}
		slug, err := NormalizeSlug("profile", s)
		if err != nil {
			return "", errors.New("must be the name of a profile")
		}
		return slug, nil
	})
}
