// Package backendtest has a fake backend, for unit tests of the code that drives backends.
// It can fail at any step, and can simulate the kill of its caller there.
package backendtest

import (
	"errors"
	"io"
	"maps"
	"os"
	"sync"
	"testing"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/registry"
	"github.com/berth/berth/internal/subprocess"
)

// Name is the backend that the fake replaces, since settings accept only real names.
const Name = "docker"

// ErrInjected is the failure of the step that a Fault selects.
var ErrInjected = &subprocess.ExitError{Program: "fake", ExitCode: 1, Message: "injected failure"}

// errKilled is the failure of every step after a simulated kill.
var errKilled = errors.New("the caller was killed")

// Fault selects one step of an operation to fail.
type Fault struct {
	// Step counts the engine's calls from 1. Zero injects nothing.
	Step int
	// AfterEffect lets the step take effect first.
	AfterEffect bool
	// Kill simulates SIGKILL: nothing that the caller does from then on has an effect.
	Kill bool
}

// container is what the fake engine holds for one sandbox.
type container struct {
	state             backend.State
	owner, instanceID string
	packages          string
	// generation differs for each start of the guest.
	generation       int
	isBooted, isBusy bool
}

// engineState is all that a simulated kill must preserve, besides the state root.
type engineState struct {
	containers map[string]container
	// parkedPackages is keyed by instance id.
	parkedPackages map[string]string
}

func (s engineState) clone() engineState {
	return engineState{containers: maps.Clone(s.containers), parkedPackages: maps.Clone(s.parkedPackages)}
}

// Engine is the fake. A sandbox's contents are two strings: its packages, which the engine
// holds, and its files, which are in the sandbox's directory as on a real backend.
type Engine struct {
	// Root is the state root.
	Root string

	t  testing.TB
	mu sync.Mutex
	engineState
	guestConns      map[string][]io.Closer
	generationCount int
	fault           Fault
	steps           []string
	// rollBackToKill is set once a kill has been simulated.
	rollBackToKill func()
}

// NewEngine returns an engine with an empty state root.
func NewEngine(t testing.TB) *Engine {
	engine := &Engine{Root: t.TempDir(), t: t, guestConns: map[string][]io.Closer{}}
	engine.engineState = engineState{containers: map[string]container{}, parkedPackages: map[string]string{}}
	return engine
}

// NewRegistry returns a registry that has only this engine.
func (e *Engine) NewRegistry() registry.Registry {
	return registry.Registry{Name: {New: func(backend.Host) backend.Backend { return &fakeBackend{e} }}}
}

// RunWithFault runs operation with fault injected, and returns the steps that it took. After
// a simulated kill, the engine and the state root are as they were at that instant.
func (e *Engine) RunWithFault(fault Fault, operation func() error) (steps []string, err error) {
	e.mu.Lock()
	e.fault = fault
	e.steps = nil
	e.mu.Unlock()
	err = operation()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.rollBackToKill != nil {
		e.rollBackToKill()
		e.rollBackToKill = nil
		err = errKilled
	}
	e.fault = Fault{}
	return e.steps, err
}

// runStep applies effect under the engine's lock, unless a fault prevents it.
func (e *Engine) runStep(name string, effect func() error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.rollBackToKill != nil {
		return errKilled
	}
	e.steps = append(e.steps, name)
	if len(e.steps) != e.fault.Step {
		return effect()
	}
	if e.fault.AfterEffect {
		_ = effect()
	}
	if e.fault.Kill {
		e.simulateKill()
	}
	return ErrInjected
}

// simulateKill copies the state, since the caller's deferred and error-handling code cannot be stopped.
func (e *Engine) simulateKill() {
	savedRoot := e.t.TempDir()
	e.requireNoError(os.CopyFS(savedRoot, os.DirFS(e.Root)))
	savedState := e.clone()
	e.rollBackToKill = func() {
		e.engineState = savedState
		e.requireNoError(os.RemoveAll(e.Root))
		e.requireNoError(os.Rename(savedRoot, e.Root))
	}
}

func (e *Engine) requireNoError(err error) {
	if err != nil {
		e.t.Errorf("fake engine: %v", err)
	}
}

// Contents is what a sandbox holds.
type Contents struct{ Files, Packages string }

// ReadContents returns what a sandbox that has a container holds.
func (e *Engine) ReadContents(sandbox backend.Sandbox) Contents {
	e.mu.Lock()
	defer e.mu.Unlock()
	return Contents{Files: readFile(getFilesPath(&sandbox)), Packages: e.containers[sandbox.Name].packages}
}

// WriteContents changes what a running sandbox holds, as commands would.
func (e *Engine) WriteContents(sandbox backend.Sandbox, contents Contents) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.requireNoError(writeFile(getFilesPath(&sandbox), contents.Files))
	e.updateContainer(sandbox.Name, func(c *container) { c.packages = contents.Packages })
}

// SetState changes a container behind Berth's back. Absent deletes it.
func (e *Engine) SetState(sandbox backend.Sandbox, state backend.State) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.setState(sandbox.Name, state)
}

// SetBusy gives a sandbox a running process.
func (e *Engine) SetBusy(sandbox backend.Sandbox) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.updateContainer(sandbox.Name, func(c *container) { c.isBusy = true })
}

// CountResources returns how many containers and parked layers the engine holds.
func (e *Engine) CountResources() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.containers) + len(e.parkedPackages)
}

func (e *Engine) updateContainer(name string, update func(*container)) {
	if existing, exists := e.containers[name]; exists {
		update(&existing)
		e.containers[name] = existing
	}
}

func (e *Engine) setState(name string, state backend.State) {
	e.updateContainer(name, func(c *container) {
		if state == backend.Running && c.state == backend.Stopped {
			e.generationCount++
			c.generation = e.generationCount
			c.isBooted = false
			c.isBusy = false
		}
		c.state = state
	})
	if state == backend.Absent {
		delete(e.containers, name)
	}
	if state != backend.Running {
		for _, conn := range e.guestConns[name] {
			_ = conn.Close()
		}
		delete(e.guestConns, name)
	}
}
