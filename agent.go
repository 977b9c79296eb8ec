package berth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/berth/berth/internal/agent"
	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/wire"
)

// agentShell is the shell from which agents start. No command changes its state.
const agentShell = "berth-run"

// Agent is a sandbox that is set up for a coding agent to run inside. It must be closed.
type Agent struct {
	*Sandbox
	plan *agent.Plan
}

// AgentRequest describes one start of an agent.
type AgentRequest struct {
	// Args are the agent's own.
	Args []string
	// Workdir defaults to where the sandbox's shells start.
	Workdir string
	// Unattended makes the agent read a prompt on stdin, and exit when it has finished.
	Unattended bool
	// Model, if set, replaces the user's choice.
	Model string
	// ServeMCP, if set, gives the agent tools that run in this process, until the context of PrepareCommand ends.
	// It is called in a goroutine for each connection, which carries MCP as stdio does.
	ServeMCP func(ctx context.Context, connection io.ReadWriter)
}

// OpenAgent is Open for a sandbox in which claude, codex, gemini or opencode is to run. It adds the
// agent's API key as a secret, its hosts to an allowlist, and the mounts of its program and of the profile's login.
func OpenAgent(ctx context.Context, o Options, name string) (*Agent, error) {
	opened, err := openAgent(ctx, o, name, true)
	if errors.Is(err, backend.ErrRemoteEngine) {
		return openAgent(ctx, o, name, false)
	}
	return opened, err
}

func openAgent(ctx context.Context, o Options, name string, allowsMounts bool) (*Agent, error) {
	plan, err := agent.NewPlan(sandbox.Options(o), name, allowsMounts)
	if err != nil {
		return nil, err
	}
	opened, err := Open(ctx, Options(plan.Options))
	if err != nil {
		return nil, err
	}
	return &Agent{Sandbox: opened, plan: plan}, nil
}

// PrepareCommand gives the sandbox the user's settings for the agent, and returns the command that starts it with its permission
// prompts off. The command has no timeout. Pass it to Exec, or its Text, Shell and Workdir to StartJob or StartTerminalJob.
func (a *Agent) PrepareCommand(ctx context.Context, request AgentRequest) (command Command, err error) {
	command = Command{Shell: agentShell, Workdir: request.Workdir, Timeout: -1}
	start := agent.Request{Args: request.Args, IsUnattended: request.Unattended, Model: request.Model}
	if request.ServeMCP != nil {
		if start.MCPCommand, err = a.serveSocket(ctx, request.ServeMCP); err != nil {
			return Command{}, preferContextError(ctx, err)
		}
	}
	command.Text, err = a.plan.Prepare(ctx, agentSandbox{a.Sandbox, request.Workdir}, start)
	return command, preferContextError(ctx, err)
}

// serveSocket serves a new socket in the sandbox until ctx ends, and returns the command that connects its stdio to that.
func (s *Sandbox) serveSocket(ctx context.Context, serve func(context.Context, io.ReadWriter)) (relayCommand []string, err error) {
	var socket wire.Socket
	err = s.client.WithSession(ctx, func(session *sandbox.GuestSession) error {
		listener, err := wire.SocketListen.Start(session.Conn, wire.None{})
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		if err := receiveFirstMessage(listener, &socket); err != nil {
			return err
		}
		go acceptConnections(ctx, session.Conn, socket, serve)
		return nil
	})
	return socket.RelayCommand, err
}

// acceptConnections returns when the socket or conn is closed.
func acceptConnections(ctx context.Context, conn *wire.Conn, socket wire.Socket, serve func(context.Context, io.ReadWriter)) {
	const maxConnections = 8
	slots := make(chan struct{}, maxConnections)
	for {
		slots <- struct{}{}
		connection, err := wire.SocketAccept.Start(conn, socket)
		if err != nil {
			return
		}
		if receiveFirstMessage(connection, nil) != nil {
			return
		}
		go func() {
			stop := context.AfterFunc(ctx, func() { _ = connection.Close() })
			serve(ctx, connection)
			stop()
			_ = connection.Close()
			<-slots
		}()
	}
}

// agentSandbox implements agent.Sandbox.
type agentSandbox struct {
	*Sandbox
	workdir string
}

func (s agentSandbox) RunScript(ctx context.Context, script string) (string, error) {
	result, err := s.Exec(ctx, Command{Text: "sh -c " + shellword.Quote(script), Shell: agentShell, Workdir: s.workdir})
	for _, notice := range result.Notices {
		if notice != wire.NoticeShellCopy {
			s.AddNotice(notice)
		}
	}
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("exit code %d: %.300s", result.ExitCode, strings.TrimSpace(result.Stderr.Text))
	}
	return result.Stdout.Text, err
}

func (s agentSandbox) ReadFile(ctx context.Context, path string) ([]byte, error) {
	content, err := s.Sandbox.ReadFile(ctx, path)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return content, err
}

func (s agentSandbox) WriteTree(ctx context.Context, dir string, archive io.Reader) error {
	_, err := s.Files(FileOptions{}).WriteTree(ctx, dir, archive)
	return err
}

func (s agentSandbox) AddNotice(text string) { s.client.Notices.Add(text) }
