package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"github.com/berth/berth"
)

const (
	// terminalProtocol is the WebSocket's subprotocol. A browser cannot set
	// headers there, so it offers its session as a second one.
	terminalProtocol = "berth.terminal"
	// maxTerminalMessageBytes bounds the input in one WebSocket message.
	maxTerminalMessageBytes = 4 << 20
	// keepaliveInterval is below the idle timeout of common reverse proxies, which is 30 seconds or more.
	keepaliveInterval = 20 * time.Second
)

func listTerminalRoutes() []route {
	const transports = ", on a WebSocket or with Upgrade: " + frameProtocol
	const protocols = "Send Connection: Upgrade too. " + frameProtocol + " has frames in both directions: a one-byte kind, " +
		"a four-byte big-endian length, and the payload. Kind 0 is terminal data. Kind 1 is JSON: " +
		`{"rows": 40, "cols": 120} from the client, and {"exit_code": 0} or an error as the server's last frame. ` +
		"On a WebSocket, a binary message is terminal data, an empty one is a keepalive, and a text message is a size. " +
		"The exit code or error is then shown as output."
	return []route{
		newRoute("GET /sandboxes/{task}/terminal", "openTerminal", "Open a terminal"+transports, withSandbox(openTerminal)).
			withStatus(http.StatusSwitchingProtocols).withDescription(protocols),
		newRoute("GET /sandboxes/{task}/jobs/{job}/terminal", "attachJob", "Attach to a terminal job"+transports, withSandbox(attachJob)).
			withStatus(http.StatusSwitchingProtocols).withDescription(protocols),
	}
}

type terminalSizeQuery struct {
	Rows int `query:"rows" doc:"24 by default."`
	Cols int `query:"cols" doc:"80 by default."`
}

type terminalQuery struct {
	terminalSizeQuery
	Command string `query:"command" doc:"Shell text to run in place of an interactive shell."`
	Shell   string `query:"shell" doc:"The shell whose state the terminal starts from."`
	Workdir string `query:"workdir"`
	User    string `query:"user" doc:"NAME or UID, with an optional :GROUP, in place of the sandbox's own user."`
	Term    string `query:"term" doc:"TERM: xterm-256color by default."`
	Env     string `query:"env" doc:"Variables for this terminal alone, as a JSON object of strings."`
	Job     bool   `query:"job" doc:"Run it as a job, which outlasts the connection. The header Berth-Job has its id."`
}

func openTerminal(c *call, s *berth.Sandbox, in terminalQuery) (writtenResponse, error) {
	options := berth.TerminalOptions{
		Text: in.Command, Shell: in.Shell, Workdir: in.Workdir, User: in.User, Term: in.Term, Rows: in.Rows, Cols: in.Cols,
	}
	if in.Env != "" && json.Unmarshal([]byte(in.Env), &options.Env) != nil {
		return writtenResponse{}, newInvalidError("the parameter env must be a JSON object of strings")
	}
	if !in.Job {
		return c.serveTerminal(func(ctx context.Context) (*berth.Terminal, error) { return s.OpenTerminal(ctx, options) })
	}
	return c.serveTerminal(func(ctx context.Context) (*berth.Terminal, error) {
		terminal, job, err := s.StartTerminalJob(ctx, options)
		if err == nil {
			c.w.Header().Set("Berth-Job", job.ID)
		}
		return terminal, err
	})
}

func attachJob(c *call, s *berth.Sandbox, in terminalSizeQuery) (writtenResponse, error) {
	return c.serveTerminal(func(ctx context.Context) (*berth.Terminal, error) {
		return s.AttachJob(ctx, c.getJobID(), in.Rows, in.Cols)
	})
}

// serveTerminal joins the request's connection to the terminal that open returns.
func (c *call) serveTerminal(open func(context.Context) (*berth.Terminal, error)) (writtenResponse, error) {
	isWebSocket := c.requestsUpgrade("websocket")
	if !isWebSocket && !c.requestsUpgrade(frameProtocol) {
		return writtenResponse{}, newInvalidError("this route needs a WebSocket, or the headers `Connection: Upgrade` and `Upgrade: %s`",
			frameProtocol)
	}
	ctx := c.newDrainContext()
	terminal, err := open(ctx)
	if err == nil {
		defer func() { _ = terminal.Close() }()
	}
	if isWebSocket {
		c.serveWebSocketTerminal(ctx, terminal, err)
		return writtenResponse{}, nil
	}
	if err != nil {
		return writtenResponse{}, err
	}
	conn, err := c.upgradeConnection(frameProtocol)
	if err == nil {
		serveFramedTerminal(terminal, conn)
	}
	return writtenResponse{}, err
}

// serveWebSocketTerminal sends the terminal's bytes as binary messages, and takes a text message as a terminalSize.
// It shows openErr as output, since a page cannot read the response to a failed handshake.
func (c *call) serveWebSocketTerminal(ctx context.Context, terminal *berth.Terminal, openErr error) {
	// A browser sends no credential automatically, and the dashboard has checked the origin against its public URL.
	options := &websocket.AcceptOptions{Subprotocols: []string{terminalProtocol}, InsecureSkipVerify: true}
	socket, err := websocket.Accept(c.w, c.r, options)
	if err != nil {
		return // Accept has written the response
	}
	defer func() { _ = socket.CloseNow() }()
	socket.SetReadLimit(maxTerminalMessageBytes)

	var exitMessage string
	if err = openErr; err == nil {
		go copyTerminalInput(ctx, terminal, socket)
		go sendKeepalives(ctx, socket, keepaliveInterval)
		exitMessage, err = copyTerminalOutput(ctx, terminal, socket)
	}
	if err != nil {
		exitMessage = err.Error()
	}
	_ = socket.Write(ctx, websocket.MessageBinary, []byte("\r\n["+exitMessage+"]\r\n"))
	_ = socket.Close(websocket.StatusNormalClosure, "")
}

// sendKeepalives sends an empty message at each interval until ctx ends or socket closes. A ping would not do:
// its reply is not read while the terminal's input is blocked.
func sendKeepalives(ctx context.Context, socket *websocket.Conn, interval time.Duration) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		if socket.Write(ctx, websocket.MessageBinary, nil) != nil {
			return
		}
	}
}

func copyTerminalInput(ctx context.Context, terminal *berth.Terminal, socket *websocket.Conn) {
	defer func() { _ = terminal.Close() }()
	for {
		kind, message, err := socket.Read(ctx)
		var size terminalSize
		switch {
		case err != nil:
			return
		case kind == websocket.MessageBinary:
			_, _ = terminal.Write(message) // copyTerminalOutput sees the terminal end
		case json.Unmarshal(message, &size) == nil:
			_ = terminal.Resize(size.Rows, size.Cols)
		}
	}
}

func copyTerminalOutput(ctx context.Context, terminal *berth.Terminal, socket *websocket.Conn) (string, error) {
	for buf := make([]byte, 32<<10); ; {
		n, readErr := terminal.Read(buf)
		if n > 0 {
			if err := socket.Write(ctx, websocket.MessageBinary, buf[:n]); err != nil {
				return "", err
			}
		}
		if readErr != nil {
			code, err := terminal.Wait()
			return fmt.Sprintf("exited with code %d", code), err
		}
	}
}
