package api

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/internal/clip"
)

// outputFramesType is the alternative to server-sent events in which output needs no encoding. Its frames have frameProtocol's header.
const outputFramesType = "application/vnd.berth.frames"

// The kinds of frame in outputFramesType.
const (
	// eventFrame holds a framedEvent, or nothing as a keepalive.
	eventFrame  = 0
	stdoutFrame = 1
	stderrFrame = 2
)

// framedEvent is any event other than stdout and stderr.
type framedEvent struct {
	Event string `json:"event"`
	Data  any    `json:"data"`
}

// newOutputStream is newStream for a route whose output the caller may accept as frames. Its events have no ids.
func (c *call) newOutputStream() *stream {
	isFramed := slices.ContainsFunc(c.r.Header.Values("Accept"), func(types string) bool { return strings.Contains(types, outputFramesType) })
	return startStream(&stream{call: c, isFramed: isFramed})
}

func (s *stream) writeFrame(kind byte, payload []byte) error {
	return s.write(encodeFrameHeader(kind, len(payload)), payload)
}

// output is a piece of what a command has written.
type output struct {
	Text string `json:"text"`
}

// newOutputWriter returns a writer whose parts are the events of one name. It must be flushed.
func (s *stream) newOutputWriter(name string, textEncoding encoding) *clip.TextWriter {
	var event []byte
	return &clip.TextWriter{Send: func(part []byte) error {
		switch {
		case s.isFramed && name == "stderr":
			return s.writeFrame(stderrFrame, part)
		case s.isFramed:
			return s.writeFrame(stdoutFrame, part)
		case textEncoding != base64Encoding:
			return s.send(name, -1, output{string(part)})
		}
		// Base64 needs no escaping, and the JSON encoder would take longer than the rest of the transfer.
		event = fmt.Appendf(event[:0], "event: %s\ndata: {\"text\":\"", name)
		event = base64.StdEncoding.AppendEncode(event, part)
		event = append(event, "\"}\n\n"...)
		return s.write(event)
	}}
}
