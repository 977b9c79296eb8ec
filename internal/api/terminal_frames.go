package api

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/berth/berth"
)

// frameProtocol is a terminal for clients that have no WebSocket library. After the HTTP upgrade, each
// direction is a sequence of frames: a kind of one byte, a big-endian length of four, and the payload.
const frameProtocol = "berth-terminal"

const (
	// dataFrame holds the terminal's bytes.
	dataFrame = 0
	// controlFrame holds JSON: a terminalSize from the client, and last a terminalExit or a failure from the server.
	controlFrame = 1

	frameHeaderSize     = 5
	maxControlFrameSize = 4 << 10
	// frameCloseTimeout is how long a client has to read the last frame. Closing with unread input would reset the connection.
	frameCloseTimeout = 2 * time.Second
)

type terminalSize struct{ Rows, Cols int }

type terminalExit struct {
	ExitCode int `json:"exit_code"`
}

func encodeFrameHeader(kind byte, payloadSize int) []byte {
	return binary.BigEndian.AppendUint32([]byte{kind}, uint32(payloadSize)) //nolint:gosec // a payload is at most a buffer's size
}

// frameWriter sends each write as a frame of one kind.
type frameWriter struct {
	output io.Writer
	kind   byte
}

func (w frameWriter) Write(p []byte) (int, error) {
	if _, err := w.output.Write(append(encodeFrameHeader(w.kind, len(p)), p...)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// serveFramedTerminal joins a terminal to a connection until either ends.
func serveFramedTerminal(terminal *berth.Terminal, conn upgradedConn) {
	inputEnded := make(chan error, 1)
	go func() {
		inputEnded <- readFrames(terminal, conn)
		_ = terminal.Close()
	}()
	_, err := io.Copy(frameWriter{conn, dataFrame}, terminal)
	var exit terminalExit
	if err == nil {
		exit.ExitCode, err = terminal.Wait()
	}
	select {
	case inputErr := <-inputEnded: // which has closed the terminal
		inputEnded <- inputErr
		if err != nil && !errors.Is(inputErr, io.EOF) {
			err = inputErr
		}
	default:
	}
	var last bytes.Buffer
	if err != nil {
		_ = encodeJSON(&last, classifyError(err)) // strings always encode
	} else {
		_ = encodeJSON(&last, exit)
	}
	_, _ = frameWriter{conn, controlFrame}.Write(last.Bytes()) // fails only if the client has gone
	_ = conn.CloseWrite()
	select {
	case <-inputEnded: //nolint:errcheck // the last frame has been sent
	case <-time.After(frameCloseTimeout):
	}
}

// readFrames applies a client's frames to terminal. Its error is io.EOF if the client has closed the connection between two.
func readFrames(terminal *berth.Terminal, input io.Reader) error {
	for {
		var header [frameHeaderSize]byte
		if _, err := io.ReadFull(input, header[:]); err != nil {
			return err
		}
		payload := &io.LimitedReader{R: input, N: int64(binary.BigEndian.Uint32(header[1:]))}
		var size terminalSize
		switch {
		case header[0] == dataFrame:
			_, _ = io.Copy(terminal, payload) // the output shows that the terminal has ended
		case header[0] != controlFrame || payload.N > maxControlFrameSize || json.NewDecoder(payload).Decode(&size) != nil:
			return newInvalidError(`a frame must have the kind 0, or the kind 1 and {"rows": N, "cols": N} in at most %d bytes`, maxControlFrameSize)
		default:
			_ = terminal.Resize(size.Rows, size.Cols)
		}
		if _, err := io.Copy(io.Discard, payload); err != nil {
			return err
		}
	}
}
