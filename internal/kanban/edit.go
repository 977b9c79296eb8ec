package kanban

import (
	"context"
	"strings"
)

// Edit changes the fields that are not nil.
type Edit struct {
	Title             *string `json:"title,omitempty"`
	Body              *string `json:"body,omitempty"`
	Command           *string `json:"command,omitempty"`
	Priority          *int    `json:"priority,omitempty"`
	Tenant            *string `json:"tenant,omitempty"`
	Result            *string `json:"result,omitempty"`
	MaxRetries        *int    `json:"max_retries,omitempty"`
	MaxRuntimeSeconds *int64  `json:"max_runtime_seconds,omitempty"`
	Model             *string `json:"model,omitempty"`
	Provider          *string `json:"provider,omitempty"`
}

// Edit changes a task.
func (b *Board) Edit(ctx context.Context, id string, e Edit) (Task, error) {
	return updateValue(ctx, b, func(tx *Tx) (Task, error) { return tx.Edit(id, e) })
}

// Edit changes a task.
func (tx *Tx) Edit(id string, e Edit) (Task, error) {
	t, err := tx.Task(id)
	if err != nil {
		return t, err
	}
	if e.Command != nil && *e.Command != t.Command && (t.Status == Running || tx.hasWorker(id)) {
		return t, newRejection(ErrConflict, "%s has a worker, so its command cannot change; block the task first", id)
	}
	var fields []string
	updateField(&fields, "title", &t.Title, e.Title)
	updateField(&fields, "body", &t.Body, e.Body)
	updateField(&fields, "command", &t.Command, e.Command)
	updateField(&fields, "priority", &t.Priority, e.Priority)
	updateField(&fields, "tenant", &t.Tenant, e.Tenant)
	updateField(&fields, "result", &t.Result, e.Result)
	updateField(&fields, "max_retries", &t.MaxRetries, e.MaxRetries)
	updateField(&fields, "max_runtime_seconds", &t.MaxRuntimeSeconds, e.MaxRuntimeSeconds)
	updateField(&fields, "model_override", &t.ModelOverride, e.Model)
	updateField(&fields, "provider_override", &t.ProviderOverride, e.Provider)
	t.Title = strings.TrimSpace(t.Title)
	if err := t.normalizeFields(); err != nil || fields == nil {
		return t, err
	}
	saveRecord(tx, "tasks", &t)
	tx.RecordEvent(id, 0, "edited", Payload{"fields": fields})
	return t, nil
}

func updateField[T comparable](changed *[]string, name string, field, to *T) {
	if to != nil && *to != *field {
		*field = *to
		*changed = append(*changed, name)
	}
}

// Assign gives a task to a profile, or to none for "" or "none". source is what chose it, or empty for a person.
// Only a person's choice resets the counts of failures and requeues.
func (tx *Tx) Assign(id, assignee, source string) (Task, error) {
	t, err := tx.Task(id)
	if err == nil {
		assignee, err = normalizeAssignee(assignee)
	}
	switch {
	case err != nil || assignee == t.Assignee:
		return t, err
	case t.Status == Running:
		return t, newRejection(ErrConflict, "%s is running; reclaim it first, or pass --reclaim", id)
	}
	t.Assignee = assignee
	if t.Status.IsFinished() { // it is this profile's if it is reopened
		t.Implementer = ""
	}
	if source == "" {
		t.resetFailures()
		t.resetRequeueCounts()
	}
	saveRecord(tx, "tasks", &t)
	tx.RecordEvent(id, 0, "assigned", Payload{"assignee": assignee, "source": source})
	return t, nil
}

// resetFailures gives a task a fresh start after failures.
func (t *Task) resetFailures() {
	t.ConsecutiveFailures = 0
	t.LastFailureError = ""
	t.HoldReason = ""
	t.HoldUntil = 0
}

// Comment adds a comment to a task.
func (b *Board) Comment(ctx context.Context, id, author, body string) (Comment, error) {
	return updateValue(ctx, b, func(tx *Tx) (Comment, error) { return tx.Comment(id, author, body) })
}

// Comment adds a comment to a task.
func (tx *Tx) Comment(id, author, body string) (Comment, error) {
	c := Comment{TaskID: id, Author: author, Body: body, CreatedAt: tx.Now}
	if _, err := tx.Task(id); err != nil {
		return c, err
	}
	if strings.TrimSpace(body) == "" {
		return c, newRejection(ErrInvalid, "the comment is blank")
	}
	if err := checkText("comment", body, maxText); err != nil {
		return c, err
	}
	if err := checkText("author", author, maxLine); err != nil {
		return c, err
	}
	c.ID = insertRecord(tx, "comments", &c)
	tx.RecordEvent(id, 0, "commented", Payload{"author": author})
	return c, nil
}
