// Package dispatch runs a board's tasks. What to do is decided by two pure
// functions: decideRunEnd, for each running task, and planTick, for those that wait. A
// tick applies both in one transaction, which a dry run rolls back. Task reconcilers
// then reconcile workers with the board, and write their status back to it.
package dispatch

import (
	"cmp"
	"runtime"
	"strconv"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/worker"
)

// Policy is the kanban settings, with what they leave open filled in.
type Policy config.Kanban

func newPolicy(settings config.Kanban) Policy {
	p := Policy(settings)
	if ttl, err := strconv.ParseInt(config.Getenv("KANBAN_CLAIM_TTL_SECONDS"), 10, 32); err == nil && ttl > 0 {
		p.ClaimTTLSeconds = int(ttl)
	}
	if p.MaxInProgress == 0 {
		p.MaxInProgress = estimateWorkerCapacity(getMemoryBytes(), runtime.GOMAXPROCS(0))
	}
	p.ClaimTTLSeconds = cmp.Or(p.ClaimTTLSeconds, kanban.DefaultClaimTTL)
	p.IntervalSeconds = max(p.IntervalSeconds, 1)
	p.FailureLimit = max(p.FailureLimit, 1)
	p.CooldownSeconds = max(p.CooldownSeconds, 1)
	return p
}

func estimateWorkerCapacity(memory uint64, cores int) int {
	return max(2, min(int(memory>>29), 4*cores))
}

// ListDispatchedStatuses lists the statuses, besides ready, from which tasks are dispatched.
func (p Policy) ListDispatchedStatuses() (statuses []kanban.Status) {
	if p.ReviewDispatch {
		statuses = append(statuses, kanban.Review)
	}
	if p.dispatchesTriage() {
		statuses = append(statuses, kanban.Triage)
	}
	return statuses
}

func (p Policy) dispatchesTriage() bool { return p.AutoDecompose && p.OrchestratorProfile != "" }

func (p Policy) getWorkerSettings(profile string) worker.ReportSettings {
	return worker.ReportSettings{
		Grace: int64(p.GraceSeconds), Orchestrator: profile == p.OrchestratorProfile, DefaultAssignee: p.DefaultAssignee,
		HoldSubtasks: !p.AutoPromoteChildren,
	}
}

// listLogAttributes are the limits, for a log.
func (p Policy) listLogAttributes() []any {
	limit := func(n int) string {
		if n == 0 {
			return "none"
		}
		return strconv.Itoa(n)
	}
	return []any{
		"max_in_progress", p.MaxInProgress, "max_in_progress_per_profile", limit(p.MaxPerProfile), "max_spawn", limit(p.MaxPerBoard),
		"default_assignee", cmp.Or(p.DefaultAssignee, "none"), "orchestrator_profile", cmp.Or(p.OrchestratorProfile, "none"),
		"failure_limit", p.FailureLimit, "dispatch_interval_seconds", p.IntervalSeconds,
	}
}
