package kanban

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
)

// How much of a task's past a worker is shown.
const (
	maxContextAttempts = 10
	maxContextComments = 30
	maxContextParents  = 200
	maxContextBytes    = 8 << 10
)

// BuildWorkerContext returns what a worker needs to know of a task, in Markdown: its text, its
// parents' results, its earlier attempts and its comments.
func (b *Board) BuildWorkerContext(ctx context.Context, id string) (string, error) {
	return viewValue(ctx, b, func(tx *Tx) (string, error) {
		t, err := tx.Task(id)
		if err != nil {
			return "", err
		}
		var out contextBuilder
		out.printf("# Task %s: %s\n\n", t.ID, t.Title)
		out.writeField("Status", string(t.Status))
		out.writeField("Assignee", t.Assignee)
		out.writeField("Tenant", t.Tenant)
		out.writeField("Workspace", t.WorkspaceKind)
		out.writeField("Branch", t.BranchName)
		out.writeField("Image", t.Image)
		out.writeField("Snapshot", t.Snapshot)
		out.writeField("Skills", strings.Join(t.Skills, ", "))
		out.writeField("Command", t.Command)
		if t.Body != "" {
			out.printf("\n%s\n", strings.TrimSpace(t.Body))
		}

		for _, parent := range startLatestSection(&out, "Results of the tasks before it", tx.ListParents(id), maxContextParents) {
			p, _ := tx.Task(parent)
			out.printf("\n### %s: %s (%s)\n\n", p.ID, p.Title, p.Status)
			out.writeField("Branch", tx.GetResultBranch(p))
			run := tx.findResultRun(p)
			if run.Summary != p.Result {
				out.writeField("Summary", run.Summary)
			}
			out.writeField("Result", p.Result)
			out.writeField("Metadata", string(run.Metadata))
		}
		runs := tx.ListRuns(id)
		if t.CurrentRunID != 0 {
			runs = runs[:max(len(runs)-1, 0)]
		}
		for _, run := range startLatestSection(&out, "Earlier attempts", runs, maxContextAttempts) {
			out.printf("\n### Run %d by %s: %s\n\n", run.ID, cmp.Or(run.Profile, "a person"), run.Outcome)
			out.writeField("Summary", run.Summary)
			out.writeField("Metadata", string(run.Metadata))
			out.writeField("Error", run.Error)
		}
		for _, c := range startLatestSection(&out, "Comments", tx.ListComments(id), maxContextComments) {
			out.printf("\n")
			out.writeField(cmp.Or(c.Author, "Someone")+" at "+time.Unix(c.CreatedAt, 0).UTC().Format(time.RFC3339), c.Body)
		}
		return out.String(), nil
	})
}

type contextBuilder struct{ strings.Builder }

func (b *contextBuilder) printf(format string, args ...any) { _, _ = fmt.Fprintf(b, format, args...) }

// writeField indents its text, so that one task's words cannot be read as a heading of another's context.
func (b *contextBuilder) writeField(name, text string) {
	if text = strings.TrimSpace(text); len(text) > maxContextBytes {
		text = strings.ToValidUTF8(text[:maxContextBytes], "") + fmt.Sprintf(" [%d more bytes]", len(text)-maxContextBytes)
	}
	if text != "" {
		b.printf("%s\n", strings.ReplaceAll("- "+name+": "+text, "\n", "\n  "))
	}
}

// startLatestSection starts a section, unless it would be empty, and returns the items to show in it.
func startLatestSection[T any](b *contextBuilder, heading string, items []T, maxCount int) []T {
	if len(items) > maxCount {
		heading += fmt.Sprintf(" (the last %d of %d)", maxCount, len(items))
	}
	if len(items) > 0 {
		b.printf("\n## %s\n", heading)
	}
	return items[max(len(items)-maxCount, 0):]
}
