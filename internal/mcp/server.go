// Package mcp serves a sandbox to an agent over the Model Context Protocol.
//
// Serve speaks to one client on a pair of streams, and Handler to many over HTTP.
// Options.Tools adds tools, created by NewTool, to those of the sandbox.
package mcp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/sandbox"
)

// maxMessage is the largest request.
const maxMessage = 64 << 20

// firstClientShell is the shell that sandbox.ClaimShell gives a client while no other has it.
const firstClientShell = "default"

// Options describe what one client is served.
type Options struct {
	// Sandbox is opened or created by the first tool that needs it.
	Sandbox berth.Options
	// Shell names the client's shell. By default it is one that no other client is using.
	Shell   string
	Version string
	// Tools and Instructions are added to the sandbox's own.
	Tools        []Tool
	Instructions string
	// OmitsSandboxTools leaves only those, for an agent that runs inside the sandbox.
	OmitsSandboxTools bool
	// AllowsUser lets the model run a command as any user of the sandbox, root included.
	AllowsUser bool
	// SyncsCopy gives a copied project the host's newer changes when the sandbox's first client opens it.
	SyncsCopy bool
	// OnOpen, if set, is called when the sandbox has been opened.
	OnOpen func()
}

// Serve speaks to a client in lines of JSON, until in or ctx ends.
func Serve(ctx context.Context, in io.Reader, out io.Writer, o Options) error {
	s := newSession(o)
	defer s.close()
	conn := newLineTransport(in, out)
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := s.newServer().Run(context.WithoutCancel(ctx), conn); !errors.Is(err, io.EOF) && !conn.isClosed() {
		return err
	}
	return nil
}

// session is one client's use of a sandbox.
type session struct {
	options Options
	// lifetime ends with the session.
	lifetime context.Context
	cancel   context.CancelFunc

	mu             sync.Mutex
	currentAttempt *openAttempt
	// status is the last line of progress while the sandbox opens.
	status  string
	cursors map[string]cursor
}

// openAttempt is one attempt to open the sandbox. Its fields are set when done is closed.
type openAttempt struct {
	done chan struct{}
	sandboxContext
	release func()
	// notices are those of the opening that no result has had yet. The session's mu guards them.
	notices []string
	err     error
}

// sandboxContext is the sandbox, the shell and the project in which a client's tools run.
type sandboxContext struct {
	*berth.Sandbox
	manager.Masker
	shell   string
	project project
}

func (p sandboxContext) files() berth.Files {
	return p.Files(berth.FileOptions{Shell: p.shell, Mask: true})
}

func newSession(o Options) *session {
	s := &session{options: o, cursors: map[string]cursor{}}
	s.lifetime, s.cancel = context.WithCancel(context.Background())
	return s
}

func (s *session) newServer() *sdk.Server {
	instructions := s.options.Instructions
	var own []Tool
	if !s.options.OmitsSandboxTools {
		instructions = buildInstructions(s.options)
		own = []Tool{
			s.newTerminalTool(), s.newProcessTool(), s.newReadTool(), s.newWriteTool(), s.newPatchTool(), s.newSearchTool(), s.newCodeTool(),
		}
	}
	server := sdk.NewServer(&sdk.Implementation{Name: "berth", Title: "Berth", Version: s.options.Version}, &sdk.ServerOptions{
		Instructions: instructions,
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
	})
	for _, tool := range append(own, s.options.Tools...) {
		server.AddTool(tool.spec, s.newToolHandler(tool))
	}
	return server
}

// openSandbox waits for the sandbox. Opening continues if the call is cancelled, so that a
// client's timeout does not undo a long pull. After a failure the next call tries again.
func (s *session) openSandbox(ctx context.Context) (sandboxContext, error) {
	s.mu.Lock()
	if s.currentAttempt == nil {
		s.currentAttempt = &openAttempt{done: make(chan struct{})}
		go s.runOpenAttempt(s.currentAttempt)
	}
	o := s.currentAttempt
	s.mu.Unlock()
	select {
	case <-o.done:
		return o.sandboxContext, o.err
	case <-ctx.Done():
		return sandboxContext{}, ctx.Err()
	}
}

func (s *session) runOpenAttempt(o *openAttempt) {
	defer close(o.done)
	options := s.options.Sandbox
	options.Progress = statusWriter{s}
	if o.Sandbox, o.err = berth.Open(s.lifetime, options); o.err == nil {
		if o.err = o.prepare(s.lifetime, s.options); o.err != nil {
			_ = o.Close()
		}
	}
	if o.err == nil && s.options.OnOpen != nil {
		s.options.OnOpen()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status = ""
	if o.err != nil {
		s.currentAttempt = nil
	}
}

// prepare finds the project of the sandbox that has been opened, chooses the client's shell, and updates a copied project.
func (o *openAttempt) prepare(ctx context.Context, options Options) error {
	description, err := sandbox.PredictLayout(sandbox.Options(options.Sandbox))
	if err != nil {
		return err
	}
	o.Masker = o.Mask
	if !isRepositorySubdirectory(description) {
		o.project = findProject(description)
	}
	if options.Shell != "" {
		o.shell = options.Shell
		o.release = func() {}
		return nil
	}
	o.shell, o.release, err = sandbox.ClaimShell(sandbox.Options(options.Sandbox))
	if options.SyncsCopy && description.Spec.Copy != nil && o.shell == firstClientShell {
		o.notices = manager.SyncIdleCopy(ctx, o.Sandbox, options.Sandbox)
	}
	return err
}

// drainNotices returns the sandbox's notices since the last call, masked.
func (s *session) drainNotices() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.currentAttempt == nil {
		return nil
	}
	select {
	case <-s.currentAttempt.done:
		notices := append(s.currentAttempt.Notices(), s.currentAttempt.notices...)
		s.currentAttempt.notices = nil
		return s.currentAttempt.MaskTexts(notices)
	default:
		return nil
	}
}

func (s *session) close() {
	s.cancel()
	s.mu.Lock()
	o := s.currentAttempt
	s.mu.Unlock()
	if o == nil {
		return
	}
	<-o.done
	if o.err == nil {
		o.release()
		if err := o.Close(); err != nil && s.options.Sandbox.Warn != nil {
			s.options.Sandbox.Warn(err.Error())
		}
	}
}

// statusWriter keeps the last line of progress for the client, and passes all of it on.
type statusWriter struct{ *session }

func (w statusWriter) Write(p []byte) (int, error) {
	if text := bytes.TrimSpace(p); len(text) > 0 {
		w.mu.Lock()
		w.status = string(text[bytes.LastIndexAny(text, "\r\n")+1:])
		w.mu.Unlock()
	}
	if w.options.Sandbox.Progress == nil {
		return len(p), nil
	}
	return w.options.Sandbox.Progress.Write(p)
}
