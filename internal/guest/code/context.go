package code

import (
	"context"
	"fmt"
	"sync"

	"github.com/berth/berth/internal/wire"
)

// codeContext is a definition and its interpreter, which starts when a call needs it.
type codeContext struct {
	manager *Manager
	// name and language never change.
	name, language string
	// runLock is a semaphore that a call holds while its code runs.
	runLock chan struct{}

	// mu is held while an interpreter starts or is terminated, and not while code runs.
	mu          sync.Mutex
	definition  definition
	interpreter *interpreter
	// cancelRun is set while code runs.
	cancelRun context.CancelFunc
	// isProvisional means that no interpreter has started yet, so a failed start deletes the context.
	isProvisional bool
	isDeleted     bool
}

func (m *Manager) newContext(stored definition) *codeContext {
	return &codeContext{manager: m, name: stored.Name, language: stored.Language, definition: stored, runLock: make(chan struct{}, 1)}
}

func (c *codeContext) describe() wire.CodeContext {
	c.mu.Lock()
	defer c.mu.Unlock()
	description := wire.CodeContext{
		Name: c.name, Language: c.language, Cwd: c.definition.Cwd, State: wire.ContextStopped, Created: c.definition.Created,
	}
	if running := c.interpreter; running != nil && !running.process.HasEnded() {
		description.State = wire.ContextIdle
		if c.cancelRun != nil {
			description.State = wire.ContextBusy
		}
		description.PID = running.process.Pid
		description.Cwd = running.cwd
		description.ExecutionCount = running.executionCount
	}
	return description
}

// start starts the interpreter unless it is running, and describes the context.
func (c *codeContext) start(ctx context.Context) (wire.CodeContext, error) {
	c.mu.Lock()
	err := c.ensureInterpreter(ctx)
	c.mu.Unlock()
	return c.describe(), err
}

// ensureInterpreter needs c.mu to be held.
func (c *codeContext) ensureInterpreter(ctx context.Context) error {
	if c.isDeleted {
		return newNotFoundError(c.name)
	}
	if c.interpreter != nil && !c.interpreter.process.HasEnded() {
		return nil
	}
	started, err := startInterpreter(ctx, c.manager.Shells, c.definition.CodeContextSpec)
	if err != nil {
		if c.isProvisional {
			c.isDeleted = true
			c.manager.unregisterContext(c)
		}
		return err
	}
	c.interpreter = started
	if c.isProvisional {
		c.isProvisional = false
		if c.definition.Cwd != "" {
			c.definition.Cwd = started.cwd // which is absolute
		}
		c.manager.saveDefinition(c.definition)
	}
	return nil
}

// setHasState needs c.mu to be held.
func (c *codeContext) setHasState(hasState bool) {
	if c.definition.HasState != hasState && !c.isDeleted {
		c.definition.HasState = hasState
		c.manager.saveDefinition(c.definition)
	}
}

// beginRun returns the interpreter for one run, which cancel interrupts. It fills in what result says of the context.
func (c *codeContext) beginRun(ctx context.Context, cancel context.CancelFunc, result *wire.CodeResult) (*interpreter, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	previous := c.interpreter
	if err := c.ensureInterpreter(ctx); err != nil {
		return nil, err
	}
	running := c.interpreter
	if running != previous && c.definition.HasState {
		cause := "the sandbox was stopped, restored or forked"
		if previous != nil {
			cause = previous.describeExit()
		}
		result.StateLost = true
		result.Notices = append(result.Notices,
			fmt.Sprintf("context %s lost its variables because %s; this code ran in a new interpreter", c.name, cause))
	}
	c.setHasState(true)
	c.cancelRun = cancel
	running.executionCount++
	result.ExecutionCount = running.executionCount
	result.Notices = append(result.Notices, running.notices...)
	running.notices = nil
	return running, nil
}

// endRun pairs with beginRun. final is nil if the interpreter has exited.
func (c *codeContext) endRun(running *interpreter, final *reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancelRun = nil
	switch {
	case final == nil && c.interpreter == running:
		c.setHasState(false)
	case final != nil && final.Cwd != "":
		running.cwd = final.Cwd
	}
}

func (c *codeContext) interrupt() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancelRun != nil {
		c.cancelRun()
	}
}

// discardState terminates the interpreter.
func (c *codeContext) discardState() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.terminateInterpreter("the context was restarted")
	c.setHasState(false)
}

func (c *codeContext) delete() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isDeleted {
		return newNotFoundError(c.name)
	}
	if err := c.manager.deleteDefinition(c.name); err != nil {
		return fmt.Errorf("delete the code context %s: %w", c.name, err)
	}
	c.isDeleted = true
	c.terminateInterpreter("the context was deleted")
	c.manager.unregisterContext(c)
	return nil
}

// terminateInterpreter needs c.mu to be held.
func (c *codeContext) terminateInterpreter(reason string) {
	if c.interpreter != nil {
		c.interpreter.terminate(reason)
		c.interpreter = nil
	}
}
