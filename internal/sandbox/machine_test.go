package sandbox

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/backendtest"
	"github.com/berth/berth/internal/sandbox/store"
)

// transition is one state transition of a sandbox that holds workContents, unless setUp changes that.
type transition struct {
	name  string
	setUp func(fixture, backend.Sandbox)
	run   func(fixture) error
	// task is the sandbox to check afterwards, if that is not the main one.
	task string
	// before and after are what the next call finds without the transition, and with it.
	before, after backendtest.Contents
}

func attachWith(options Options) func(fixture) error {
	return func(f fixture) error { return f.newClient(options).Attach(f.Context()) }
}

func setState(state backend.State) func(fixture, backend.Sandbox) {
	return func(f fixture, sandbox backend.Sandbox) { f.engine.SetState(sandbox, state) }
}

func saveSnapshot(f fixture, _ backend.Sandbox) {
	f.writeContents(savedContents)
	_, err := f.getOperations().SaveSnapshot(f.Context(), "saved")
	f.requireNoError(err)
	f.writeContents(workContents)
}

func park(f fixture) error {
	_, err := f.getOperations().IfUnlocked(f.Context(), func(machine *Machine) (bool, error) { return true, machine.Park(f.Context()) })
	return err
}

func forkFrom(snapshotName string) func(fixture) error {
	return func(f fixture) error {
		fork, err := f.getOperations().Fork(f.Context(), "fork", ForkOptions{Snapshot: snapshotName})
		if err != nil {
			return err
		}
		return fork.Close()
	}
}

var transitions = []transition{
	{name: "create", run: attachWith(Options{Task: "new"}), task: "new"},
	{name: "attach", run: attachWith(Options{}), before: workContents, after: workContents},
	{name: "start", setUp: setState(backend.Stopped), run: attachWith(Options{}), before: workContents, after: workContents},
	{name: "unpause", setUp: setState(backend.Paused), run: attachWith(Options{}), before: workContents, after: workContents},
	{name: "replace a lost container", setUp: setState(backend.Absent), run: attachWith(Options{}), before: filesOnly, after: filesOnly},
	{name: "park", setUp: setState(backend.Stopped), run: park, before: workContents, after: workContents},
	{
		name: "unpark", setUp: func(f fixture, _ backend.Sandbox) { f.requireNoError(park(f)) },
		run: attachWith(Options{}), before: workContents, after: workContents,
	},
	{
		name: "create around kept files", setUp: func(f fixture, _ backend.Sandbox) { f.requireNoError(f.getOperations().Remove(f.Context())) },
		run: attachWith(Options{}), before: filesOnly, after: filesOnly,
	},
	{name: "stop", run: func(f fixture) error { return f.getOperations().Stop(f.Context()) }, before: workContents, after: workContents},
	{name: "resize", run: attachWith(Options{CPU: 3}), before: workContents, after: workContents},
	{name: "apply a tighter network", run: attachWith(Options{Network: "none"}), before: workContents, after: workContents},
	{
		name: "recreate", before: workContents, after: workContents,
		run: func(f fixture) error { return f.getOperations().Recreate(f.Context()) },
	},
	{
		name: "recreate with a new image", before: workContents, after: filesOnly,
		run: func(f fixture) error { return f.newClient(Options{Image: "other"}).Operations().Recreate(f.Context()) },
	},
	{name: "reset", run: func(f fixture) error { return f.getOperations().Reset(f.Context(), false) }, before: workContents, after: filesOnly},
	{name: "reset and purge", run: func(f fixture) error { return f.getOperations().Reset(f.Context(), true) }, before: workContents},
	{name: "remove", run: func(f fixture) error { return f.getOperations().Remove(f.Context()) }, before: workContents, after: filesOnly},
	{name: "purge", setUp: saveSnapshot, run: func(f fixture) error { return f.getOperations().Purge(f.Context()) }, before: workContents},
	{
		name: "save a snapshot", before: workContents, after: workContents,
		run: func(f fixture) error {
			_, err := f.getOperations().SaveSnapshot(f.Context(), "new")
			return err
		},
	},
	{
		name: "restore", setUp: saveSnapshot, before: workContents, after: savedContents,
		run: func(f fixture) error { return f.getOperations().Restore(f.Context(), "saved") },
	},
	{
		name: "delete a snapshot", setUp: saveSnapshot, before: workContents, after: workContents,
		run: func(f fixture) error { return f.getOperations().DeleteSnapshot(f.Context(), "saved") },
	},
	{name: "fork", run: forkFrom(""), task: "fork", before: noContents, after: workContents},
	{name: "fork a snapshot", setUp: saveSnapshot, run: forkFrom("saved"), task: "fork", before: noContents, after: savedContents},
	{name: "fork onto kept files", setUp: keepFilesOfFork, run: forkFrom(""), task: "fork", before: keptContents, after: workContents},
	{name: "create with a TTL", run: attachWith(Options{Task: "new", TTL: time.Hour}), task: "new"},
	{name: "update", run: updateWith(UpdateOptions{TTL: time.Hour}), before: workContents, after: workContents},
	{name: "expire", setUp: setExpired(ExpiryRemove), run: runExpirer},
	{name: "create after expiry", setUp: setExpired(ExpiryRemove), run: attachWith(Options{})},
	{name: "pause at expiry", setUp: setExpired(ExpiryPause), run: runExpirer, before: workContents, after: workContents},
	{
		name: "pause", setUp: enableAutoResume, before: workContents, after: workContents,
		run: func(f fixture) error { return f.getOperations().Pause(f.Context()) },
	},
	{
		name: "resume", setUp: setPaused, before: workContents, after: workContents,
		run: func(f fixture) error { return f.getOperations().Resume(f.Context()) },
	},
	{name: "resume by a call", setUp: setPaused, run: attachWith(Options{}), before: workContents, after: workContents},
	{
		name: "stop while paused", setUp: setPaused, before: workContents, after: workContents,
		run: func(f fixture) error { return f.getOperations().Stop(f.Context()) },
	},
	{
		name: "remove while paused", setUp: setPaused, before: workContents, after: filesOnly,
		run: func(f fixture) error { return f.getOperations().Remove(f.Context()) },
	},
	{name: "fork while paused", setUp: setPaused, run: forkFrom(""), task: "fork", before: noContents, after: workContents},
}

// check runs the transition with fault injected, and returns its steps. Whatever
// failed, the next call must find the sandbox as it was before or after, whole.
func (c transition) check(t *testing.T, fault backendtest.Fault) []string {
	f := newFixture(t)
	sandbox := f.writeContents(workContents)
	if c.setUp != nil {
		c.setUp(f, sandbox)
	}
	steps, err := f.engine.RunWithFault(fault, func() error { return c.run(f) })
	allowed := []backendtest.Contents{c.after}
	if err != nil {
		allowed = append(allowed, c.before)
		if c.before == keptContents && f.hasKeptContents("fork.kept-1") { // a failed fork may have moved them
			allowed = append(allowed, noContents)
		}
		if fault.Step == 0 || !fault.Kill && !strings.Contains(err.Error(), backendtest.ErrInjected.Message) {
			t.Errorf("the error does not name the injected failure: %v", err)
		}
	}
	record := f.attach(c.task)
	if contents := f.engine.ReadContents(record.Sandbox); !slices.Contains(allowed, contents) {
		t.Errorf("after %v and the error %v, it holds %+v; expected one of %+v", steps, err, contents, allowed)
	}
	if record.Phase != store.PhaseCreated || record.Staging != store.StagingNone {
		t.Errorf("after %v, the phase is %q and staging is %q", steps, record.Phase, record.Staging)
	}
	if c.task != "" {
		if contents := f.engine.ReadContents(f.attach("").Sandbox); contents != workContents {
			t.Errorf("after %v, the main sandbox holds %+v", steps, contents)
		}
	}
	f.assertPurgeLeavesNothing("main", c.task, "fork.kept-1")
	return steps
}

func TestEachTransitionWithAFaultAtEachStep(t *testing.T) {
	for _, transition := range transitions {
		t.Run(transition.name, func(t *testing.T) {
			t.Parallel()
			for index, step := range transition.check(t, backendtest.Fault{}) {
				for mode, fault := range map[string]backendtest.Fault{
					"error":              {},
					"error after effect": {AfterEffect: true},
					"kill":               {Kill: true},
					"kill after effect":  {Kill: true, AfterEffect: true},
				} {
					fault.Step = index + 1
					t.Run(fmt.Sprintf("%d %s %s", fault.Step, step, mode), func(t *testing.T) { transition.check(t, fault) })
				}
			}
		})
	}
}
