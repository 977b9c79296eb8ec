package kanban

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/berth/berth/internal/config"
)

// Limits on text, in bytes.
const (
	maxLine = 1000
	maxText = 1 << 20
)

const maxParents = 10_000

// Draft is a task to create. Only Title is required.
type Draft struct {
	Title    string   `json:"title"`
	Body     string   `json:"body,omitempty"`
	Command  string   `json:"command,omitempty"`
	Assignee string   `json:"assignee,omitempty"`
	Priority int      `json:"priority,omitempty"`
	Tenant   string   `json:"tenant,omitempty"`
	Parents  []string `json:"parents,omitempty"`
	// Status may be Triage or Blocked. Otherwise the parents decide between Todo and Ready.
	Status Status `json:"status,omitempty"`
	// Workspace is scratch, dir:PATH, worktree or worktree:REPOSITORY, with absolute paths.
	// It lets the task's sandbox write to that directory of the host.
	Workspace string `json:"workspace,omitempty"`
	Branch    string `json:"branch,omitempty"`
	// Image or Snapshot is what the task's sandbox starts from. Snapshot is TASK:NAME, in the assignee's profile.
	Image    string `json:"image,omitempty"`
	Snapshot string `json:"snapshot,omitempty"`
	// IdempotencyKey makes Create return the unarchived task that has it, if there is one.
	IdempotencyKey    string   `json:"idempotency_key,omitempty"`
	MaxRetries        int      `json:"max_retries,omitempty"`
	MaxRuntimeSeconds int64    `json:"max_runtime_seconds,omitempty"`
	Skills            []string `json:"skills,omitempty"`
	Model             string   `json:"model,omitempty"`
	Provider          string   `json:"provider,omitempty"`
	CreatedBy         string   `json:"created_by,omitempty"`
}

// Create adds a task.
func (b *Board) Create(ctx context.Context, d Draft) (Task, error) {
	return updateValue(ctx, b, func(tx *Tx) (Task, error) { return tx.Create(d) })
}

// Create adds a task.
func (tx *Tx) Create(d Draft) (Task, error) {
	t := Task{
		Title: strings.TrimSpace(d.Title), Body: d.Body, Command: d.Command, Assignee: d.Assignee, Status: cmp.Or(d.Status, Ready),
		Priority: d.Priority, Tenant: d.Tenant, CreatedBy: d.CreatedBy, CreatedAt: tx.Now, IdempotencyKey: d.IdempotencyKey,
		MaxRetries: d.MaxRetries, MaxRuntimeSeconds: d.MaxRuntimeSeconds, Skills: d.Skills, ModelOverride: d.Model, ProviderOverride: d.Provider,
		Image: d.Image, Snapshot: d.Snapshot,
	}
	if t.Status != Ready && t.Status != Triage && t.Status != Blocked {
		return t, newRejection(ErrInvalid, "a task can start as ready, triage or blocked, not %.40q", t.Status)
	}
	if len(d.Parents) > maxParents {
		return t, newRejection(ErrInvalid, "the task names %d parents, and the limit is %d; link the rest", len(d.Parents), maxParents)
	}
	if err := t.normalizeFields(); err != nil {
		return t, err
	}
	if duplicates := tx.findByIdempotencyKey(t.IdempotencyKey); len(duplicates) > 0 {
		return duplicates[0], nil
	}
	for t.ID == "" || tx.hasTask(t.ID) {
		t.ID = fmt.Sprintf("t_%08x", rand.Uint32())
	}
	if err := tx.setWorkspace(&t, d.Workspace, d.Branch); err != nil {
		return t, err
	}
	for _, id := range d.Parents {
		parent, err := tx.Task(id)
		if err != nil {
			return t, err
		}
		if t.Status == Ready && !parent.Status.IsFinished() {
			t.Status = Todo
		}
		tx.exec("INSERT OR IGNORE INTO links VALUES (?, ?)", id, t.ID)
	}
	insertRecord(tx, "tasks", &t)
	payload := Payload{"status": t.Status, "assignee": t.Assignee, "tenant": t.Tenant}
	if len(d.Parents) > 0 {
		payload["parents"] = d.Parents
	}
	tx.RecordEvent(t.ID, 0, "created", payload)
	return t, nil
}

func (tx *Tx) hasTask(id string) bool {
	return tx.queryNumber("SELECT 1 FROM tasks WHERE id = ?", id) != 0
}

func (tx *Tx) findByIdempotencyKey(key string) []Task {
	if key == "" {
		return nil
	}
	return queryRecords[Task](tx, "tasks WHERE idempotency_key = ? AND idempotency_key != '' AND status != 'archived'", key)
}

// FormatWorkspace returns the Draft.Workspace of a task with the same kind of workspace, and the same directory or repository.
func (t Task) FormatWorkspace() string {
	return t.WorkspaceKind + map[string]string{Dir: ":" + t.WorkspacePath, Worktree: ":" + t.Repository}[t.WorkspaceKind]
}

func (tx *Tx) setWorkspace(t *Task, workspace, branch string) error {
	kind, path, _ := strings.Cut(cmp.Or(workspace, Scratch), ":")
	if kind != Scratch && path == "" {
		path = tx.GetSetting(SettingWorkdir)
	}
	switch t.WorkspaceKind = kind; {
	case branch != "" && kind != Worktree:
		return newRejection(ErrInvalid, "only a worktree workspace has a branch; the workspace is %.80q, and the branch %.80q", kind, branch)
	case kind == Scratch && path == "":
		return nil
	case kind != Dir && kind != Worktree:
		return newRejection(ErrInvalid, "the workspace must be scratch, dir:PATH, worktree or worktree:REPOSITORY, not %.80q", workspace)
	case !filepath.IsAbs(path):
		return newRejection(ErrInvalid, "the workspace needs an absolute path, as in %s:/path/to/project, not %.200q", kind, path)
	case kind == Dir:
		// A link that changed later would give the task another directory, and another sandbox.
		resolved, err := config.RealPath(path)
		t.WorkspacePath = resolved
		if err != nil {
			t.WorkspacePath = filepath.Clean(path)
		}
	case strings.HasPrefix(branch, "-") || strings.Contains(branch, "..") || strings.Contains(branch, "@{") ||
		strings.ContainsAny(branch, " \t\r\n~^:?*[\\"):
		return newRejection(ErrInvalid, "%.80q cannot be the name of a branch", branch)
	default:
		t.Repository = filepath.Clean(path)
		t.BranchName = cmp.Or(branch, "wt/"+t.ID)
	}
	return cmp.Or(checkText("workspace", path, 4096), checkText("branch", branch, 200))
}

// normalizeFields checks what a user may set.
func (t *Task) normalizeFields() (err error) {
	const maxLimit = 1 << 31
	switch {
	case t.Title == "":
		return newRejection(ErrInvalid, "a task needs a title")
	case t.Command != "" && strings.TrimSpace(t.Command) == "":
		return newRejection(ErrInvalid, "the command is blank")
	case t.Priority < math.MinInt32 || t.Priority > math.MaxInt32:
		return newRejection(ErrInvalid, "the priority must be from %d to %d, not %d", math.MinInt32, math.MaxInt32, t.Priority)
	case t.MaxRetries < 0 || t.MaxRetries > maxLimit:
		return newRejection(ErrInvalid, "max_retries must be from 0, for unset, to %d, not %d", maxLimit, t.MaxRetries)
	case t.MaxRuntimeSeconds < 0 || t.MaxRuntimeSeconds > maxLimit:
		return newRejection(ErrInvalid, "max_runtime_seconds must be from 0, for unset, to %d, not %d", maxLimit, t.MaxRuntimeSeconds)
	}
	if err := t.validateSource(); err != nil {
		return err
	}
	t.Assignee, err = normalizeAssignee(t.Assignee)
	return cmp.Or(err, checkText("title", t.Title, maxLine), checkText("body", t.Body, maxText), checkText("command", t.Command, maxText),
		checkText("tenant", t.Tenant, maxLine), checkText("author", t.CreatedBy, maxLine),
		checkText("idempotency key", t.IdempotencyKey, maxLine),
		checkText("model", t.ModelOverride, maxLine), checkText("provider", t.ProviderOverride, maxLine),
		checkText("list of skills", strings.Join(t.Skills, ","), maxLine), checkText("result", t.Result, maxText))
}

// validateSource checks the image or snapshot that the task's sandbox starts from.
func (t *Task) validateSource() error {
	switch {
	case t.Image != "" && t.Snapshot != "":
		return newRejection(ErrInvalid, "a task starts from an image or a snapshot, not both %.80q and %.80q", t.Image, t.Snapshot)
	case strings.HasPrefix(t.Image, "-") || strings.ContainsFunc(t.Image, unicode.IsSpace):
		return newRejection(ErrInvalid, "%.80q cannot be the name of an image", t.Image)
	case t.Snapshot == "":
		return checkText("image", t.Image, maxLine)
	}
	if _, _, err := ParseSnapshot(t.Snapshot); err != nil {
		return err
	}
	return checkText("snapshot", t.Snapshot, maxLine)
}

// ParseSnapshot splits TASK:NAME. A task id may contain colons, and a snapshot's name may not.
func ParseSnapshot(reference string) (task, name string, err error) {
	task, name, _ = strings.CutLast(reference, ":")
	if task == "" || name == "" {
		return "", "", newRejection(ErrInvalid, "the snapshot must be TASK:NAME, as in default:ready, not %.80q", reference)
	}
	return task, name, nil
}

// normalizeAssignee normalises an assignee. It need not be a profile: someone may claim its tasks by hand.
func normalizeAssignee(name string) (string, error) {
	if name = strings.TrimSpace(name); name == "" || strings.EqualFold(name, "none") {
		return "", nil
	}
	slug, err := config.NormalizeSlug("assignee", name)
	if err != nil {
		return "", newRejection(ErrInvalid, "%v", err)
	}
	return slug, nil
}

// SanitizeText returns text as the board accepts it: in valid UTF-8, and without NUL.
func SanitizeText(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", ""), "\uFFFD")
}

func checkText(description, text string, limit int) error {
	switch {
	case len(text) > limit:
		return newRejection(ErrInvalid, "the %s has %d bytes, and the limit is %d", description, len(text), limit)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return newRejection(ErrInvalid, "the %s must be UTF-8 text without NUL", description)
	}
	return nil
}
