package hermes

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/berth/berth/internal/kanban"
)

// row is one record by its columns' names. Hermes has added columns over time,
// and a missing one reads as unset.
type row map[string]string

func (r row) getNumber(column string) int64 {
	n, _ := strconv.ParseFloat(r[column], 64)
	return int64(n)
}

// tables holds the rows of each of a board's tables.
type tables map[string][]row

// readDatabase reads a copy, since SQLite writes beside any file that it opens in WAL mode.
func readDatabase(path string) (tables, error) {
	scratch, err := os.MkdirTemp("", "berth-import-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	copied := filepath.Join(scratch, "kanban.db")
	if err := copyQuiescent(path, copied); err != nil {
		return nil, err
	}
	conn, err := sqlite3.OpenFlags(copied, sqlite3.OPEN_READWRITE)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	if checkRows, err := queryRows(conn, "PRAGMA quick_check(1)"); err != nil {
		return nil, err
	} else if text := checkRows[0]["quick_check"]; text != "ok" {
		return nil, fmt.Errorf("the file is damaged: %s", text)
	}
	present, err := queryRows(conn, `SELECT name FROM sqlite_schema WHERE type = 'table'
		AND name IN ('tasks', 'task_links', 'task_comments', 'task_runs', 'task_events', 'task_attachments', 'kanban_notify_subs')`)
	all := tables{}
	for i := 0; i < len(present) && err == nil; i++ {
		all[present[i]["name"]], err = queryRows(conn, "SELECT * FROM "+present[i]["name"])
	}
	return all, err
}

// copyQuiescent copies a database and its journals at a moment when nothing changes them.
func copyQuiescent(from, to string) error {
	suffixes := []string{"", "-wal", "-journal"}
	stamps := func() (all string) {
		for _, suffix := range suffixes {
			if info, err := os.Stat(from + suffix); err == nil {
				all += fmt.Sprintln(suffix, info.Size(), info.ModTime().UnixNano())
			}
		}
		return all
	}
	for range 5 {
		before := stamps()
		for _, suffix := range suffixes {
			if err := copyFile(from+suffix, to+suffix); suffix != "" && errors.Is(err, fs.ErrNotExist) {
				_ = os.Remove(to + suffix)
			} else if err != nil {
				return err
			}
		}
		if stamps() == before {
			return nil
		}
	}
	return errors.New("the board keeps changing; stop Hermes' gateway, and import again")
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

func queryRows(conn *sqlite3.Conn, sql string) (rows []row, err error) {
	stmt, _, err := conn.Prepare(sql)
	if err != nil {
		return nil, err
	}
	defer func() { _ = stmt.Close() }()
	for stmt.Step() {
		r := make(row, stmt.ColumnCount())
		for i := range stmt.ColumnCount() {
			r[stmt.ColumnName(i)] = strings.ToValidUTF8(strings.ReplaceAll(stmt.ColumnText(i), "\x00", ""), "\ufffd")
		}
		rows = append(rows, r)
	}
	return rows, stmt.Err()
}

// toContents turns Hermes' rows into Berth's records.
func (all tables) toContents() (c kanban.Contents) {
	// Hermes keeps why a task is blocked, and who asked for its review, only in its history.
	blockReasons := map[string]string{}
	implementers := map[string]string{}
	for _, r := range all["task_events"] {
		e := kanban.Event{ID: r.getNumber("id"), TaskID: r["task_id"], RunID: r.getNumber("run_id"), Kind: r["kind"],
			Payload: json.RawMessage(r["payload"]), CreatedAt: r.getNumber("created_at")}
		if e.Kind == "blocked" || e.Kind == "gave_up" {
			var reason struct{ Reason, Error string }
			_ = json.Unmarshal(e.Payload, &reason)
			blockReasons[e.TaskID] = reason.Reason + reason.Error
		}
		c.Events = append(c.Events, e)
	}
	for _, r := range all["task_runs"] {
		if r["outcome"] == "review_requested" {
			implementers[r["task_id"]] = r["profile"]
		}
		c.Runs = append(c.Runs, kanban.Run{
			ID: r.getNumber("id"), TaskID: r["task_id"], Profile: r["profile"], ClaimedFrom: kanban.Ready, StartedAt: r.getNumber("started_at"),
			EndedAt: r.getNumber("ended_at"), Outcome: r["outcome"], Summary: r["summary"], Metadata: json.RawMessage(r["metadata"]),
			Error: r["error"],
		})
	}
	for _, r := range all["task_links"] {
		c.Links = append(c.Links, kanban.Link{ParentID: r["parent_id"], ChildID: r["child_id"]})
	}
	for _, r := range all["task_comments"] {
		c.Comments = append(c.Comments, kanban.Comment{ID: r.getNumber("id"), TaskID: r["task_id"], Author: r["author"], Body: r["body"],
			CreatedAt: r.getNumber("created_at")})
	}
	for _, r := range all["tasks"] {
		t := r.toTask()
		t.Implementer = implementers[t.ID]
		if t.Status == kanban.Blocked {
			t.BlockReason = blockReasons[t.ID]
		}
		c.Tasks = append(c.Tasks, t)
	}
	return c
}

func (r row) toTask() kanban.Task {
	t := kanban.Task{
		ID: r["id"], Title: r["title"], Body: r["body"], Assignee: r["assignee"], Status: kanban.Status(r["status"]),
		Priority: int(r.getNumber("priority")),
		Tenant:   r["tenant"], CreatedBy: r["created_by"], CreatedAt: r.getNumber("created_at"), StartedAt: r.getNumber("started_at"),
		CompletedAt:   r.getNumber("completed_at"),
		WorkspaceKind: r["workspace_kind"], BranchName: r["branch_name"], Result: r["result"], IdempotencyKey: r["idempotency_key"],
		ConsecutiveFailures: int(r.getNumber("consecutive_failures")), LastFailureError: r["last_failure_error"],
		MaxRetries: int(r.getNumber("max_retries")), MaxRuntimeSeconds: r.getNumber("max_runtime_seconds"),
		ModelOverride: r["model_override"], ProviderOverride: r["provider_override"], BlockKind: r["block_kind"],
		BlockRecurrences: int(r.getNumber("block_recurrences")),
	}
	_ = json.Unmarshal([]byte(r["skills"]), &t.Skills)
	switch t.WorkspaceKind {
	case kanban.Dir:
		t.WorkspacePath = r["workspace_path"]
	case kanban.Worktree:
		t.Repository, _, _ = strings.Cut(r["workspace_path"], "/.worktrees/")
	}
	return t
}
