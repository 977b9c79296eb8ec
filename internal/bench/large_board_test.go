package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/testbed"
)

// The verbs on a board. The library has none, and MCP has those of a worker.
var (
	// title
	createTask = verb{nil, cli("kanban create --json $0"), tool("kanban_create", `{"title":$0}`), route(`POST /boards/default/tasks {"title":$0}`)}
	listTasks  = verb{nil, cli("kanban list --limit 50"), tool("kanban_list", "{}"), route("GET /boards/default/tasks?limit=50")}
	listAll    = verb{nil, cli("kanban list --json"), nil, everyPage}
	countTasks = verb{nil, cli("kanban stats --json"), nil, route("GET /boards/default")}
	// task
	showTask = verb{nil, cli("kanban show $0"), tool("kanban_show", `{"task_id":$0}`), route("GET /boards/default/tasks/$0")}
	// task, text
	comment = verb{nil, cli("kanban comment --json $0 $1"), tool("kanban_comment", `{"task_id":$0,"body":$1}`), route(`POST /boards/default/tasks/$0/comments {"body":$1}`)}
	// task, action
	moveTask = verb{nil, cli("kanban $1 --json $0"), nil, route(`POST /boards/default/tasks/$0/move {"action":$1}`)}
	// parent, child
	link = verb{nil, cli("kanban link $0 $1"), nil, route("PUT /boards/default/tasks/$1/parents/$0")}
)

func everyPage(c call) error {
	out := c.out
	for offset := 0; ; offset += 10_000 {
		var page bytes.Buffer
		c.args, c.out = []string{strconv.Itoa(offset)}, io.MultiWriter(&page, out)
		if err := route("GET /boards/default/tasks?limit=10000&offset=$0")(c); err != nil || !bytes.Contains(page.Bytes(), []byte(`"next_offset"`)) {
			return err
		}
	}
}

// largeBoard is a fixture with many sandboxes and tasks. A tenth of the tasks are a chain in which each
// waits for the last, half are done, and the first has a tenth as many comments as there are tasks.
type largeBoard struct {
	*benchFixture
	board     *kanban.Board
	ids       []string
	sandboxes int
}

func newLargeBoard(b *testing.B, sandboxes, tasks int) largeBoard {
	c := largeBoard{benchFixture: newBenchFixture(b, testbed.On(b, "native")), sandboxes: sandboxes}
	c.sandbox()
	for i := range sandboxes - 1 {
		c.expectResponse(viaLibrary, create, "", strconv.Itoa(i))
	}
	c.board = openBoard(b, c.Fixture)
	testbed.Must(b, c.board.Update(c.ctx, func(tx *kanban.Tx) error {
		for i := range tasks {
			d := kanban.Draft{Title: fmt.Sprint("task ", i), Assignee: "default", Command: "true", Priority: 4 - i%5}
			if i > 0 && i < tasks/10 {
				d.Parents = c.ids[i-1:]
			}
			task, err := tx.Create(d)
			if c.ids = append(c.ids, task.ID); err == nil && i >= tasks/2 {
				_, err = tx.Move(task.ID, kanban.Move{Action: kanban.Complete})
			}
			if err != nil {
				return err
			}
		}
		return nil
	}))
	for i := range tasks / 10 {
		_, err := c.board.Comment(c.ctx, c.ids[0], "default", fmt.Sprint("remark ", i))
		testbed.Must(b, err)
	}
	own, err := c.board.Claim(c.ctx, c.ids[tasks/10], kanban.Claim{})
	testbed.Must(b, err)
	c.workerEnv = []string{"BERTH_KANBAN_TASK=" + own.ID, fmt.Sprint("BERTH_KANBAN_RUN_ID=", own.CurrentRunID)}
	return c
}

func (c largeBoard) features() []feature {
	tasks := len(c.ids)
	ready := c.ids[tasks/4]
	return []feature{
		newSimpleFeature("`echo`", execute, answer, echoCommand),
		newSimpleFeature("List sandboxes", listSandboxes, "running"),
		newSimpleFeature("List 50 tasks", listTasks, "task 0"),
		newSimpleFeature("List all tasks", listAll, c.ids[tasks-1]),
		newSimpleFeature("Count tasks", countTasks, fmt.Sprint(tasks/2)),
		newSimpleFeature("Show a task", showTask, fmt.Sprint("task ", tasks/4), ready),
		newSimpleFeature("Show the one with the comments", showTask, fmt.Sprint("remark ", tasks/10-1), c.ids[0]),
		newSimpleFeature("Comment", comment, "noted", ready, "noted"),
		{"Schedule and unblock", moveTask.frontEnds(), func(r *benchFixture, via frontEnd) workload {
			return workload{run: func() {
				r.expectResponse(via, moveTask, "scheduled", ready, "schedule")
				r.expectResponse(via, moveTask, "ready", ready, "unblock")
			}}
		}},
		{"Link before the chain", link.frontEnds(), func(r *benchFixture, via frontEnd) workload {
			return workload{run: func() { r.expectResponse(via, link, "", ready, c.ids[0]) }, after: func() {
				testbed.Must(r.b, c.board.Unlink(r.ctx, ready, c.ids[0]))
			}}
		}},
		newSimpleFeature("Create a task", createTask, "ready", "one more"),
	}
}

// BenchmarkCrowd times the board, lists and the dashboard among few and many. It takes about a minute.
func BenchmarkCrowd(b *testing.B) {
	pages := newTable(b, "Dashboard")
	for _, size := range [][2]int{{2, 100}, {200, 100_000}} {
		name := fmt.Sprintf("%d sandboxes, %d tasks", size[0], size[1])
		b.Run(strconv.Itoa(size[0]), func(b *testing.B) {
			c, t := newLargeBoard(b, size[0], size[1]), newTable(b, name)
			c.measureDashboard(func(row string, w workload) { pages.set(row, name, withUnit(sampleMedian(w))) })
			for _, f := range c.features() {
				c.measureFeature(t, f)
			}
		})
	}
}

// measureDashboard gives each thing that a person waits for in the dashboard to record.
func (c largeBoard) measureDashboard(record func(row string, w workload)) {
	testbed.Need(c.b, "chromium")
	address := c.startInBackground("dashboard", "--port", "0")
	ctx, quit := chromedp.NewExecAllocator(c.ctx, slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(os.Getenv("BERTH_TEST_CHROMIUM")), chromedp.WindowSize(1400, 900),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	})...)
	defer quit()
	ctx, closeTab := chromedp.NewContext(ctx)
	defer closeTab()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	visit := func(address string) { testbed.Must(c.b, chromedp.Do(ctx, chromedp.Navigate(address))) }
	// painted returns once a frame has been drawn in which the script is true.
	waitForRender := func(format string, args ...any) {
		_, err := chromedp.Run(ctx, chromedp.Evaluate[bool](`new Promise((done) => {
			const look = () => (`+fmt.Sprintf(format, args...)+`) ? setTimeout(done, 0, true) : requestAnimationFrame(look);
			requestAnimationFrame(look);
		})`, chromedp.EvalAwaitPromise))
		testbed.Must(c.b, err)
	}
	blank := func() { visit("about:blank") }
	visit(address)
	waitForRender(`document.querySelector("tbody tr")`) // so that the browser has started
	blank()
	record("Load the list of sandboxes", workload{after: blank, run: func() {
		visit(address + "#/sandboxes")
		waitForRender(`document.querySelectorAll("tbody tr").length === %d`, c.sandboxes)
	}})
	board := func() {
		visit(address + "#/board")
		waitForRender(`document.querySelector("[data-status=done] .card")`)
	}
	record("Load the board", workload{after: blank, run: board})
	board()
	rest := func() { time.Sleep(1500 * time.Millisecond) } // for the page to be idle again
	rest()
	record("A new task appears on it", workload{after: rest, run: func() {
		task, err := c.board.Create(c.ctx, kanban.Draft{Title: "urgent", Priority: 9})
		testbed.Must(c.b, err)
		waitForRender(`document.querySelector(".card[data-key=%s]")`, task.ID)
	}})
	record("Open the task with the comments",
		workload{after: func() { waitForRender(`!document.querySelector(".drawer").close()`); rest() }, run: func() {
			waitForRender(`!document.querySelector(".card[data-key=%s]").click()`, c.ids[0])
			waitForRender(`document.querySelector(".drawer")?.textContent.includes("remark %d")`, len(c.ids)/10-1)
		}})
	visit(address + "#/sandboxes")
	for _, next := range [][2]string{{"a.cover", "default"}, {".tabs a", "terminal"}} {
		waitForRender(`[...document.querySelectorAll(%q)].some((a) => a.textContent === %q && !a.click())`, next[0], next[1])
	}
	waitForRender(`document.activeElement.closest(".xterm") && document.querySelector(".xterm-rows").textContent.trim()`)
	typed := ""
	record("A key's echo in the terminal", workload{run: func() {
		typed += "z"
		waitForRender(`document.activeElement.dispatchEvent(new InputEvent("input", {data: "z", inputType: "insertText"})) || true`)
		waitForRender(`document.querySelector(".xterm-rows").textContent.includes(%q)`, typed)
	}})
}
