package berth

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// Code is source code to run in a code context: an interpreter whose variables persist between calls.
type Code struct {
	// Text is UTF-8, and at most 8 MiB.
	Text string
	// Language is python, node or typescript. It defaults to that of Context, else to python.
	Language string
	// Context defaults to the name of the language. Any other context must exist, unless Language is set.
	Context string
	// Shell is CodeContextSpec.Shell, for a context that this call creates.
	Shell string
	// User is as in Command. Each user has contexts of its own.
	User string
	// Env holds variables for this call alone.
	Env map[string]string
	// Timeout defaults to terminal.timeout. A negative one is no limit. A call also waits this long for a busy context.
	Timeout time.Duration

	// Stdout, Stderr, MaxOutput and Mask are as in Command. Mask also covers results and errors, but not images.
	Stdout, Stderr io.Writer
	MaxOutput      int
	Mask           bool
	// OnResult, if set, receives each result as it is produced, and CodeResult.Results is empty. An error interrupts the code.
	OnResult func(CodeDisplay) error
}

// CodeResult is how code ended.
type CodeResult struct {
	// Context names the context that ran it.
	Context        string
	Stdout, Stderr Output
	// Results holds the value of the last expression, the plots, and the arguments of display(), in the order produced.
	Results []CodeDisplay
	// Error is nil if the code ran to its end.
	Error *CodeError
	// ExecutionCount counts the interpreter's calls, this one included.
	ExecutionCount int
	Duration       time.Duration
	TimedOut       bool
	Interrupted    bool
	// StateLost means that the variables of earlier calls are gone. If the interpreter ended during
	// this call, Error is named InterpreterExited. Otherwise the code ran in a new one, and Notices says why.
	StateLost bool
	Notices   []string
}

// Text returns the text of the last expression's value, which is empty if there is none.
func (r CodeResult) Text() string {
	for _, display := range r.Results {
		if display.IsMainResult {
			return display.Text
		}
	}
	return ""
}

// ExitCode returns the exit code that a command would have had: 0, 1, ExitTimeout or ExitInterrupted.
func (r CodeResult) ExitCode() int {
	switch {
	case r.TimedOut:
		return ExitTimeout
	case r.Interrupted:
		return ExitInterrupted
	case r.Error != nil:
		return 1
	}
	return 0
}

// CodeDisplay is one value in each format that it has.
type CodeDisplay struct {
	// IsMainResult marks the value of the last expression.
	IsMainResult bool   `json:"is_main_result" doc:"It is the value of the last expression."`
	Text         string `json:"text" doc:"As repr or util.inspect formats it, in at most 1 MiB."`
	HTML         string `json:"html,omitempty"`
	Markdown     string `json:"markdown,omitempty"`
	LaTeX        string `json:"latex,omitempty"`
	SVG          string `json:"svg,omitempty"`
	PNG          []byte `json:"png,omitempty" doc:"In base64."`
	JPEG         []byte `json:"jpeg,omitempty" doc:"In base64."`
	JSON         string `json:"json,omitempty" doc:"JSON text."`
	// Table is the JSON text of a pandas DataFrame of up to 100,000 cells: a list of values for each column's name.
	Table string `json:"table,omitempty" doc:"JSON text of a DataFrame: a list of values for each column's name."`
	// Extra holds any other format by its media type, in base64 if it is binary.
	Extra map[string]string `json:"extra,omitempty" doc:"Other formats by media type, in base64 if binary."`
}

// CodeError is an exception that the code did not catch.
type CodeError struct {
	Name      string `json:"name" doc:"The exception's class, or InterpreterExited."`
	Value     string `json:"value"`
	Traceback string `json:"traceback"`
}

// RunCode runs code in a context. An exception is not an error: the CodeResult has it. When ctx ends, the code and the
// processes that it started are interrupted, and RunCode returns the CodeResult so far with the context's error.
// The variables persist through an interrupt or a timeout, unless the code ignores it for three seconds.
func (s *Sandbox) RunCode(ctx context.Context, code Code) (CodeResult, error) {
	if len(code.Text) > wire.MaxCommand {
		return CodeResult{}, wire.Errorf(wire.TooLarge, "the code is %d bytes, and the limit is %d", len(code.Text), wire.MaxCommand)
	}
	if !utf8.ValidString(code.Text) {
		return CodeResult{}, wire.Errorf(wire.Invalid, "the code is not valid UTF-8; convert it, as with iconv")
	}
	env, err := convertVariables(code.Env)
	if err != nil {
		return CodeResult{}, err
	}
	request := wire.CodeRequest{Text: code.Text, Context: code.Context, Language: code.Language, Shell: code.Shell, Mask: code.Mask}
	if code.Stdout == nil && code.Stderr == nil {
		request.Capture = cmp.Or(max(code.MaxOutput, 0), defaultMaxOutput)
	}
	var result CodeResult
	displays := &displayDecoder{handle: code.OnResult}
	command := sandbox.Command{
		Action: "code", Text: code.Text, Context: cmp.Or(code.Context, code.Language, "python"), User: code.User, RejectMasks: code.Mask,
		Secrets: secret.FromVariables(env),
	}
	err = s.client.WithCommand(ctx, command, func(session *sandbox.GuestSession, recordResult sandbox.RecordResult) error {
		request.Timeout = cmp.Or(code.Timeout, session.CommandTimeout())
		request.Env = session.OmitSecrets(env)
		start := time.Now()
		output := wire.IO{Stdout: code.Stdout, Stderr: code.Stderr, Control: displays}
		reply, err := wire.RunCode.WithUser(code.User).Stream(ctx, session.Conn, request, output)
		result = CodeResult{
			Context: reply.Context, Stdout: convertOutput(reply.Stdout), Stderr: convertOutput(reply.Stderr), Results: displays.collected,
			Error: (*CodeError)(reply.Error), ExecutionCount: reply.ExecutionCount, Duration: time.Since(start),
			TimedOut: reply.TimedOut, Interrupted: reply.Interrupted, StateLost: reply.StateLost, Notices: reply.Notices,
		}
		recordResult(audit.Event{ExitCode: new(result.ExitCode())}, err)
		if errors.Is(err, wire.Stopped) {
			return fmt.Errorf("%w: %w", ErrConnectionLost, err)
		}
		if errors.Is(err, ErrConnectionLost) && !errors.Is(err, wire.ErrNotSent) {
			return fmt.Errorf("%w; the code may have run, and was not repeated", err)
		}
		return err
	})
	if err != nil {
		return CodeResult{Interrupted: ctx.Err() != nil}, preferContextError(ctx, err)
	}
	result.Notices = append(s.Notices(), result.Notices...)
	if result.Interrupted {
		return result, ctx.Err()
	}
	return result, nil
}

// displayDecoder reads the lines that the guest sends, and passes each display to handle, or else collects it.
type displayDecoder struct {
	handle        func(CodeDisplay) error
	collected     []CodeDisplay
	partialLine   bytes.Buffer
	receivedBytes int
}

func (d *displayDecoder) Write(data []byte) (int, error) {
	d.receivedBytes += len(data)
	if d.receivedBytes > wire.MaxDisplayBytes {
		return 0, fmt.Errorf("%w: results of over %d bytes", wire.ErrProtocol, wire.MaxDisplayBytes)
	}
	for part := range bytes.Lines(data) {
		d.partialLine.Write(part)
		if !bytes.HasSuffix(part, []byte("\n")) {
			break
		}
		var display CodeDisplay
		if err := json.Unmarshal(d.partialLine.Bytes(), &display, wire.JSONOptions); err != nil {
			return 0, fmt.Errorf("%w: %w", wire.ErrProtocol, err)
		}
		d.partialLine.Reset()
		if d.handle == nil {
			d.collected = append(d.collected, display)
		} else if err := d.handle(display); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
