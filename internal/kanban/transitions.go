package kanban

import (
	"slices"
	"strings"
)

// Action is a reason for a task to change its status.
type Action string

// The actions of people and workers.
const (
	Specify        Action = "specify"
	Promote        Action = "promote"
	Complete       Action = "complete"
	Block          Action = "block"
	Schedule       Action = "schedule"
	Unblock        Action = "unblock"
	RequestReview  Action = "request-review"
	RequestChanges Action = "request-changes"
	Reclaim        Action = "reclaim"
	Reopen         Action = "reopen"
	Archive        Action = "archive"
)

// claim starts a run, and so has a method of its own.
const claim Action = "claim"

// The dispatcher's actions, by which a run ends without a report.
const (
	Crash           Action = "crash"
	TimeOut         Action = "time-out"
	GoStale         Action = "go-stale"
	Expire          Action = "expire"
	FailToSpawn     Action = "fail-to-spawn"
	ViolateProtocol Action = "violate-protocol"
	RateLimit       Action = "rate-limit"
)

// Two destinations depend on the task. Like Ready, they become Todo while a parent is unfinished.
const (
	// origin is the status that the task was last claimed from.
	origin Status = "origin"
	// resumed is Review for a task that was blocked during one, else Ready.
	resumed Status = "resumed"
)

type transition struct {
	from []Status
	to   Status
	// event is recorded, and outcome ends the task's run if it has one.
	event, outcome string
	// needsParents refuses while a parent is unfinished.
	needsParents bool
	// resetsFailures clears the count of failures.
	resetsFailures bool
}

var running = []Status{Running}

// transitions is every way in which a task's status changes, but for the moves
// between Todo and Ready that follow from its parents.
var transitions = map[Action]transition{
	Specify: {from: []Status{Triage, Running}, to: Ready, event: "specified", outcome: "completed", resetsFailures: true},
	Promote: {from: []Status{Todo, Blocked}, to: Ready, event: "promoted", needsParents: true, resetsFailures: true},
	claim:   {from: []Status{Ready, Review, Triage}, to: Running, event: "claimed", needsParents: true},
	Complete: {from: []Status{Running, Ready, Blocked, Review}, to: Done, event: "completed", outcome: "completed",
		needsParents: true, resetsFailures: true},
	Block:    {from: []Status{Running, Ready, Todo, Review}, to: Blocked, event: "blocked", outcome: "blocked"},
	Schedule: {from: []Status{Todo, Ready, Running, Blocked}, to: Scheduled, event: "scheduled", outcome: "scheduled"},
	Unblock:  {from: []Status{Blocked, Scheduled}, to: resumed, event: "unblocked", resetsFailures: true},
	RequestReview: {from: []Status{Running, Ready}, to: Review, event: "review_requested", outcome: "review_requested", needsParents: true,
		resetsFailures: true},
	RequestChanges: {from: []Status{Running, Review}, to: Ready, event: "changes_requested", outcome: "changes_requested",
		resetsFailures: true},
	Reclaim: {from: running, to: origin, event: "reclaimed", outcome: "reclaimed", resetsFailures: true},
	Reopen:  {from: []Status{Done}, to: Ready, event: "reopened", resetsFailures: true},
	Archive: {from: []Status{Triage, Todo, Scheduled, Ready, Running, Blocked, Review, Done}, to: Archived, event: "archived",
		outcome: "reclaimed"},

	Crash:           {from: running, to: origin, event: "crashed", outcome: "crashed"},
	TimeOut:         {from: running, to: origin, event: "timed_out", outcome: "timed_out"},
	GoStale:         {from: running, to: origin, event: "stale", outcome: "stale"},
	Expire:          {from: running, to: origin, event: "reclaimed", outcome: "reclaimed"},
	FailToSpawn:     {from: running, to: origin, event: "spawn_failed", outcome: "spawn_failed"},
	ViolateProtocol: {from: running, to: origin, event: "protocol_violation", outcome: "crashed"},
	RateLimit:       {from: running, to: origin, event: "rate_limited", outcome: "rate_limited"},
}

// manualActions are the actions that a person may ask for, in the order in which ActionFor prefers them.
var manualActions = []Action{Complete, Block, Schedule, Unblock, Promote, RequestReview, Reclaim, RequestChanges, Specify, Reopen, Archive}

// CheckManual refuses an action that only a dispatcher may take.
func (a Action) CheckManual() error { return checkChoice("action", a, manualActions) }

// ListActions returns what a person may do to a task with this status.
func (s Status) ListActions() []Action {
	return slices.DeleteFunc(slices.Clone(manualActions), func(a Action) bool {
		return !slices.Contains(transitions[a].from, s) || s == Running && (a == Specify || a == RequestChanges)
	})
}

// ActionFor finds the action that moves a task from one column to another. Todo
// counts as Ready, since a task's parents choose between them.
func ActionFor(from, to Status) (Action, error) {
	for _, a := range from.ListActions() {
		end := transitions[a].to
		if from != to && (end == to || (to == Ready || to == Todo) && (end == Ready || end == origin || end == resumed)) {
			return a, nil
		}
	}
	return "", newRejection(ErrConflict, "a task cannot be moved from %s to %.40s", from, to)
}

// findTransition refuses an action that the table does not have for the task.
func (tx *Tx) findTransition(t Task, a Action) (transition, error) {
	rule, known := transitions[a]
	if !known {
		return rule, newRejection(ErrInvalid, "%.40q is not an action", a)
	}
	if !slices.Contains(rule.from, t.Status) {
		if parent := tx.UnfinishedParent(t.ID); t.Status != Todo || parent == "" || !rule.needsParents {
			return rule, newRejection(ErrConflict, "cannot %s %s, which is %s; it must be %s", a, t.ID, t.Status, formatChoices(rule.from))
		}
	}
	if rule.needsParents {
		if parent := tx.UnfinishedParent(t.ID); parent != "" {
			return rule, newRejection(ErrConflict, "cannot %s %s, which waits for %s; finish that first, or unlink it", a, t.ID, parent)
		}
	}
	return rule, nil
}

// checkChoice rejects a value of parameter that is not one of choices.
func checkChoice[T ~string](parameter string, value T, choices []T) error {
	if !slices.Contains(choices, value) {
		return newRejection(ErrInvalid, "the %s must be %s, not %.40q", parameter, formatChoices(choices), value)
	}
	return nil
}

func formatChoices[T ~string](choices []T) string {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " or " + words[last]
	}
	return words[0]
}
