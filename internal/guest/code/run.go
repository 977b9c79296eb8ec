package code

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

const (
	// interruptTimeout is how long interrupted code has to stop before its interpreter is killed. The host waits longer for the result.
	interruptTimeout = 3 * time.Second
	// interruptInterval is the time between two SIGINTs. A kernel ignores one that arrives outside the user's code.
	interruptInterval = 250 * time.Millisecond

	// exitedErrorName is the name of the error of a call during which the interpreter ended.
	exitedErrorName = "InterpreterExited"
)

func validateRequest(req wire.CodeRequest) error {
	if req.Capture > wire.MaxCapture {
		return wire.Errorf(wire.TooLarge, "at most %d bytes of output can be captured, not %d", wire.MaxCapture, req.Capture)
	}
	for _, variable := range req.Env {
		if variable.Name == "" || strings.ContainsAny(variable.Name, "=\x00") || slices.Contains(variable.Value, 0) {
			return wire.Errorf(wire.Invalid, "cannot set the variable %.80q: it needs a name without = and a value without NUL", variable.Name)
		}
	}
	return nil
}

func mapVariables(variables []wire.Variable) map[string]string {
	values := map[string]string{}
	for _, variable := range variables {
		values[variable.Name] = string(variable.Value)
	}
	return values
}

// selectContext returns the context of req, which it adds if req determines the language.
func (m *Manager) selectContext(req wire.CodeRequest) (*codeContext, error) {
	spec := wire.CodeContextSpec{Name: cmp.Or(req.Context, req.Language, defaultLanguage), Language: req.Language, Shell: req.Shell}
	if _, err := lookUpLanguage(spec.Name); err == nil && spec.Language == "" {
		spec.Language = spec.Name
	}
	if spec.Language == "" {
		return m.findContext(spec.Name)
	}
	c, _, err := m.findOrAddContext(spec)
	if err == nil && c.language != spec.Language {
		return nil, wire.Errorf(wire.Invalid, "the code context %q runs %s, not %s", c.name, c.language, spec.Language)
	}
	return c, err
}

// withTimeout is context.WithTimeout, with no limit unless timeout is positive.
func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}

// acquireRunLock waits for the calls that came earlier.
func (c *codeContext) acquireRunLock(ctx context.Context, timeout time.Duration) error {
	select {
	case c.runLock <- struct{}{}:
		return nil
	default:
	}
	waiting, cancel := withTimeout(ctx, timeout)
	defer cancel()
	select {
	case c.runLock <- struct{}{}:
		return nil
	case <-waiting.Done():
		if err := ctx.Err(); err != nil {
			return err
		}
		return wire.Errorf(wire.Conflict,
			"the code context %q was busy for %v, so this code was not run; interrupt it, or use another context", c.name, timeout)
	}
}

func (m *Manager) runCode(ctx context.Context, req wire.CodeRequest, stream *wire.Stream) (wire.CodeResult, error) {
	if err := validateRequest(req); err != nil {
		return wire.CodeResult{}, err
	}
	c, err := m.selectContext(req)
	if err != nil {
		return wire.CodeResult{}, err
	}
	if err := c.acquireRunLock(ctx, req.Timeout); err != nil {
		return wire.CodeResult{}, err
	}
	defer func() { <-c.runLock }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	result := wire.CodeResult{Context: c.name}
	running, err := c.beginRun(ctx, cancel, &result)
	if err != nil {
		return wire.CodeResult{}, err
	}

	listRefusals := m.WatchRefusals()
	limitEvents := m.Shells.Limits.ReadEvents()
	variables := m.Shells.Vars.Current()
	sink := &outputSink{}
	if req.Mask {
		sink.secrets = withEscapedVariants(variables.MaskedSet(req.Env...))
	}
	finishStdout := m.openStream(&sink.streams[0], req, sink.secrets, stream.Writer(wire.Data))
	finishStderr := m.openStream(&sink.streams[1], req, sink.secrets, stream.Writer(wire.Stderr))
	sink.displays = &displayWriter{output: stream.Writer(wire.Control), secrets: sink.secrets}
	if droppedBytes := running.output.attach(sink); droppedBytes > 0 {
		result.Notices = append(result.Notices, fmt.Sprintf("%d bytes of output from between two calls were dropped", droppedBytes))
	}

	limited, cancelTimeout := withTimeout(ctx, req.Timeout)
	defer cancelTimeout()
	final, wasInterrupted := running.execute(limited, request{
		Code: req.Text, ExecutionCount: result.ExecutionCount, Env: mapVariables(req.Env), EnvChanges: running.takeEnvChanges(variables),
	})
	running.output.detach()
	c.endRun(running, final)

	result.Stdout = finishStdout()
	result.Stderr = finishStderr()
	if running.process.IsStopping() && final == nil {
		return wire.CodeResult{}, wire.Errorf(wire.Stopped, "the sandbox was stopped, which ended this code")
	}
	result.TimedOut = wasInterrupted && errors.Is(limited.Err(), context.DeadlineExceeded)
	result.Interrupted = wasInterrupted && !result.TimedOut
	limitNotices := m.Shells.Limits.DescribeEventsSince(limitEvents)
	if final != nil {
		result.Error = final.Error
	} else {
		message := strings.Join(slices.Concat([]string{running.describeExit()}, limitNotices, []string{"the context's variables are lost"}), "; ")
		result.Error = &wire.CodeError{Name: exitedErrorName, Value: message, Traceback: exitedErrorName + ": " + message + "\n"}
		result.StateLost = true
	}
	sanitizeError(result.Error, sink.secrets)
	if count := sink.displays.droppedCount; count > 0 {
		result.Notices = append(result.Notices, fmt.Sprintf(
			"%d results were dropped; a call returns at most %d, of %d MiB each and %d MiB in all",
			count, maxDisplayCount, maxReplyBytes>>20, wire.MaxDisplayBytes>>20))
	}
	result.Notices = slices.Concat(result.Notices, limitNotices, listRefusals())
	return result, nil
}

// openStream sets writer to mask one stream, and to capture it or send it to output. The function that it returns ends the stream.
func (m *Manager) openStream(writer *io.Writer, req wire.CodeRequest, secrets secret.Set, output io.Writer) func() *wire.Captured {
	finish := func() *wire.Captured { return nil }
	if req.Capture > 0 {
		captured := m.Shells.Outputs.New(req.Capture, req.Env...)
		output = captured
		finish = captured.Finish
	}
	masker := secrets.NewWriter(output)
	*writer = &proc.RecoveringWriter{Output: masker}
	return func() *wire.Captured {
		_ = masker.Flush() // fails only if the caller has left
		return finish()
	}
}

// execute runs one request, and interrupts it when ctx ends. final is nil if the interpreter has ended.
func (i *interpreter) execute(ctx context.Context, message request) (final *reply, wasInterrupted bool) {
	scope := i.process.OpenScope()
	defer scope.Close()
	// A request must be written whole, so an interrupt leaves time for that.
	writing, cancelWrite := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelWrite()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(interruptTimeout, cancelWrite) })()
	if err := i.send(writing, message); err != nil {
		i.terminate(i.program + " did not read the request, and was killed")
		return nil, ctx.Err() != nil
	}
	select {
	case received := <-i.finalReplies:
		return &received, false
	case <-i.closed:
		return nil, false
	case <-ctx.Done():
		return i.interrupt(writing, scope), true
	}
}

// interrupt stops the running code and the processes that it has started. When ctx ends, it kills the interpreter and returns nil.
func (i *interpreter) interrupt(ctx context.Context, scope *proc.Scope) *reply {
	i.process.Signal(unix.SIGINT)
	_ = i.send(ctx, request{Interrupt: true}) // for a kernel that waits in its event loop; a failure shows below
	scope.TerminateDescendants(terminateGracePeriod)
	ticker := time.NewTicker(interruptInterval)
	defer ticker.Stop()
	for {
		select {
		case received := <-i.finalReplies:
			return &received
		case <-i.closed:
			return nil
		case <-ticker.C:
			i.process.Signal(unix.SIGINT)
			scope.TerminateDescendants(0)
		case <-ctx.Done():
			i.terminate(fmt.Sprintf("the code did not stop within %v of the interrupt, so %s was killed", interruptTimeout, i.program))
			scope.TerminateDescendants(0)
			return nil
		}
	}
}
