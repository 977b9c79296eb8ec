package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/dispatch"
	"github.com/berth/berth/internal/testbed"
)

func openBoard(b *testing.B, fixture *testbed.Fixture) *kanban.Board {
	board, err := kanban.Open(fixture.Home, kanban.DefaultBoard)
	testbed.Must(b, err)
	b.Cleanup(func() { _ = board.Close() })
	return board
}

// medianOf times a function, after one run to warm up.
func medianOf(runs int, run func()) float64 {
	var times []time.Duration
	for range runs + 1 {
		startTime := time.Now()
		run()
		times = append(times, time.Since(startTime))
	}
	return computeMedian(times[1:])
}

// BenchmarkBoardStart times from before a task is made until its worker's first line has run.
func BenchmarkBoardStart(b *testing.B) {
	for _, c := range []struct {
		name, target string
		onHost       bool
		goal         float64
	}{{"command, native", "native", false, 50}, {"host worker, native", "native", true, 50}, {"command, docker", "docker", false, 0}} {
		fixture := testbed.On(b, c.target)
		board, signal := openBoard(b, fixture), filepath.Join(fixture.Dir, "started")
		testbed.Must(b, syscall.Mkfifo(signal, 0o666))
		d := kanban.Draft{Title: "start", Assignee: "default", Workspace: "dir:" + fixture.Dir, Command: `echo "$BERTH_KANBAN_TASK" >started`}
		if c.onHost {
			fixture.Set("home_mode", "profile", "worker.command", `echo "$BERTH_KANBAN_TASK" >`+signal+`; berth kanban complete "$BERTH_KANBAN_TASK"`)
			d.Workspace, d.Command = "", ""
		}
		gateway := fixture.Command("gateway", "run")
		testbed.Must(b, gateway.Start())
		var times []time.Duration
		for range 12 {
			startTime := time.Now()
			task, err := board.Create(b.Context(), d)
			testbed.Must(b, err)
			output, err := os.ReadFile(signal)
			if times = append(times, time.Since(startTime)); err != nil || string(output) != task.ID+"\n" {
				b.Fatalf("got %q, %v", output, err)
			}
			fixture.OK("kanban", "wait", task.ID)
			time.Sleep(100 * time.Millisecond) // for the gateway to be idle again
		}
		_, _ = gateway.Process.Signal(syscall.SIGTERM), gateway.Wait()
		fixture.OK("kanban", "gc", "--yes")
		reportValue("board, ready to started: "+c.name, computeMedian(times[1:]), c.goal, "ms")
	}
}

func BenchmarkBoardScale(b *testing.B) {
	fixture := testbed.NewFixture(b)
	fixture.Set("kanban.max_in_progress", "8")
	board, created := openBoard(b, fixture), 0
	d := dispatch.Dispatcher{Board: board, Policy: dispatch.Policy{MaxInProgress: 8, ReviewDispatch: true}}
	for _, c := range []struct {
		size         int
		create, tick float64
	}{{10_000, 0.2, 20}, {100_000, 0, 0}} {
		startTime, count := time.Now(), c.size-created
		for ; created < c.size; created++ {
			_, err := board.Create(b.Context(),
				kanban.Draft{Title: fmt.Sprint("task ", created), Assignee: "default", Command: "true", Priority: created % 5})
			testbed.Must(b, err)
		}
		each := time.Since(startTime).Seconds() / float64(count)
		row := func(description string, ms, target float64) {
			reportValue(fmt.Sprintf("board of %d, %s", c.size, description), ms, target, "ms")
		}
		reportValue(fmt.Sprintf("board of %d, create", c.size), each*1000, c.create, fmt.Sprintf("ms (%.0f a second)", 1/each))
		row("dry-run tick", medianOf(15, func() {
			if r, err := d.Tick(b.Context(), true); err != nil || len(r.Spawned) != 8 || len(r.SkippedAtCapacity) != c.size-8 {
				b.Fatalf("%d spawned, %v", len(r.Spawned), err)
			}
		}), c.tick)
		for _, cli := range []struct {
			args  string
			lines int
		}{{"dispatch --dry-run", 29}, {"list --limit 50", 51}, {"list", c.size + 1}, {"list --json", c.size + 2}, {"stats", 4}} {
			row("CLI "+cli.args, medianOf(3, func() {
				if got := strings.Count(fixture.OK(strings.Fields("kanban "+cli.args)...), "\n"); got != cli.lines {
					b.Fatalf("%s printed %d lines", cli.args, got)
				}
			}), 0)
		}
	}
}
