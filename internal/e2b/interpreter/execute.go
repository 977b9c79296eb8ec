package interpreter

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/clip"
	"github.com/berth/berth/internal/shellword"
)

// bashShell names the shell that runs bash code.
const bashShell = "e2b-interpreter"

type executeRequest struct {
	Code      string            `json:"code"`
	ContextID string            `json:"context_id"`
	Language  string            `json:"language"`
	EnvVars   map[string]string `json:"env_vars"`
}

// event is one line of the response.
type event map[string]any

// executeCode has no timeout of its own: a client disconnects at its timeout, which interrupts the code.
func executeCode(s *session, r *http.Request) error {
	var request executeRequest
	if err := decodeBody(r, &request); err != nil {
		return err
	}
	run, err := s.prepareRun(r.Context(), &request)
	if err != nil {
		return err
	}
	events := openEventStream(s.response)
	defer events.close()
	stdout := newOutputWriter(events, "stdout")
	stderr := newOutputWriter(events, "stderr")
	result, err := run(r.Context(), berth.Code{
		Text: request.Code, Context: request.ContextID, User: s.user, Env: request.EnvVars, Timeout: -1, Stdout: stdout, Stderr: stderr,
		OnResult: func(display berth.CodeDisplay) error { return events.send(newResultEvent(display)) },
	})
	if getStatusCode(err) == http.StatusBadGateway || r.Context().Err() != nil {
		panic(http.ErrAbortHandler) // from a broken connection the SDKs conclude that the sandbox was killed
	}
	if err != nil {
		result.Error = &berth.CodeError{Name: "BerthError", Value: err.Error()}
	}
	// A failed write means that the client has left.
	_ = stdout.Flush()
	_ = stderr.Flush()
	for _, notice := range result.Notices {
		_, _ = fmt.Fprintf(stderr, "berth: %s\n", notice)
	}
	if failure := result.Error; failure != nil {
		_ = events.send(event{"type": "error", "name": failure.Name, "value": failure.Value, "traceback": failure.Traceback})
	}
	if result.ExecutionCount > 0 {
		_ = events.send(event{"type": "number_of_executions", "execution_count": result.ExecutionCount})
	}
	_ = events.send(event{"type": "end_of_execution"})
	return nil
}

// runFunc runs code, as berth.Sandbox.RunCode does.
type runFunc func(context.Context, berth.Code) (berth.CodeResult, error)

// prepareRun checks request, sets its ContextID, and returns the function that runs its code.
func (s *session) prepareRun(ctx context.Context, request *executeRequest) (runFunc, error) {
	if request.ContextID != "" && request.Language != "" {
		return nil, fmt.Errorf("%w request: only one of context_id and language can be set", berth.ErrInvalid)
	}
	if strings.EqualFold(request.Language, bashLanguage) {
		return s.runBash, nil
	}
	language, err := lookUpLanguage(request.Language)
	if err != nil {
		return nil, err
	}
	request.ContextID = cmp.Or(request.ContextID, language)
	if !isDefaultContext(request.ContextID) && !s.hasContext(request.ContextID) {
		return nil, fmt.Errorf("%w: there is no context %.80q", berth.ErrNotFound, request.ContextID)
	}
	return s.Client.RunCode, s.ensureDefaultContext(ctx, request.ContextID)
}

// runBash runs code in a shell that keeps its state. An exit code other than 0 is the result's error.
func (s *session) runBash(ctx context.Context, code berth.Code) (berth.CodeResult, error) {
	cwd, err := s.getDefaultCwd(ctx)
	if err != nil {
		return berth.CodeResult{}, err
	}
	const marker = "_berth_is_initialized"
	initialization := fmt.Sprintf(`[ -n "${%[1]s-}" ] || { %[1]s=1; %s; cd %s; }; `, marker, s.formatPathExport(), shellword.Quote(cwd))
	execResult, err := s.Client.Exec(ctx, berth.Command{
		Text: initialization + code.Text, Shell: bashShell, User: code.User, Env: code.Env, Timeout: code.Timeout,
		Stdout: code.Stdout, Stderr: code.Stderr,
	})
	result := berth.CodeResult{Notices: execResult.Notices}
	if execResult.ExitCode != 0 {
		result.Error = &berth.CodeError{Name: "ExitCode", Value: strconv.Itoa(execResult.ExitCode)}
	}
	return result, err
}

// newResultEvent returns display with only the formats that it has, since the SDKs treat any other key as a format.
func newResultEvent(display berth.CodeDisplay) event {
	text := display.Text
	if len(text) >= 2 && (text[0] == '\'' || text[0] == '"') && text[len(text)-1] == text[0] {
		text = text[1 : len(text)-1] // E2B shows a string without its quotes
	}
	result := event{"type": "result", "is_main_result": display.IsMainResult, "text": text}
	for key, value := range map[string]string{
		"html": display.HTML, "markdown": display.Markdown, "latex": display.LaTeX, "svg": display.SVG,
		"pdf": display.Extra["application/pdf"], "javascript": display.Extra["application/javascript"],
	} {
		if value != "" {
			result[key] = value
		}
	}
	for key, image := range map[string][]byte{"png": display.PNG, "jpeg": display.JPEG} {
		if len(image) > 0 {
			result[key] = image
		}
	}
	for key, encoded := range map[string]json.RawMessage{"json": []byte(display.JSON), "data": []byte(display.Table)} {
		if len(encoded) > 0 && json.Valid(encoded) {
			result[key] = encoded
		}
	}
	delete(display.Extra, "application/pdf")
	delete(display.Extra, "application/javascript")
	if len(display.Extra) > 0 {
		result["extra"] = display.Extra
	}
	return result
}

// newOutputWriter returns a writer whose parts are events of eventType. It must be flushed.
func newOutputWriter(events *eventStream, eventType string) *clip.TextWriter {
	return &clip.TextWriter{Send: func(part []byte) error {
		return events.send(event{"type": eventType, "text": string(part), "timestamp": time.Now().UnixNano()})
	}}
}
