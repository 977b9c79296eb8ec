package dispatch

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/worker"
)

// The exit codes, from sysexits.h, that mean something to the dispatcher.
const (
	exitTryLater = 75
	exitConfig   = 78
)

const (
	// maxUnreportedExits is how often in a row a worker may exit with 0 and no report.
	maxUnreportedExits = 3
	// inactivitySeconds without a heartbeat or output make a long run stale.
	inactivitySeconds = 3600

	holdRateLimit      = "rate_limit_cooldown"
	holdInfrastructure = "infrastructure_cooldown"
)

// decideRunEnd decides whether a running task's run is over. If not, it has no action,
// and nextCheck is when it may be, or 0 if only the worker's status can end it.
func decideRunEnd(a kanban.ActiveTask, p Policy, now int64) (m kanban.Move, nextCheck int64) {
	t := a.Task
	run := a.Run
	failure := kanban.Move{FailureLimit: cmp.Or(t.MaxRetries, p.FailureLimit)}
	switch run.Worker {
	case kanban.WorkerPending, kanban.WorkerStarting:
	case kanban.WorkerLive:
		// Only the time of a status check counts, so a worker that has exited since is never stale.
		stale := int64(p.StaleSeconds)
		idleSeconds := run.SeenAt - max(t.LastHeartbeatAt, run.StartedAt)
		if stale > 0 && run.SeenAt-run.StartedAt > stale && idleSeconds > min(stale, inactivitySeconds) {
			return kanban.Move{Action: kanban.GoStale, Reason: fmt.Sprintf("no heartbeat and no output for %d seconds", idleSeconds)}, 0
		}
	case kanban.WorkerExited:
		m = decideExit(a, failure, p)
		m.EndedAt = run.SeenAt
		return m, 0
	default: // claimed by hand
		end := t.ClaimExpires
		failure.Action = kanban.Expire
		failure.Reason = "the claim expired without a heartbeat"
		if limit := run.StartedAt + t.MaxRuntimeSeconds; t.MaxRuntimeSeconds > 0 && limit < end {
			end = limit
			failure.Action = kanban.TimeOut
			failure.Reason = formatTimeoutReason(t)
		}
		if now > end {
			failure.EndedAt = end
			return failure, 0
		}
		return kanban.Move{}, end + 1
	}
	return kanban.Move{}, 0
}

func formatTimeoutReason(t kanban.Task) string {
	return fmt.Sprintf("ran past its limit of %d seconds", t.MaxRuntimeSeconds)
}

// decideExit goes by the exit code alone. What the worker printed is only quoted.
func decideExit(a kanban.ActiveTask, m kanban.Move, p Policy) kanban.Move {
	t := a.Task
	run := a.Run
	switch {
	case run.TimedOut:
		m.Action = kanban.TimeOut
		m.Reason = formatTimeoutReason(t)
		return m
	case run.ExitCode == nil:
		m.Action = kanban.Crash
		m.Reason = "the worker was lost with its sandbox"
		return m
	}
	code := *run.ExitCode
	m.Action = kanban.Crash
	m.Reason = fmt.Sprint("exit code ", code)
	if line := run.LastOutput[strings.LastIndexByte(run.LastOutput, '\n')+1:]; line != "" {
		m.Reason += fmt.Sprintf(": %.300s", line)
	}
	switch {
	case code == 0 && worker.IsCommand(t, run) && a.Waits:
		return kanban.Move{Action: kanban.Block, Kind: kanban.BlockDependency, Reason: "it was given an unfinished parent while it ran"}
	case code == 0 && worker.IsCommand(t, run):
		return kanban.Move{Action: kanban.Complete, Summary: run.LastOutput}
	case code == 0:
		m.Action = kanban.ViolateProtocol
		m.FailureLimit = cmp.Or(t.MaxRetries, maxUnreportedExits)
		m.Reason = "the worker ended without kanban_complete or kanban_block; " + m.Reason
	case code == exitTryLater:
		return kanban.Move{Action: kanban.RateLimit, Reason: m.Reason, Hold: holdRateLimit, HoldFor: int64(p.CooldownSeconds)}
	case code == exitConfig:
		m.FailureLimit = 1
	}
	return m
}
