package scenarios

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/gateway"
	"github.com/berth/berth/internal/testbed"
)

func TestGatewayLifecycle(t *testing.T) {
	o := newTargetFixture(t, "local", "kanban.dispatch_interval_seconds", "3600", "kanban.max_in_progress_per_profile", "1")
	first := o.startGateway()
	testbed.Contains(t, first.log(), "max_in_progress=8", "max_in_progress_per_profile=1", "default_assignee=none")
	second := o.Berth("gateway", "run")
	if second.Code == 0 || strings.Count(second.Stderr, "\n") != 1 || !strings.Contains(second.Stderr, fmt.Sprint(first.Process.Pid)) {
		t.Errorf("a second gateway: %+v", second)
	}

	// A new task, a new board and new settings each cause a tick.
	gate := "until test -e " + o.Dir + "/go; do sleep 0.05; done"
	one, two := o.addTask("--command", gate), o.addTask("--command", gate)
	o.waitForEvents(one, "spawned", 1)
	testbed.Equal(t, len(o.showTask(two).Runs), 0)
	o.Set("kanban.max_in_progress_per_profile", "3")
	o.waitForEvents(two, "spawned", 1)
	o.kanban("boards", "create", "side")
	o.kanban("--board=side", "wait", o.addTask("--board=side", "--command=true"))

	// Bad settings are reported, and the earlier ones stay.
	path := filepath.Join(o.Home, "config.yaml")
	good := readFile(t, path)
	o.Write(path, "kanban: {failure_limit: many}")
	testbed.WaitUntil(t, "the fault", func() bool { return o.readGatewayState().GatewayState == gateway.Degraded })
	testbed.Contains(t, o.readGatewayState().Platforms["config"].ErrorMessage, "kanban.failure_limit")
	o.Write(path, good)
	testbed.WaitUntil(t, "recovery", func() bool {
		s := o.readGatewayState()
		return s.GatewayState == gateway.Running && s.ActiveAgents == 2
	})

	testbed.Must(t, first.Process.Signal(syscall.SIGTERM))
	testbed.Must(t, first.Wait())
	testbed.Equal(t, o.readGatewayState().GatewayState, gateway.Stopped)
	o.Write("go", "")
	o.kanban("wait") // the workers ran on, and wait settles them
	testbed.Equal(t, o.listOutcomes(one)+" "+o.listOutcomes(two), "completed completed")

	o.Write(path, "kanban: {failure_limit: many}")
	out := o.Berth("gateway", "run")
	o.Write(path, good)
	testbed.Equal(t, out.Code, gateway.ExitConfig)
	testbed.Equal(t, o.readGatewayState().GatewayState, gateway.StartupFailed)
	testbed.Contains(t, o.readGatewayState().ExitReason, "config.yaml:1", "kanban.failure_limit")
}

func TestADamagedBoardHoldsUpNoOther(t *testing.T) {
	o := newTargetFixture(t, "local")
	o.kanban("boards", "create", "hurt")
	id := o.addTask("--board=hurt", "--command=true")
	path := filepath.Join(o.Home, "kanban", "boards", "hurt", "kanban.db")
	intactData := readFile(t, path)
	damaged := intactData[:8192] + strings.Repeat("rot ", 2048) + intactData[16384:]
	o.Write(path, damaged)

	for _, verb := range [][]string{{"list"}, {"create", "x"}, {"dispatch"}, {"check"}, {"gc", "--yes"}} {
		out := o.Berth(append([]string{"kanban", "--board=hurt"}, verb...)...)
		testbed.Equal(t, out.Code, 125)
		testbed.Contains(t, out.Stderr, path, "damaged")
	}
	g := o.startGateway()
	o.kanban("wait", o.addTask("--command=true"))
	testbed.WaitUntil(t, "the fault", func() bool { return o.readGatewayState().GatewayState == gateway.Degraded })
	testbed.Equal(t, strings.Count(g.log(), path), 1)
	testbed.Equal(t, readFile(t, path) == damaged, true)

	testbed.Must(t, os.Rename(o.Write("backup", intactData), path)) // written in place, it would be empty for an instant, as a new board is
	o.kanban("--board=hurt", "wait", id)
	testbed.WaitUntil(t, "recovery", func() bool { return o.readGatewayState().GatewayState == gateway.Running })
}
