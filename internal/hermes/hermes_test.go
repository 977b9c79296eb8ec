package hermes_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"github.com/berth/berth/internal/hermes"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// The tables as Hermes' first boards had them, and the columns that it added later.
const (
	firstSchema = `PRAGMA journal_mode = WAL;
		CREATE TABLE tasks (id TEXT PRIMARY KEY, title TEXT, body TEXT, assignee TEXT, status TEXT, priority INTEGER, created_by TEXT, created_at INTEGER,
			started_at INTEGER, completed_at INTEGER, workspace_kind TEXT DEFAULT 'scratch', workspace_path TEXT, claim_lock TEXT, claim_expires INTEGER, tenant TEXT, result TEXT);
		CREATE TABLE task_links (parent_id TEXT, child_id TEXT);
		CREATE TABLE task_comments (id INTEGER PRIMARY KEY AUTOINCREMENT, task_id TEXT, author TEXT, body TEXT, created_at INTEGER);
		CREATE TABLE task_events (id INTEGER PRIMARY KEY AUTOINCREMENT, task_id TEXT, kind TEXT, payload TEXT, created_at INTEGER);`
	laterSchema = firstSchema + `
		ALTER TABLE tasks ADD skills TEXT; ALTER TABLE tasks ADD branch_name TEXT; ALTER TABLE tasks ADD goal_mode INTEGER; ALTER TABLE task_events ADD run_id INTEGER;
		CREATE TABLE task_runs (id INTEGER PRIMARY KEY AUTOINCREMENT, task_id TEXT, profile TEXT, status TEXT, started_at INTEGER, ended_at INTEGER, outcome TEXT, summary TEXT, metadata TEXT, error TEXT);
		CREATE TABLE task_attachments (id INTEGER PRIMARY KEY, task_id TEXT, filename TEXT);`
)

// makeBoard leaves the board open, as a running Hermes does, so its rows are only in the WAL.
func makeBoard(t *testing.T, path, sql string) {
	t.Helper()
	testbed.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	conn, err := sqlite3.Open(path)
	testbed.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	testbed.Must(t, conn.Exec(sql))
}

func fingerprintDir(t *testing.T, dir string) (all string) {
	testbed.Must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			all += fmt.Sprintln(path, info.Size(), info.Mode(), info.ModTime())
		}
		return err
	}))
	return all
}

// importFrom runs the command, and checks that it leaves the source alone.
func importFrom(t *testing.T, s *testbed.Fixture, code int) (r hermes.Report) {
	t.Helper()
	source := filepath.Join(s.Dir, "h")
	before := fingerprintDir(t, source)
	out := s.Berth("import", "hermes", source, "--json")
	if err := json.Unmarshal([]byte(out.Stdout), &r); err != nil || out.Code != code {
		t.Fatalf("%v: %+v", err, out)
	}
	testbed.Equal(t, fingerprintDir(t, source), before)
	if strings.Contains(out.Stdout, "sk-secret") {
		t.Errorf("the report shows a secret: %s", out.Stdout)
	}
	return r
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	testbed.Must(t, err)
	return string(text)
}

func TestSettingsAndProfiles(t *testing.T) {
	s := testbed.NewFixture(t)
	s.Write("h/config.yaml", "model:\n  api_key: sk-secret\nterminal:\n  backend: local # mine\n  cwd: /home/me/src\n  timeout: 77\n  sandbox_dir: /mnt/boxes\n  persistent_shell: true\n  credential_files: [keys/token.json]\n")
	s.Write("h/.env", "KEY=sk-secret\nexport TERMINAL_ENV=\"local\"\nTERMINAL_TIMEOUT=60\n")
	s.Write("h/keys/token.json", "{}")
	s.Write("h/SOUL.md", "")
	s.Write("h/active_profile", "coder\n")
	const docker = "# untouched\nterminal:\n    backend:   docker\n    cwd: /app\n    docker_env: {A: '${B}'}\n"
	s.Write("h/profiles/coder/config.yaml", docker)
	s.Write("h/profiles/cloud/config.yaml", "terminal: {backend: vercel_sandbox}")
	s.Write("h/profiles/taken/config.yaml", "terminal: {timeout: 1}")
	s.Write(filepath.Join(s.Home, "profiles/taken/config.yaml"), "terminal: {timeout: 2}")
	s.Write(filepath.Join(s.Home, "config.yaml"), "# only a comment\n")

	r := importFrom(t, s, 0)
	get := func(profile, key string) string { return strings.TrimSpace(s.OK("-p", profile, "config", "get", key)) }
	testbed.Equal(t, fmt.Sprintf("%q", []string{get("default", "backend"), get("default", "timeout"), get("default", "cwd"), get("default", "sandbox_dir"), get("cloud", "backend"), get("taken", "timeout")}),
		`["auto" "77" "" "" "auto" "2"]`)
	testbed.Contains(t, readFile(t, s.Home, "config.yaml"), "# mine", "api_key")
	testbed.Equal(t, readFile(t, s.Home, ".env"), "KEY=sk-secret\n# export TERMINAL_ENV=\"local\"\nTERMINAL_TIMEOUT=60\n")
	testbed.Equal(t, readFile(t, s.Home, "profiles/coder/config.yaml"), docker)
	testbed.Equal(t, readFile(t, s.Home, "keys/token.json")+readFile(t, s.Home, "active_profile"), "{}coder\n")
	if info, err := os.Stat(filepath.Join(s.Home, ".env")); err != nil || info.Mode() != 0o600 {
		t.Errorf(".env is not private: %v", err)
	}
	testbed.Contains(t, fmt.Sprint(r.Changed), "terminal.backend was local", "TERMINAL_ENV=local", "terminal.cwd", "terminal.sandbox_dir", "vercel_sandbox")
	testbed.Contains(t, fmt.Sprint(r.Left), "SOUL.md", "ignores model, terminal.persistent_shell", "taken/config.yaml is kept")
	testbed.Contains(t, fmt.Sprint(r.Advice), "terminal.docker_env")

	again := importFrom(t, s, 0)
	testbed.Equal(t, len(again.Copied)+len(again.Changed), 0)
}

func TestNoTwoProfilesKeepOnePort(t *testing.T) {
	s := testbed.NewFixture(t)
	s.Write("h/.env", "API_SERVER_ENABLED=on\n")
	for name, port := range map[string]string{"a": "8642", "b": "9000", "c": "9000"} {
		s.Write("h/profiles/"+name+"/.env", "API_SERVER_PORT="+port+"\n")
	}
	r := importFrom(t, s, 0)
	testbed.Equal(t, readFile(t, s.Home, "profiles/a/.env")+readFile(t, s.Home, "profiles/b/.env")+readFile(t, s.Home, "profiles/c/.env"),
		"# API_SERVER_PORT=8642\nAPI_SERVER_PORT=9000\n# API_SERVER_PORT=9000\n")
	testbed.Equal(t, len(r.Changed), 2)
	testbed.Contains(t, fmt.Sprint(r.Advice), "API_SERVER_ENABLED now serves")
}

func TestBoards(t *testing.T) {
	s := testbed.NewFixture(t)
	makeBoard(t, filepath.Join(s.Dir, "h/kanban.db"), laterSchema+`
		INSERT INTO tasks (id, title, assignee, status, priority, created_at, workspace_kind, workspace_path, claim_lock, skills, branch_name) VALUES
			('t_done', 'Plan', 'coder', 'done', 3, 100, 'scratch', '/old/place', NULL, '["go"]', NULL),
			('t_busy', 'Build', 'coder', 'running', 0, 101, 'scratch', NULL, 'host:1', NULL, NULL),
			('t_wait', 'Ship', NULL, 'todo', 0, 102, 'worktree', '/src/app/.worktrees/t_wait', NULL, NULL, 'wt/ship'),
			('t_stuck', 'Ask', 'coder', 'blocked', 0, 103, 'dir', '/srv/data', NULL, NULL, NULL);
		INSERT INTO task_links VALUES ('t_done', 't_busy'), ('t_busy', 't_wait');
		INSERT INTO task_comments VALUES (1, 't_done', 'user', 'Looks right', 110);
		INSERT INTO task_runs VALUES (1, 't_done', 'coder', 'done', 105, 109, 'completed', 'Planned', '{"files": 2}', NULL), (2, 't_busy', 'coder', 'running', 111, NULL, NULL, NULL, NULL, NULL);
		INSERT INTO task_events VALUES (1, 't_stuck', 'blocked', '{"reason": "needs a key"}', 120, NULL);
		INSERT INTO task_attachments VALUES (1, 't_done', 'a.pdf')`)
	s.Write("h/kanban/logs/t_done.log", "worked\n")
	s.Write("h/kanban/workspaces/t_busy/half.txt", "half done")
	makeBoard(t, filepath.Join(s.Dir, "h/kanban/boards/old/kanban.db"), firstSchema+`INSERT INTO tasks (id, title, status, created_at) VALUES ('t_old', 'Old', 'ready', 1)`)
	s.Write("h/kanban/boards/old/board.json", `{"name": "The old one", "default_workdir": null}`)
	s.Write("h/kanban/boards/broken/kanban.db", strings.Repeat("no database ", 100))
	s.Write("h/kanban/current", "old\n")

	r := importFrom(t, s, 125)
	if len(r.Failed) != 1 || r.Failed[0].Path != "kanban/boards/broken/kanban.db" {
		t.Errorf("failed: %v", r.Failed)
	}
	testbed.Contains(t, fmt.Sprint(r.Changed, r.Left, r.Advice), "t_busy was running", "no attachments", "worker.command")
	testbed.Contains(t, fmt.Sprint(importFrom(t, s, 125).Left), "4 tasks are on board default already")

	show := func(board, id string) kanban.Detail {
		b, err := kanban.Open(s.Home, board)
		testbed.Must(t, err)
		defer func() { _ = b.Close() }()
		d, err := b.GetDetail(t.Context(), id)
		testbed.Must(t, err)
		return d
	}
	done, busy, wait, stuck := show("default", "t_done"), show("default", "t_busy"), show("default", "t_wait").Task, show("default", "t_stuck").Task
	testbed.Equal(t, fmt.Sprintln(done.Task.Priority, done.Task.Skills, done.LatestSummary, done.Children, len(done.Comments), done.Comments[0].Body), "3 [go] Planned [t_busy] 1 Looks right\n")
	testbed.Equal(t,
		fmt.Sprintln(busy.Task.Status, busy.Task.ClaimLock, busy.Runs[0].Outcome, readFile(t, busy.Task.WorkspacePath, "half.txt")),
		"ready  reclaimed half done\n")
	testbed.Equal(t, fmt.Sprintln(wait.Status, wait.Repository, wait.BranchName), "todo /src/app wt/ship\n")
	testbed.Equal(t, fmt.Sprintln(stuck.Status, stuck.BlockReason, stuck.WorkspacePath), "blocked needs a key /srv/data\n")
	testbed.Equal(t, readFile(t, s.Home, "kanban/logs/t_done.log"), "worked\n")
	testbed.Equal(t, show("", "t_old").Task.Title, "Old")

	// A task goes on from where Hermes left it.
	s.OK("profile", "create", "coder")
	s.OK("-p", "coder", "config", "set", "backend", "local")
	s.OK("kanban", "--board", "default", "edit", "t_busy", "--command", "cat half.txt")
	s.OK("kanban", "--board", "default", "wait", "--dispatch", "--timeout", "60s", "t_busy")
	testbed.Equal(t, show("default", "t_busy").LatestSummary, "half done")
}

func TestSandboxFiles(t *testing.T) {
	for _, target := range []string{"docker", "native"} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			s := testbed.On(t, target)
			testbed.Must(t, os.Chmod(s.Write("h/sandboxes/docker/default/workspace/bin/tool", "#!/bin/sh\necho from hermes"), 0o755))
			testbed.Must(t, os.Symlink("/etc/hostname", filepath.Join(s.Dir, "h/sandboxes/docker/default/workspace/link")))
			s.Write("h/sandboxes/docker/default/home/.note", "at home\n")
			s.Write("h/sandboxes/singularity/image.sif", "")
			testbed.Contains(t, fmt.Sprint(importFrom(t, s, 0).Left), "singularity")
			testbed.Equal(t, s.OK("exec", "/workspace/bin/tool; cat ~/.note; readlink /workspace/link; echo changed >~/.note"), "from hermes\nat home\n/etc/hostname\n")
			testbed.Contains(t, fmt.Sprint(importFrom(t, s, 0).Left), "has files in Berth already")
			testbed.Equal(t, s.OK("exec", "cat ~/.note")+readFile(t, s.Dir, "h/sandboxes/docker/default/home/.note"), "changed\nat home\n")
		})
	}
}

func TestFilesThatOnlyRootMayRead(t *testing.T) {
	s := testbed.NewFixture(t)
	s.AsUser()
	// The name is Hermes' for the task id profile:coder.
	const dir = "h/profiles/coder/sandboxes/docker/profile_coder-196e5f9daec2/"
	s.Write(dir+"home/open", "x")
	closed := filepath.Dir(s.Write(dir+"home/.ssh/key", "x"))
	testbed.Must(t, os.Chown(closed, 0, 0))
	testbed.Must(t, os.Chmod(closed, 0o700))
	r := importFrom(t, s, 125)
	testbed.Contains(t, fmt.Sprint(r.Failed), ".ssh; copy those as root")
	testbed.Contains(t, fmt.Sprint(r.Copied), "-p coder --task default`")
	if found, _ := filepath.Glob(filepath.Join(s.Home, "sandboxes/coder/*/home/open")); len(found) != 1 {
		t.Error("the readable file was not copied")
	}
}

func TestWrongSources(t *testing.T) {
	s := testbed.NewFixture(t)
	testbed.Contains(t, s.Berth("import", "hermes", s.Dir).Stderr, "is not a Hermes home")
	testbed.Contains(t, s.Berth("import", "hermes", s.Home).Stderr, "overlap")
}
