package api

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// recordOutputStream returns the response to a request with an Accept header, whose events produce sends.
func recordOutputStream(t *testing.T, accept string, produce func(*stream) error) *httptest.ResponseRecorder {
	t.Helper()
	recorder := httptest.NewRecorder()
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil)
	request.Header.Set("Accept", accept)
	events := (&call{w: recorder, r: request}).newOutputStream()
	events.heartbeat.Stop()
	testbed.Must(t, events.end(produce(events)))
	return recorder
}

func TestOutputFramesHoldRawBytesAndSplitNoCharacter(t *testing.T) {
	recorder := recordOutputStream(t, "text/event-stream, "+outputFramesType, func(events *stream) error {
		events.open()
		stdout := events.newOutputWriter("stdout", base64Encoding)
		stderr := events.newOutputWriter("stderr", utf8Encoding)
		_, _ = stdout.Write([]byte("a\x00\xff\xc3"))
		_, _ = stderr.Write([]byte("b\n"))
		_, _ = stdout.Write([]byte("\xa4\xe2"))
		return errors.Join(stdout.Flush(), stderr.Flush(), events.send("exit", -1, 7))
	})
	testbed.Equal(t, recorder.Header().Get("Content-Type"), outputFramesType)
	testbed.Equal(t, recorder.Body.String(), "\x00\x00\x00\x00\x00"+"\x01\x00\x00\x00\x03a\x00\xff"+"\x02\x00\x00\x00\x02b\n"+
		"\x01\x00\x00\x00\x02ä"+"\x01\x00\x00\x00\x01\xe2"+"\x00\x00\x00\x00\x1a"+`{"event":"exit","data":7}`+"\n")
}

func TestOutputFramesEndWithAnErrorEvent(t *testing.T) {
	recorder := recordOutputStream(t, outputFramesType, func(events *stream) error {
		events.open()
		return newInvalidError("bad input")
	})
	var event struct {
		Event string
		Data  struct{ Code, Error string }
	}
	testbed.Must(t, json.Unmarshal(recorder.Body.Bytes()[2*frameHeaderSize:], &event))
	testbed.Equal(t, event.Event+" "+event.Data.Code+" "+event.Data.Error, "error invalid bad input")
}
