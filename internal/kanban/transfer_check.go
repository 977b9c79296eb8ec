package kanban

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/berth/berth/internal/clip"
)

// maxNumber bounds imported ids, counts and times. It leaves a range for all later
// ids, and every reader of JSON holds it exactly.
const maxNumber = 1 << 48

// validateTask holds an imported task to the rules for any other. It repairs what it can without losing anything.
func (in *importer) validateTask(t *Task) error {
	if t.Title = strings.TrimSpace(t.Title); len(t.Title) > maxLine {
		t.Body = strings.TrimSpace(t.Title + "\n\n" + t.Body)
		t.Title = clip.Head(t.Title, maxLine-3) + "..."
		in.addNote("%s had a title of over %d bytes, which now starts its body", t.ID, maxLine)
	}
	for _, name := range []*string{&t.Assignee, &t.Implementer} {
		valid, err := normalizeAssignee(*name)
		if err != nil {
			in.addNote("%s is no longer assigned to %.80q, which cannot be a profile's name", t.ID, *name)
		}
		*name = valid
	}
	return cmp.Or(t.normalizeFields(), checkText("workspace", t.WorkspacePath, 4096), checkOutput(t.LastFailureError, t.BlockReason),
		checkText("kind of block", t.BlockKind, maxLine), checkText("hold", t.HoldReason, maxLine),
		checkNumbers(t.CreatedAt, t.StartedAt, t.CompletedAt, t.LastHeartbeatAt, t.HoldUntil),
		checkNumbers(int64(t.ConsecutiveFailures), int64(t.BlockRecurrences), int64(t.RequeueCount), int64(t.CooldownCount)))
}

// checkHistory is for the comments, runs and events.
func (c Contents) checkHistory() (err error) {
	seen := map[string]bool{}
	check := func(kind string, id int64, faults ...error) {
		name := fmt.Sprint(kind, " ", id)
		if fault := cmp.Or(checkNumbers(id), cmp.Or(faults...)); fault != nil {
			err = cmp.Or(err, newRejection(ErrInvalid, "nothing was imported, because of %s: %v", name, fault))
		} else if id != 0 && seen[name] {
			err = cmp.Or(err, newRejection(ErrInvalid, "nothing was imported, because two %ss have the id %d", kind, id))
		}
		seen[name] = true
	}
	for _, m := range c.Comments {
		check("comment", m.ID, checkText("author", m.Author, maxLine), checkText("comment", m.Body, maxText), checkNumbers(m.CreatedAt))
	}
	for _, r := range c.Runs {
		check("run", r.ID, checkText("profile", r.Profile, maxLine), checkText("outcome", r.Outcome, maxLine), checkText("summary", r.Summary, maxText),
			checkOutput(r.Error, r.LastOutput, string(r.Metadata)), checkNumbers(r.StartedAt, r.EndedAt, r.LogOffset))
	}
	for _, e := range c.Events {
		check("event", e.ID, checkText("kind", e.Kind, maxLine), checkOutput(string(e.Payload)), checkNumbers(e.RunID, e.CreatedAt))
	}
	return err
}

func checkNumbers(numbers ...int64) error {
	for _, n := range numbers {
		if n < 0 || n > maxNumber {
			return newRejection(ErrInvalid, "an id, count or time must be from 0 to %d, unlike %d", int64(maxNumber), n)
		}
	}
	return nil
}

// checkOutput is for what may quote a worker's output, or has been through JSON's escapes.
func checkOutput(texts ...string) error {
	const limit = 16 * maxText
	for _, text := range texts {
		if len(text) > limit {
			return newRejection(ErrInvalid, "a text has %d bytes, and the limit is %d", len(text), limit)
		}
	}
	return nil
}
