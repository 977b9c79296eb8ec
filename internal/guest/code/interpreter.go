package code

import (
	"bufio"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/guest/shell"
	"github.com/berth/berth/internal/wire"
)

const (
	startTimeout = time.Minute
	// terminateGracePeriod is the time between SIGTERM and SIGKILL.
	terminateGracePeriod = 500 * time.Millisecond
	// maxReplyBytes bounds one line from a kernel, and so one display.
	maxReplyBytes = 16 << 20

	// exitProgramMissing is not 127, since a program that lacks a shared library exits with that.
	exitProgramMissing = 99
	// exitSignalBase plus a signal's number is the exit code of a process that the signal ended.
	exitSignalBase = 128
)

// request is a message to a kernel. It runs Code unless Interrupt is set.
type request struct {
	Code           string `json:"code,omitempty"`
	ExecutionCount int    `json:"execution_count,omitempty"`
	// Env holds the variables of this request alone.
	Env map[string]string `json:"env,omitempty"`
	// EnvChanges holds lasting changes. Nil unsets a variable.
	EnvChanges map[string]*string `json:"env_changes,omitempty"`
	Interrupt  bool               `json:"interrupt,omitempty"`
}

// reply is a message from a kernel. One without a Display says that the kernel is ready for a request.
type reply struct {
	Display *wire.CodeDisplay `json:"display"`
	Error   *wire.CodeError   `json:"error"`
	Cwd     string            `json:"cwd"`
}

// interpreter is a process that runs a kernel.
type interpreter struct {
	process *shell.Launched
	program string
	// requests writes to the kernel's descriptor 3.
	requests *proc.Stdio
	output   *outputRouter
	// finalReplies receives each reply that is not a display.
	finalReplies chan reply
	// closed is closed once the process and the others in its session have ended.
	closed            chan struct{}
	terminationReason atomic.Pointer[string]
	// variables are the configured ones that the process has. The context's runLock guards them.
	variables *environ.Values

	// The context's mutex guards these.
	cwd            string
	executionCount int
	notices        []string
}

// openPipes returns both ends of count pipes.
func openPipes(count int) (readers, writers []*os.File, err error) {
	for range count {
		reader, writer, err := os.Pipe()
		if err != nil {
			closeFiles(append(readers, writers...)...)
			return nil, nil, err
		}
		readers = append(readers, reader)
		writers = append(writers, writer)
	}
	return readers, writers, nil
}

func closeFiles(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // closing a pipe loses no data
	}
}

// startInterpreter returns an interpreter that is ready for a request.
func startInterpreter(ctx context.Context, shells *shell.Manager, spec wire.CodeContextSpec) (*interpreter, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	started, err := launchInterpreter(ctx, shells, spec)
	if err != nil {
		return nil, fmt.Errorf("start the %s interpreter: %w", spec.Language, err)
	}
	defer started.process.Close() // each run has a scope of its own
	select {
	case <-started.finalReplies:
		return started, nil
	case <-ctx.Done():
		started.terminate("the start was cancelled")
		return nil, fmt.Errorf("start %s: %w", started.program, ctx.Err())
	case <-started.closed:
	}
	if started.process.ExitCode() == exitProgramMissing {
		return nil, wire.Errorf(wire.Unsupported, "%s code needs %s, which is not on the sandbox's PATH; install it, or use an image that has it",
			spec.Language, started.program)
	}
	var message strings.Builder
	started.output.attach(&outputSink{streams: [2]io.Writer{&message, &message}})
	started.output.detach()
	maskedMessage := shells.Vars.Current().MaskedSet().Mask(strings.TrimSpace(message.String()))
	return nil, fmt.Errorf("%s while it started: %.1000s", started.describeExit(), maskedMessage)
}

func launchInterpreter(ctx context.Context, shells *shell.Manager, spec wire.CodeContextSpec) (*interpreter, error) {
	language, err := lookUpLanguage(spec.Language)
	if err != nil {
		return nil, err
	}
	const requestPipe, replyPipe, pipeCount = 0, 1, 2
	readers, writers, err := openPipes(pipeCount)
	if err != nil {
		return nil, err
	}
	childFiles := []*os.File{readers[requestPipe], writers[replyPipe]}
	defer closeFiles(childFiles...)
	guestFiles := []*os.File{writers[requestPipe], readers[replyPipe]}
	stdio, err := proc.OpenSeparatePipes(true)
	if err != nil {
		closeFiles(guestFiles...)
		return nil, err
	}
	variables := shells.Vars.Current()
	text := fmt.Appendf(nil, `\command -v %s >/dev/null || \exit %d; \exec %s`, language.getProgram(), exitProgramMissing, language.command)
	process, err := shells.Launch(ctx, shell.Launch{Shell: spec.Shell, Workdir: spec.Cwd, Text: text, Stdio: stdio, ExtraFiles: childFiles})
	if err != nil {
		stdio.Close()
		closeFiles(guestFiles...)
		return nil, err
	}
	started := &interpreter{
		process: process, program: language.getProgram(), requests: &proc.Stdio{In: writers[requestPipe]},
		output: newOutputRouter(stdio.Out, stdio.Stderr.Out), finalReplies: make(chan reply, 1), closed: make(chan struct{}),
		variables: variables, cwd: process.Cwd, notices: process.Notices,
	}
	process.Resume()
	go func() {
		_, _ = io.WriteString(stdio.In, language.buildKernel()) // fails only if the process has ended
		closeFiles(stdio.In)
	}()
	go started.readReplies(readers[replyPipe])
	go func() {
		<-process.Done()
		process.TerminateSession(terminateGracePeriod)
		closeFiles(writers[requestPipe], readers[replyPipe])
		close(started.closed)
	}()
	return started, nil
}

// readReplies dispatches the kernel's replies until pipe is closed.
func (i *interpreter) readReplies(pipe io.Reader) {
	reader := bufio.NewReader(pipe)
	for {
		line, err := readLine(reader)
		if err != nil {
			return
		}
		if string(line) == "\n" {
			continue
		}
		var message reply
		if json.Unmarshal(line, &message, wire.JSONOptions) != nil {
			i.output.dropDisplay()
			continue
		}
		if message.Display != nil {
			i.output.sendDisplay(*message.Display)
			continue
		}
		select {
		case i.finalReplies <- message:
		default: // the code has written to the kernel's descriptor
		}
	}
}

// readLine returns the next line, or nothing in place of one that is over maxReplyBytes.
func readLine(reader *bufio.Reader) (line []byte, err error) {
	for size := 0; ; {
		part, err := reader.ReadSlice('\n')
		size += len(part)
		line = append(line, part...)
		if size > maxReplyBytes {
			line = nil
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

// send writes a request, and gives up when ctx ends.
func (i *interpreter) send(ctx context.Context, message request) error {
	line, err := json.Marshal(message, wire.JSONOptions)
	if err != nil {
		return err
	}
	return i.requests.WriteInput(ctx, append(line, '\n'))
}

// takeEnvChanges returns how current differs from the configured variables that the process has, and records that it has current.
func (i *interpreter) takeEnvChanges(current *environ.Values) map[string]*string {
	if current == i.variables {
		return nil
	}
	changes := map[string]*string{}
	for name := range i.variables.Vars {
		if _, isSet := current.Vars[name]; !isSet {
			changes[name] = nil
		}
	}
	for name, value := range current.Vars {
		if oldValue, wasSet := i.variables.Vars[name]; !wasSet || oldValue != value {
			changes[name] = &value
		}
	}
	i.variables = current
	return changes
}

// terminate returns once the process has ended. reason is what describeExit then returns.
func (i *interpreter) terminate(reason string) {
	if !i.process.HasEnded() {
		i.terminationReason.CompareAndSwap(nil, &reason)
		i.process.Signal(unix.SIGKILL)
	}
	select {
	case <-i.closed:
	case <-time.After(2 * terminateGracePeriod): // a process in an uninterruptible system call must not block the context
	}
}

// describeExit says why the process has ended.
func (i *interpreter) describeExit() string {
	if reason := i.terminationReason.Load(); reason != nil {
		return *reason
	}
	if i.process.IsStopping() {
		return "the sandbox was stopped"
	}
	exitCode := i.process.ExitCode()
	if name := unix.SignalName(unix.Signal(exitCode - exitSignalBase)); exitCode > exitSignalBase && name != "" {
		return fmt.Sprintf("%s was killed by %s", i.program, name)
	}
	return fmt.Sprintf("%s exited with code %d", i.program, exitCode)
}
