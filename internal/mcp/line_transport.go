package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// drainTimeout is how long calls may continue after EOF on the input.
const drainTimeout = 1500 * time.Millisecond

// lineTransport is the protocol's stdio transport. The SDK's own ends the session at a
// line that is malformed or too long; this one responds with an error, and continues.
type lineTransport struct {
	incoming chan jsonrpc.Message
	closed   chan struct{}
	close    func()
	// pendingCallCount counts the calls that have no response yet, and responded signals each response.
	pendingCallCount atomic.Int64
	responded        chan struct{}

	writeMu sync.Mutex
	out     io.Writer
}

func newLineTransport(in io.Reader, out io.Writer) *lineTransport {
	l := &lineTransport{incoming: make(chan jsonrpc.Message), closed: make(chan struct{}), responded: make(chan struct{}, 1), out: out}
	l.close = sync.OnceFunc(func() { close(l.closed) })
	go l.receive(bufio.NewReaderSize(in, 64<<10))
	return l
}

func (l *lineTransport) Connect(context.Context) (sdk.Connection, error) { return l, nil }
func (l *lineTransport) SessionID() string                               { return "" }

func (l *lineTransport) Close() error {
	l.close()
	return nil
}

func (l *lineTransport) isClosed() bool {
	select {
	case <-l.closed:
		return true
	default:
		return false
	}
}

func (l *lineTransport) Read(ctx context.Context) (jsonrpc.Message, error) {
	select {
	case message := <-l.incoming:
		return message, nil
	case <-l.closed:
		return nil, io.EOF
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *lineTransport) Write(_ context.Context, message jsonrpc.Message) error {
	line, err := jsonrpc.EncodeMessage(message)
	if err == nil {
		err = l.send(line)
	}
	if _, isResponse := message.(*jsonrpc.Response); isResponse {
		l.pendingCallCount.Add(-1)
		select {
		case l.responded <- struct{}{}:
		default:
		}
	}
	return err
}

func (l *lineTransport) send(line []byte) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	_, err := l.out.Write(append(line, '\n'))
	return err
}

func (l *lineTransport) receive(r *bufio.Reader) {
	defer l.close()
	for hasMore := true; hasMore; {
		line, size, err := readLine(r)
		hasMore = err == nil
		if size > maxMessage {
			l.rejectLine(line, jsonrpc.CodeInvalidRequest,
				fmt.Sprintf("the message is %d bytes, and the limit is %d; send the data in parts", size, maxMessage))
			continue
		}
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		message, err := jsonrpc.DecodeMessage(line)
		if err != nil {
			code := jsonrpc.CodeParseError
			if json.Valid(line) {
				code = jsonrpc.CodeInvalidRequest
			}
			l.rejectLine(line, code, fmt.Sprintf("each line must be one JSON-RPC 2.0 message: %.200s", err.Error()))
			continue
		}
		if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() {
			l.pendingCallCount.Add(1)
		}
		select {
		case l.incoming <- message:
			runtime.Gosched() // the call starts on this thread, and another is woken for the read that blocks
		case <-l.closed:
			return
		}
	}
	for deadline := time.After(drainTimeout); l.pendingCallCount.Load() > 0; {
		select {
		case <-l.responded:
		case <-deadline:
			return
		}
	}
}

// readLine returns a line and its size. Of one that is too long it keeps only the head and tail.
func readLine(r *bufio.Reader) (line []byte, size int, err error) {
	const end = 512
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var chunk []byte
		chunk, err = r.ReadSlice('\n')
		line = append(line, chunk...)
		if size += len(chunk); size > maxMessage && len(line) > 2*end {
			line = append(line[:end:end], line[len(line)-end:]...)
		}
	}
	return line, size, err
}

// requestIDPattern finds the id of a message that cannot be parsed, before or after its params.
var requestIDPattern = sync.OnceValue(func() *regexp.Regexp {
	const id = `"id"\s*:\s*(\d{1,18}|"[\w .:/-]{0,128}")`
	return regexp.MustCompile(`^\s*\{[^{\[]*` + id + `|` + id + `[^}\]]*\}\s*$`)
})

// rejectLine responds to a line that cannot be decoded, so that its sender does not wait.
func (l *lineTransport) rejectLine(line []byte, code int, message string) {
	id := "null"
	if found := requestIDPattern().FindSubmatch(line); found != nil && json.Valid(slices.Concat(found[1], found[2])) {
		id = string(found[1]) + string(found[2])
	}
	text, _ := json.Marshal(message) // a string always encodes
	_ = l.send(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%s}}`, id, code, text))
}
