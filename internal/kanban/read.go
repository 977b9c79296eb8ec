package kanban

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

// Task returns one task.
func (b *Board) Task(ctx context.Context, id string) (Task, error) {
	return viewValue(ctx, b, func(tx *Tx) (Task, error) { return tx.Task(id) })
}

// Task returns one task.
func (tx *Tx) Task(id string) (Task, error) {
	for _, t := range queryRecords[Task](tx, "tasks WHERE id = ?", id) {
		return t, nil
	}
	return Task{}, tx.newNotFoundError(id)
}

func (tx *Tx) newNotFoundError(id string) error {
	return newRejection(ErrNotFound, "there is no task %.80q on board %s", id, tx.board.Slug)
}

// Filter chooses tasks. The zero value is all that are not archived, in the order of dispatch.
type Filter struct {
	Status   Status
	Assignee string
	Tenant   string
	// Search is words that must all occur, in any case, in a task's id, title, assignee, tenant, branch, body or command.
	Search string
	// Archived includes archived tasks.
	Archived bool
	// Sort is a value that ListSortOrders returns.
	Sort string
	// Limit, if set, is the most to return, after skipping Offset.
	Limit, Offset int
}

var sortOrders = map[string]string{
	"priority": "priority DESC, seq", "priority-desc": "priority, seq", "created": "seq", "created-desc": "seq DESC",
	"status": "status, priority DESC, seq", "assignee": "assignee, seq", "title": "title, seq",
	"updated": "max(created_at, started_at, completed_at) DESC, seq DESC",
}

// ListSortOrders returns the orders of a list.
func ListSortOrders() []string { return slices.Sorted(maps.Keys(sortOrders)) }

// List returns the tasks that match.
func (b *Board) List(ctx context.Context, f Filter) ([]Task, error) {
	return viewValue(ctx, b, func(tx *Tx) ([]Task, error) { return tx.List(f) })
}

// List returns the tasks that match.
func (tx *Tx) List(f Filter) ([]Task, error) {
	from, args, err := f.buildQuery()
	if err != nil {
		return nil, err
	}
	return queryRecords[Task](tx, from, args...), nil
}

// EachTask is List in flat memory. fn must not keep the task, or use the transaction.
func (tx *Tx) EachTask(f Filter, fn func(*Task) error) error {
	from, args, err := f.buildQuery()
	if err != nil {
		return err
	}
	forEachRecord(tx, from, args, func(t *Task) {
		if err == nil {
			err = fn(t)
		}
	})
	return err
}

// TaskSummary is the little of a task that a listing shows.
type TaskSummary struct {
	ID          string `json:"id"`
	Title       string `json:"title"`
	Status      Status `json:"status"`
	Assignee    string `json:"assignee"`
	Priority    int    `json:"priority"`
	CreatedAt   int64  `json:"created_at"`
	BlockReason string `json:"block_reason"`
	HoldReason  string `json:"hold_reason"`
	HoldUntil   int64  `json:"hold_until"`
}

// ListSummaries is List for a listing.
func (tx *Tx) ListSummaries(f Filter) ([]TaskSummary, error) {
	from, args, err := f.buildQuery()
	if err != nil {
		return nil, err
	}
	return queryRecords[TaskSummary](tx, from, args...), nil
}

func (f Filter) buildQuery() (from string, args []any, err error) {
	order, known := sortOrders[cmp.Or(f.Sort, "priority")]
	if !known {
		return "", nil, checkChoice("order", f.Sort, ListSortOrders())
	}
	where, args, err := f.buildWhere()
	// Only the keys are sorted, and not whole rows.
	return "(SELECT seq AS chosen FROM tasks WHERE " + where + " ORDER BY " + order + " LIMIT ?4 OFFSET ?5) CROSS JOIN tasks ON seq = chosen",
		args, err
}

// buildWhere returns the filter's conditions and their arguments, among which ?4 is the limit and ?5 the offset.
func (f Filter) buildWhere() (where string, args []any, err error) {
	switch {
	case f.Limit < 0 || f.Offset < 0:
		return "", nil, newRejection(ErrInvalid, "offset and limit cannot be negative, and are %d and %d", f.Offset, f.Limit)
	case f.Status != "" && !slices.Contains(Statuses, f.Status):
		return "", nil, checkChoice("status", f.Status, Statuses)
	}
	where = "status = ?1"
	switch {
	case f.Status != "":
	case f.Archived:
		where = "1"
	case f.Search != "":
		where = "status != 'archived'" // a scan of the table is faster than one through an index
	default:
		// With the statuses named, SQLite reads no more of each one's queue than the limit needs.
		where = "status IN ('" + strings.Join(listUnarchivedStatuses(), "', '") + "')"
	}
	if f.Assignee != "" {
		where += " AND assignee = ?2"
	}
	if f.Tenant != "" {
		where += " AND tenant = ?3"
	}
	assignee, err := normalizeAssignee(f.Assignee)
	if err != nil {
		return "", nil, err
	}
	args = []any{f.Status, assignee, f.Tenant, cmp.Or(f.Limit, -1), f.Offset}
	if f.Search == "" {
		return where, args, nil
	}
	return where + " AND " + searchCondition, append(args, strings.ToLower(f.Search)), checkText("search", f.Search, maxSearchBytes)
}

func listUnarchivedStatuses() (statuses []string) {
	for _, status := range Statuses {
		if status != Archived {
			statuses = append(statuses, string(status))
		}
	}
	return statuses
}

// Detail is a task with all that belongs to it.
type Detail struct {
	Task Task `json:"task"`
	// WaitingReason says why the task does not start. Only dispatch.ShowTask sets it.
	WaitingReason string `json:"waiting_reason,omitempty"`
	// LatestSummary is that of the last run, if that run completed the task or submitted it for review.
	LatestSummary string    `json:"latest_summary"`
	Parents       []string  `json:"parents"`
	Children      []string  `json:"children"`
	Comments      []Comment `json:"comments"`
	Runs          []Run     `json:"runs"`
	Events        []Event   `json:"events"`
	// Changes are those of a worktree task, and ChangesError says why they cannot be read. Only manager.ShowTask sets them.
	Changes      *BranchChanges `json:"changes,omitempty"`
	ChangesError string         `json:"changes_error,omitempty"`
}

// GetDetail returns a task with all that belongs to it.
func (b *Board) GetDetail(ctx context.Context, id string) (Detail, error) {
	return viewValue(ctx, b, func(tx *Tx) (Detail, error) {
		t, err := tx.Task(id)
		if err != nil {
			return Detail{}, err
		}
		d := Detail{
			Task: t, Parents: tx.ListParents(id), Children: tx.ListChildren(id), Comments: tx.ListComments(id), Runs: tx.ListRuns(id),
			Events: tx.ListEvents(EventFilter{Task: id}),
		}
		d.LatestSummary = tx.findResultRun(t).Summary
		return d, nil
	})
}

// findResultRun returns the task's last run if its summary describes the task's current result, or else the zero Run.
func (tx *Tx) findResultRun(t Task) Run {
	run := tx.getLastRun(t.ID)
	completed := t.Status == Done || t.Status == Archived && t.CompletedAt != 0
	if run.Outcome == "completed" && completed || run.Outcome == "review_requested" && (completed || t.Status == Review) {
		return run
	}
	return Run{}
}

// ListComments returns a task's comments, the oldest first.
func (tx *Tx) ListComments(task string) []Comment {
	return queryRecords[Comment](tx, "comments WHERE task_id = ? ORDER BY id", task)
}

// ListRuns returns a task's runs, the oldest first.
func (tx *Tx) ListRuns(task string) []Run {
	return queryRecords[Run](tx, "runs WHERE task_id = ? ORDER BY id", task)
}

// EventFilter chooses events. The zero value is all of them.
type EventFilter struct {
	// After is the id of the last event that the caller has.
	After int64
	Task  string
	Kinds []string
	// Assignee and Tenant are those that the event's task has now.
	Assignee, Tenant string
	Limit            int
}

// ListEvents returns the events that match, the oldest first.
func (tx *Tx) ListEvents(f EventFilter) []Event {
	where := "id > ?1"
	if f.Task != "" {
		where += " AND task_id = ?2"
	}
	if len(f.Kinds) > 0 {
		where += " AND kind IN (SELECT value FROM json_each(?3))"
	}
	if f.Assignee != "" || f.Tenant != "" {
		where += " AND EXISTS (SELECT 1 FROM tasks t WHERE t.id = task_id AND lower(?4) IN ('', assignee) AND ?5 IN ('', tenant))"
	}
	return queryRecords[Event](tx, "events WHERE "+where+" ORDER BY id LIMIT ?6", f.After, f.Task, f.Kinds, f.Assignee, f.Tenant,
		cmp.Or(f.Limit, -1))
}

// LastEvent is the id of the newest event. It grows with every change to a task.
func (b *Board) LastEvent(ctx context.Context) (int64, error) {
	return viewValue(ctx, b, func(tx *Tx) (int64, error) { return tx.LastEvent(), nil })
}

// LastEvent is the id of the newest event.
func (tx *Tx) LastEvent() int64 {
	return tx.queryNumber("SELECT seq FROM sqlite_sequence WHERE name = 'events'")
}

// Stats counts the tasks that are not archived.
type Stats struct {
	ByStatus   map[Status]int            `json:"by_status"`
	ByAssignee map[string]map[Status]int `json:"by_assignee"`
	// OldestReadyAgeSeconds is nil if no task is ready.
	OldestReadyAgeSeconds *int64 `json:"oldest_ready_age_seconds"`
	Now                   int64  `json:"now"`
}

// Stats counts the tasks.
func (b *Board) Stats(ctx context.Context) (Stats, error) {
	return viewValue(ctx, b, func(tx *Tx) (Stats, error) {
		s := Stats{ByStatus: map[Status]int{}, ByAssignee: map[string]map[Status]int{}, Now: tx.Now}
		tx.forEachRow("SELECT status, assignee FROM tasks WHERE status != 'archived'", nil, func(row *sqlite3.Stmt) {
			status := Status(row.ColumnText(0))
			assignee := row.ColumnText(1)
			s.ByStatus[status]++
			if assignee == "" {
				return
			}
			if s.ByAssignee[assignee] == nil {
				s.ByAssignee[assignee] = map[Status]int{}
			}
			s.ByAssignee[assignee][status]++
		})
		if s.ByStatus[Ready] > 0 {
			s.OldestReadyAgeSeconds = new(tx.Now - tx.queryNumber("SELECT created_at FROM tasks "+
				"WHERE seq = (SELECT min(seq) FROM tasks WHERE status = 'ready')"))
		}
		return s, nil
	})
}
