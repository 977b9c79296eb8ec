package kanban

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// contentsVersion is the format of exported contents.
const contentsVersion = 1

// Contents is all of a board's records.
type Contents struct {
	Version  int       `json:"version"`
	Tasks    []Task    `json:"tasks"`
	Links    []Link    `json:"links"`
	Comments []Comment `json:"comments"`
	Runs     []Run     `json:"runs"`
	Events   []Event   `json:"events"`
}

// Export returns all of the board's records.
func (b *Board) Export(ctx context.Context) (Contents, error) {
	return viewValue(ctx, b, func(tx *Tx) (Contents, error) {
		return Contents{
			contentsVersion, queryRecords[Task](tx, "tasks ORDER BY seq"), queryRecords[Link](tx, "links"),
			queryRecords[Comment](tx, "comments ORDER BY id"), queryRecords[Run](tx, "runs ORDER BY id"),
			queryRecords[Event](tx, "events ORDER BY id"),
		}, nil
	})
}

// ImportResult is what Import did.
type ImportResult struct {
	// Added and Existing count tasks. One that exists is left as it is.
	Added    int `json:"added"`
	Existing int `json:"existing"`
	// Notes say what was changed or left out.
	Notes []string `json:"notes"`
}

// Import adds records from elsewhere, all or none. Tasks keep their ids; runs,
// comments and events keep theirs on an empty board. No worker comes along, so
// a running task is reclaimed. Importing twice adds nothing.
func (b *Board) Import(ctx context.Context, c Contents) (ImportResult, error) {
	if c.Version > contentsVersion {
		return ImportResult{}, newRejection(ErrInvalid, "the export has format %d, and this Berth knows up to %d; upgrade Berth", c.Version,
			contentsVersion)
	}
	if err := c.checkHistory(); err != nil {
		return ImportResult{}, err
	}
	return updateValue(ctx, b, func(tx *Tx) (ImportResult, error) {
		in := importer{tx: tx, added: map[string]bool{}, report: ImportResult{Notes: []string{}}}
		tasks := slices.SortedStableFunc(slices.Values(c.Tasks), func(a, b Task) int { return cmp.Compare(a.CreatedAt, b.CreatedAt) })
		for _, t := range tasks {
			if err := in.importTask(t); err != nil {
				return ImportResult{}, err
			}
		}
		for _, l := range c.Links {
			if in.added[l.ChildID] {
				if _, err := tx.addLink(l); err != nil {
					in.addNote("left out a link: %v", err)
				}
			}
		}
		in.importHistory(c)
		for _, t := range tasks {
			if in.added[t.ID] {
				tx.promoteTask(t.ID)
				tx.demoteTask(t.ID)
			}
		}
		if in.report.Added > 0 {
			tx.RecordEvent("", 0, "imported", Payload{"tasks": in.report.Added})
		}
		return in.report, nil
	})
}

type importer struct {
	tx     *Tx
	added  map[string]bool
	report ImportResult
}

func (in *importer) addNote(format string, args ...any) {
	in.report.Notes = append(in.report.Notes, fmt.Sprintf(format, args...))
}

func (in *importer) importTask(t Task) error {
	// An id becomes part of file names.
	const idCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	if t.ID == "" || len(t.ID) > 64 || t.ID[0] == '-' || strings.Trim(t.ID, idCharacters) != "" {
		return newRejection(ErrInvalid, "%.80q cannot be the id of a task", t.ID)
	}
	if in.added[t.ID] {
		return newRejection(ErrInvalid, "nothing was imported, because two tasks have the id %s", t.ID)
	}
	if in.tx.hasTask(t.ID) {
		in.report.Existing++
		return nil
	}
	if t.Status == Running {
		t.Status = Ready
		in.addNote("%s was running, and is queued again", t.ID)
	} else if !slices.Contains(Statuses, t.Status) {
		in.addNote("%s had the status %.40q, and is blocked", t.ID, t.Status)
		t.Status = Blocked
		t.BlockReason = "imported with an unknown status"
	}
	if t.Status != Archived && len(in.tx.findByIdempotencyKey(t.IdempotencyKey)) > 0 {
		in.addNote("%s lost its idempotency key, which another task has", t.ID)
		t.IdempotencyKey = ""
	}
	if err := in.validateTask(&t); err != nil {
		return newRejection(ErrInvalid, "nothing was imported, because of task %s: %v", t.ID, err)
	}
	if t.WorkspaceKind != Worktree {
		t.BranchName = ""
	}
	if err := in.tx.setWorkspace(&t, t.FormatWorkspace(), t.BranchName); err != nil {
		t.WorkspaceKind = Scratch
		t.Repository = ""
		t.BranchName = ""
		if !t.Status.IsFinished() {
			t.Status = Blocked
			t.BlockReason = "imported without its workspace: " + err.Error()
			in.addNote("%s is blocked, and has a scratch workspace: %v", t.ID, err)
		}
	}
	t.CurrentRunID = 0
	t.ClaimLock = ""
	t.ClaimExpires = 0
	t.WorkerPID = 0
	insertRecord(in.tx, "tasks", &t)
	in.added[t.ID] = true
	in.report.Added++
	return nil
}

// importHistory adds the records of the new tasks, with ids above any that the board has used.
func (in *importer) importHistory(c Contents) {
	tx := in.tx
	comments := tx.queryNumber("SELECT max(id) FROM comments")
	events := tx.LastEvent()
	runs := tx.queryNumber("SELECT seq FROM sqlite_sequence WHERE name = 'runs'")
	for _, comment := range c.Comments {
		if in.added[comment.TaskID] {
			comment.ID = offsetID(comments, comment.ID)
			insertRecord(tx, "comments", &comment)
		}
	}
	for _, run := range c.Runs {
		if !in.added[run.TaskID] {
			continue
		}
		if run.EndedAt == 0 {
			run.EndedAt = tx.Now
			run.Outcome = transitions[Reclaim].outcome
		}
		run.ID = offsetID(runs, run.ID)
		run.Worker = ""
		run.Metadata = toValidJSON(run.Metadata)
		insertRecord(tx, "runs", &run)
	}
	for _, e := range c.Events {
		if in.added[e.TaskID] {
			e.ID = offsetID(events, e.ID)
			e.RunID = offsetID(runs, e.RunID)
			e.Payload = toValidJSON(e.Payload)
			insertRecord(tx, "events", &e)
		}
	}
}

func offsetID(base, id int64) int64 {
	if id <= 0 {
		return 0
	}
	return base + id
}

// toValidJSON keeps text that is not JSON as a string.
func toValidJSON(text json.RawMessage) json.RawMessage {
	if len(text) == 0 || string(text) == "null" {
		return nil
	}
	if !json.Valid(text) {
		text, _ = json.Marshal(string(text))
	}
	return text
}
