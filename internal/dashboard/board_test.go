package dashboard

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/testbed"
)

// boardFixture is a native fixture with its default board open, and no service manager.
type boardFixture struct {
	*testbed.Fixture
	t     *testing.T
	board *kanban.Board
}

func newBoardFixture(t *testing.T) *boardFixture {
	t.Helper()
	testbed.Need(t, "chromium")
	fixture := testbed.On(t, "native")
	fixture.Env = append(fixture.Env, "XDG_RUNTIME_DIR="+t.TempDir(), "DBUS_SESSION_BUS_ADDRESS=")
	board, err := kanban.Open(fixture.Home, kanban.DefaultBoard)
	testbed.Must(t, err)
	t.Cleanup(func() {
		fixture.OK("gateway", "stop")
		testbed.Must(t, board.Close())
	})
	return &boardFixture{fixture, t, board}
}

func (f *boardFixture) createTask(draft kanban.Draft) string {
	f.t.Helper()
	task, err := f.board.Create(f.t.Context(), draft)
	testbed.Must(f.t, err)
	return task.ID
}

func (f *boardFixture) showTask(id string) kanban.Detail {
	f.t.Helper()
	detail, err := f.board.GetDetail(f.t.Context(), id)
	testbed.Must(f.t, err)
	return detail
}

// findTask returns the only task that matches search.
func (f *boardFixture) findTask(search string) kanban.Task {
	f.t.Helper()
	tasks, err := f.board.List(f.t.Context(), kanban.Filter{Search: search})
	if err != nil || len(tasks) != 1 {
		f.t.Fatalf("%d tasks match %q: %v", len(tasks), search, err)
	}
	return tasks[0]
}

func TestFirstTaskRunsFromThePage(t *testing.T) {
	t.Parallel()
	f := newBoardFixture(t)
	page := openDashboard(t, f.Fixture)
	page.click("nav a", "Board")
	page.waitForText("h2", "The board is empty")
	page.typeText("n")
	page.fill("[name=title]", markup)
	page.fill("[name=command]", `seq -f 'line %g.' 3000; printf '\033[31m%s\033[0m\n' '`+markup+`'; until [ -e go ]; do sleep 0.05; done`)
	page.selectOption("[name=workspace]", "dir")
	page.fill("[name=directory]", f.Dir)

	// The input survives a click outside the form, Escape and a lost response.
	page.run(chromedp.MouseClickXY(5, 5))
	page.waitForText("dialog h2", "New task")
	page.pressKey(kb.Escape)
	page.click(".page-header button", "New task")
	page.dropNextResponse("/tasks")
	page.click("dialog footer button", "Create")
	page.waitForText("dialog .notice", "did not respond")
	page.click("dialog footer button", "Create")
	page.click("[data-status=running] .card a", markup)
	id := f.findTask("").ID
	page.waitUntil(`%s?.style.color === "var(--ansi-1)"`, findElement(".log-line span span", markup))

	page.click(".tabs a", "Log")
	page.click(".log button", "Earlier lines")
	page.waitForText(".log-line", "line 2100.")
	page.waitForAbsence(".log-line", "line 3000.")
	page.fill("[type=search]", "LINE 7.")
	page.waitUntil(`document.querySelectorAll(".log-line").length === 1 && %s`, findElement(".log-line", "line 7."))

	page.click(".tabs a", "Overview")
	page.closeConnections()
	f.Write("go", "")
	page.waitForText(".page-header .badge", "done")
	page.waitForText(".entry", "exit code 0")
	page.fill("[name=body]", "seen "+markup)
	page.doubleClick("button", "Comment")
	page.waitForText(".entry .bounded-text", "seen "+markup)
	testbed.Equal(t, len(f.showTask(id).Comments), 1)

	var result strings.Builder
	for index := range 3000 {
		fmt.Fprintf(&result, "\033[32mresult %d.\033[0m\n", index)
	}
	_, err := f.board.Edit(t.Context(), id, kanban.Edit{Result: new(result.String())})
	testbed.Must(t, err)
	page.waitForText(".bounded-text", "result 19.")
	page.waitForAbsence(".bounded-text", "result 20.")
	page.click(".bounded-text button", "2,980 lines hidden")
	page.waitForText(".bounded-text", "result 1000.")
}

func TestTaskFormSetsEveryFieldAndTheAgent(t *testing.T) {
	t.Parallel()
	f := newBoardFixture(t)
	f.OK("profile", "create", "coder")
	f.Set("kanban.default_assignee", "coder")
	dotenvPath := f.Write(filepath.Join(f.Home, "profiles", "coder", ".env"), "KEPT=1")
	runShell(t, f.Dir, initProject)
	parent := f.createTask(kanban.Draft{Title: "write the schema", Status: kanban.Blocked})
	f.createTask(kanban.Draft{Title: "unrelated", Status: kanban.Blocked})
	page := openDashboard(t, f.Fixture)
	page.navigate("/#/board")
	page.click("button", "New task")
	page.click("dialog .notice button", "Choose an agent")
	page.selectOption("[name=agent]", "codex")
	page.fill("[name=api_key]", " sk-test$key ")
	page.click("dialog button", "Use this agent")
	page.waitForAbsence("dialog .notice", "has no agent")
	dotenv, err := os.ReadFile(dotenvPath)
	testbed.Must(t, err)
	testbed.Equal(t, string(dotenv), "KEPT=1\nOPENAI_API_KEY='sk-test$key'\n")
	testbed.Contains(t, f.OK("profile", "show", "coder", "--json"), `"worker_agent": "codex"`)

	page.click("[name=starts_gateway]", "") // so that no agent runs
	page.click("summary", "More options")
	page.selectOption("[name=workspace]", "worktree")
	page.selectOption("[name=status]", "triage")
	for name, value := range map[string]string{
		"title": "migrate", "body": "a\nb", "priority": "7", "branch": "work", "image": "berth-test/none", "skills": "go, sql", "tenant": "acme",
		"created_by": "me", "max_runtime_seconds": "soon", "max_retries": "3", "model": "m", "provider": "p", "parent_search": "SCHEMA",
	} {
		page.fill("[name="+name+"]", value)
	}
	page.click("[role=option]", "write the schema")
	page.click("dialog footer button", "Create")
	page.waitForText("dialog .notice", "must be a duration")
	page.fill("[name=max_runtime_seconds]", "1h 30m")
	page.click("dialog footer button", "Create")
	page.click("[data-status=triage] .card a", "migrate")
	page.click("button", "Edit")
	page.fill("[name=priority]", "-2")
	page.click("dialog button", "Save")
	// The page alone cannot tell, since the repository's random path may contain "-2".
	testbed.WaitUntil(t, "the priority is saved", func() bool { return f.findTask("migrate").Priority == -2 })
	page.waitForText(".description-list dd", "-2")
	task := f.findTask("migrate")
	testbed.Equal(t, fmt.Sprintln(task.Body, task.Assignee, task.Priority, task.Repository, task.BranchName, task.Image, task.Skills,
		task.Tenant, task.CreatedBy, task.MaxRuntimeSeconds, task.MaxRetries, task.ModelOverride, task.ProviderOverride,
		f.showTask(task.ID).Parents),
		"a\nb coder -2 "+f.Dir+" work berth-test/none [go sql] acme me 5400 3 m p ["+parent+"]\n")
	testbed.Contains(t, f.Berth("gateway", "status").Stdout, "stopped")
}

func TestMovesDoWhatTheColumnSays(t *testing.T) {
	t.Parallel()
	f := newBoardFixture(t)
	id := f.createTask(kanban.Draft{Title: "movable", Assignee: "default", Command: "true", Status: kanban.Blocked})
	page := openDashboard(t, f.Fixture)
	page.navigate("/#/board")
	fromX, fromY := page.locate(".card a", "movable")
	toX, toY := page.locate("[data-status=todo]", "")
	page.run(chromedp.DragAndDropXY(fromX, fromY, toX, toY))
	page.waitForText("[data-status=todo] .card", "Waits to be promoted")
	f.OK("kanban", "dispatch")
	testbed.Equal(t, f.showTask(id).Task.Status, kanban.Todo)

	page.setViewport(390, 800)
	evaluate[bool](page, `!document.querySelector(".card a").focus()`)
	page.typeText("\t\r")
	page.click(".move-targets button", "Ready")
	page.click(".notice button", "Start the gateway")
	page.click("[data-status=done] .card a", "movable")
	f.OK("gateway", "stop")

	page.setViewport(1400, 900)
	page.click("button", "Reopen")
	page.waitForText(".page-header .badge", "ready")
	x, y := page.locate("button", "Mark done")
	page.run(chromedp.MouseClickXY(x, y, chromedp.ClickCount(2))) // the second half of a slow double-click
	page.click(".page-header button", "Block")
	page.fill("[name=reason]", "outdated")
	f.OK("kanban", "request-review", id)
	page.click("dialog footer button", "Block")
	page.waitForText("dialog .notice", "is review, and not ready")
	testbed.Equal(t, f.showTask(id).Task.Status, kanban.Review)
}

func TestBoardIsSearchedAndPagedOnTheServer(t *testing.T) {
	t.Parallel()
	f := newBoardFixture(t)
	board, err := kanban.Create(f.Home, "large")
	testbed.Must(t, err)
	err = board.Update(t.Context(), func(tx *kanban.Tx) (err error) {
		for index := 0; index < 500 && err == nil; index++ {
			_, err = tx.Create(kanban.Draft{Title: fmt.Sprintf("task %d.", index), Body: fmt.Sprintf("group%d", index%2)})
		}
		return err
	})
	testbed.Must(t, errors.Join(err, board.Close()))
	testbed.Equal(t, strings.Count(f.OK("kanban", "list", "--board=large", "--search=group1"), "task "), 250)
	page := openDashboard(t, f.Fixture)
	page.navigate("/#/board")
	page.selectOption("[name=board]", "large")
	page.waitForText("[data-status=ready] .pager", "1–50 of 500")
	page.fill("[type=search]", "group1")
	page.waitForText(".pager", "1–50 of 250")
	page.click(".pager button", "Next")
	page.waitForText(".card", "task 101.")

	other := page.openTab(evaluate[string](page, "location.href"))
	other.waitForText(".pager", "51–100 of 250")
	other.fill("[type=search]", "task 499.")
	other.waitUntil(`document.querySelectorAll(".card").length === 1 && %s`, findElement(".card", "Has no assignee"))
}

func TestParentsAreChosenRemovedAndDrawn(t *testing.T) {
	t.Parallel()
	f := newBoardFixture(t)
	root := f.createTask(kanban.Draft{Title: "root " + markup, Status: kanban.Blocked})
	middle := f.createTask(kanban.Draft{Title: "middle", Parents: []string{root}})
	leaf := f.createTask(kanban.Draft{Title: "leaf"})
	page := openDashboard(t, f.Fixture)
	page.navigate("/#/board?tab=dependencies&task=" + leaf)
	page.fill("[name=parent_search]", "midd")
	page.waitForText("[role=option]", "middle")
	page.typeText("\r")
	page.waitForText(".page-header .badge", "todo")
	testbed.Equal(t, fmt.Sprint(f.showTask(leaf).Parents), "["+middle+"]")
	page.waitForText(".graph a", markup+"blocked")
	testbed.Equal(t, evaluate[string](page, `[...document.querySelectorAll(".graph a")]
		.sort((first, second) => first.offsetLeft - second.offsetLeft).map((node) => node.title.slice(0, 4)).join()`), "root,midd,leaf")

	page.click(".graph a", "root")
	page.waitForText("h1", "root")
	page.fill("[name=parent_search]", leaf)
	page.click("[role=option]", "leaf")
	page.waitForText(".toast", "would make a cycle")
	page.click(".graph a", "leaf")
	page.click("button", "Stop waiting for middle")
	page.waitForText(".page-header .badge", "ready")
	testbed.Equal(t, len(f.showTask(leaf).Parents), 0)
}
