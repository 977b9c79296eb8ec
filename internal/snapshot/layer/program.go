package layer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

const programName = "berth-layers"

// firstExtraFD is the child's descriptor of the first of exec.Cmd.ExtraFiles.
const firstExtraFD = 3

// The descriptors of an operation. The parent writes the request once the ids are mapped, and keeps that pipe open for as long
// as it waits for the response.
const (
	requestFD  = firstExtraFD
	responseFD = firstExtraFD + 1
)

// Call is one run of berth-layers.
type Call struct {
	// Operation is a key of the handlers in cmd/berth-layers.
	Operation string
	// Request is encoded as JSON. Paths in it must be absolute.
	Request any
	// Result, unless it is nil, points to where the operation's result is decoded.
	Result any
	// Stdin and Stdout are the operation's os.Stdin and os.Stdout. They may be nil.
	Stdin  io.Reader
	Stdout io.Writer
}

// response is what berth-layers writes to responseFD.
type response struct {
	Result json.RawMessage `json:"result,omitempty"`
	Error  *operationError `json:"error,omitempty"`
}

// operationError is an error that has crossed the process boundary with its errno.
type operationError struct {
	Message string        `json:"message"`
	Errno   syscall.Errno `json:"errno,omitempty"`
}

func (e *operationError) Error() string { return e.Message }

func (e *operationError) Unwrap() error {
	if e.Errno == 0 {
		return nil
	}
	return e.Errno
}

// Run runs an operation as root of a new user namespace with the store's mapping, with umask 0.
// Its error wraps the errno that caused it, if any. The operation ends if ctx or this process does.
func (s *Store) Run(ctx context.Context, call Call) error {
	program, err := s.findProgram(ctx)
	if err != nil {
		return err
	}
	requestReader, requestWriter, err := os.Pipe()
	if err != nil {
		return fmt.Errorf("start %s: %w", programName, err)
	}
	defer closeFiles(requestReader, requestWriter)
	responseReader, responseWriter, err := os.Pipe()
	if err != nil {
		return fmt.Errorf("start %s: %w", programName, err)
	}
	defer closeFiles(responseReader, responseWriter)

	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, call.Operation)
	cmd.Dir = "/"
	cmd.Env = []string{}
	cmd.Stdin = call.Stdin
	cmd.Stdout = call.Stdout
	cmd.Stderr = &stderr
	cmd.ExtraFiles = []*os.File{requestReader, responseWriter}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // the caller decides what Ctrl-C cancels
	if err := s.Mapping().Start(cmd); err != nil {
		return fmt.Errorf("run %s: %w", programName, err)
	}
	closeFiles(requestReader, responseWriter)
	var reply response
	exchangeErr := json.NewEncoder(requestWriter).Encode(call.Request)
	if exchangeErr == nil {
		exchangeErr = json.NewDecoder(responseReader).Decode(&reply)
	}
	if exchangeErr != nil {
		closeFiles(requestWriter)
	}
	waitErr := cmd.Wait()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case reply.Error != nil:
		return reply.Error
	case waitErr != nil:
		return fmt.Errorf("%s %s: %w %.500s", programName, call.Operation, waitErr, strings.Join(strings.Fields(stderr.String()), " "))
	case exchangeErr != nil:
		return fmt.Errorf("%s %s: %w", programName, call.Operation, exchangeErr)
	case call.Result != nil:
		return json.Unmarshal(reply.Result, call.Result)
	}
	return nil
}

// closeFiles closes files that may be closed already.
func closeFiles(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// Handler is the side of an operation that runs in berth-layers.
type Handler func(request json.RawMessage) (result any, err error)

// NewHandler returns a Handler that decodes the request for operation.
func NewHandler[Request, Result any](operation func(Request) (Result, error)) Handler {
	return func(encoded json.RawMessage) (any, error) {
		var request Request
		if err := json.Unmarshal(encoded, &request); err != nil {
			return nil, fmt.Errorf("decode the request: %w", err)
		}
		return operation(request)
	}
}

// RunProgram is the main function of berth-layers, whose arguments are args.
func RunProgram(args []string, handlers map[string]Handler) error {
	switch {
	case len(args) == 2 && args[0] == collectCommand:
		findSelf := func(context.Context) (string, error) { return "/proc/self/exe", nil }
		return Open(args[1], findSelf).runCollector(context.Background())
	case len(args) == 1 && handlers[args[0]] != nil:
		return Serve(handlers[args[0]])
	}
	return errors.New("usage: berth-layers OPERATION; only Berth starts it")
}

// Serve answers the Store.Run that started this process with handler. It exits the process if the caller dies.
func Serve(handler Handler) error {
	requestPipe := os.NewFile(requestFD, "request")
	var request json.RawMessage
	if err := json.NewDecoder(requestPipe).Decode(&request); err != nil {
		return fmt.Errorf("read the request: %w", err)
	}
	go func() {
		_, _ = io.Copy(io.Discard, requestPipe)
		os.Exit(1)
	}()
	syscall.Umask(0)
	var reply response
	result, err := handler(request)
	if err == nil {
		reply.Result, err = json.Marshal(result)
	}
	if err != nil {
		reply.Error = &operationError{Message: err.Error()}
		reply.Error.Errno, _ = errors.AsType[syscall.Errno](err)
	}
	return json.NewEncoder(os.NewFile(responseFD, "response")).Encode(reply)
}
