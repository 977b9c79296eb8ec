package envd

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"io"
	"mime"
	"net/http"
	"os"
	"strconv"
	"time"

	"connectrpc.com/connect/v2"
)

// This file is connect-go's HTTP transport for JSON alone, which is all that E2B's SDKs send.
// Package connecthttp links the protobuf runtime, whose initialization adds 0.3 ms to every start of berth.

const (
	unaryMediaType  = "application/json"
	streamMediaType = "application/connect+json"
	timeoutHeader   = "Connect-Timeout-Ms"
	maxMessageBytes = 32 << 20
	// An envelope is a flag byte, a big-endian length of four bytes, and a message.
	envelopeHeaderSize = 5
	endStreamFlag      = 2
)

func encodeMessage(w io.Writer, message any) error {
	return json.MarshalWrite(w, message, jsontext.AllowInvalidUTF8(true)) // file names need not be UTF-8
}

// mountProcedures adds a route to mux for each procedure of server.
func mountProcedures(mux *http.ServeMux, server *connect.Server) {
	for spec := range server.Specs() {
		mux.HandleFunc("POST "+spec.Procedure, func(w http.ResponseWriter, r *http.Request) {
			expectedType := streamMediaType
			if spec.StreamType == connect.StreamTypeUnary {
				expectedType = unaryMediaType
			}
			if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != expectedType {
				w.Header().Set("Accept-Post", expectedType)
				http.Error(w, "the Content-Type must be "+expectedType, http.StatusUnsupportedMediaType)
				return
			}
			w.Header().Set("Content-Type", expectedType)
			stream := &httpStream{streamType: spec.StreamType, writer: w, controller: http.NewResponseController(w), body: r.Body}
			stream.finishResponse(callProcedure(server, spec, r, stream))
		})
	}
}

func callProcedure(server *connect.Server, spec connect.Spec, r *http.Request, stream *httpStream) error {
	ctx := r.Context()
	if spec.StreamType == connect.StreamTypeClient {
		_ = stream.controller.EnableFullDuplex() // so that an error does not wait for the end of the request; HTTP/2 always is
	}
	if text := r.Header.Get(timeoutHeader); text != "" {
		milliseconds, err := strconv.ParseUint(text, 10, 40)
		if err != nil {
			return connect.Errorf(connect.CodeInvalidArgument, "%s is %.40q, and must be a number of milliseconds", timeoutHeader, text)
		}
		if milliseconds > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, time.Duration(milliseconds)*time.Millisecond)
			defer cancel()
		}
	}
	if deadline, hasDeadline := ctx.Deadline(); hasDeadline && spec.StreamType == connect.StreamTypeClient {
		_ = stream.controller.SetReadDeadline(deadline)
	}
	info := &connect.CallInfo{Spec: spec, Protocol: connect.ProtocolNameConnect, Codec: connect.CodecNameJSON, TransportInfo: r}
	return server.Call(ctx, spec.Procedure, info, stream)
}

// getHTTPRequest returns the request of the RPC that ctx belongs to.
func getHTTPRequest(ctx context.Context) *http.Request {
	info, _ := connect.CallInfoForServerContext(ctx)
	return info.TransportInfo.(*http.Request)
}

// httpStream is a connect.ServerStream on one HTTP request.
type httpStream struct {
	streamType connect.StreamType
	writer     http.ResponseWriter
	controller *http.ResponseController
	body       io.Reader
	buffer     bytes.Buffer
}

func (s *httpStream) Receive(message any) error {
	data, err := s.readMessage()
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return context.DeadlineExceeded
	case errors.Is(err, io.EOF) && s.streamType == connect.StreamTypeClient:
		return err
	case err == nil:
		// The mapping of protobuf to JSON allows both watcherId and watcher_id.
		err = json.Unmarshal(data, message, json.MatchCaseInsensitiveNames(true), jsontext.AllowInvalidUTF8(true))
	}
	if _, isClassified := errors.AsType[*connect.Error](err); err != nil && !isClassified {
		return connect.Errorf(connect.CodeInvalidArgument, "read the request's message: %v", err)
	}
	return err
}

func (s *httpStream) readMessage() ([]byte, error) {
	tooLargeErr := func() error {
		return connect.Errorf(connect.CodeInvalidArgument, "a message is at most %d MiB", maxMessageBytes>>20)
	}
	if s.streamType == connect.StreamTypeUnary {
		data, err := io.ReadAll(io.LimitReader(s.body, maxMessageBytes+1))
		if len(data) > maxMessageBytes {
			return nil, tooLargeErr()
		}
		return data, err
	}
	var header [envelopeHeaderSize]byte
	if _, err := io.ReadFull(s.body, header[:]); err != nil {
		return nil, err
	}
	length := int64(binary.BigEndian.Uint32(header[1:]))
	if header[0] != 0 {
		return nil, connect.Errorf(connect.CodeUnimplemented, "the envelope has the flags %#x; compression is not supported", header[0])
	}
	if length > maxMessageBytes {
		return nil, tooLargeErr()
	}
	data, err := io.ReadAll(io.LimitReader(s.body, length))
	if err == nil && int64(len(data)) < length {
		err = io.ErrUnexpectedEOF
	}
	if err == nil && s.streamType == connect.StreamTypeServer {
		_, err = io.Copy(io.Discard, s.body) // net/http notices a disconnection only after the body's end
	}
	return data, err
}

func (s *httpStream) SendHeaders() error { return s.controller.Flush() }

func (s *httpStream) Send(message any) error {
	if s.streamType == connect.StreamTypeUnary {
		return encodeMessage(s.writer, message)
	}
	if err := s.writeEnvelope(0, message); err != nil {
		return err
	}
	return s.controller.Flush()
}

func (s *httpStream) writeEnvelope(flags byte, message any) error {
	s.buffer.Reset()
	s.buffer.Write([]byte{flags, 0, 0, 0, 0})
	if err := encodeMessage(&s.buffer, message); err != nil {
		return err
	}
	envelope := s.buffer.Bytes()
	binary.BigEndian.PutUint32(envelope[1:], uint32(len(envelope)-envelopeHeaderSize)) //nolint:gosec // no message reaches 4 GiB
	_, err := s.writer.Write(envelope)
	return err
}

// rpcError is a failure in the Connect protocol.
type rpcError struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// finishResponse reports the result of a procedure. err is nil or a *connect.Error.
func (s *httpStream) finishResponse(err error) {
	var end struct {
		Error *rpcError `json:"error,omitzero"`
	}
	if failure, isFailure := errors.AsType[*connect.Error](err); isFailure {
		end.Error = &rpcError{failure.Code().String(), failure.Message()}
		if s.streamType == connect.StreamTypeClient {
			s.writer.Header().Set("Connection", "close") // the rest of the request is not read
		}
	}
	switch {
	case s.streamType != connect.StreamTypeUnary:
		_ = s.writeEnvelope(endStreamFlag, end) // it fails only if the client has disconnected
	case end.Error != nil:
		writeJSON(s.writer, getHTTPStatus(connect.CodeOf(err)), end.Error)
	}
}

// getHTTPStatus returns the status that the Connect protocol gives to code.
func getHTTPStatus(code connect.Code) int {
	const statusClientClosedRequest = 499
	switch code {
	case connect.CodeCanceled:
		return statusClientClosedRequest
	case connect.CodeInvalidArgument, connect.CodeFailedPrecondition:
		return http.StatusBadRequest
	case connect.CodeDeadlineExceeded:
		return http.StatusGatewayTimeout
	case connect.CodeNotFound:
		return http.StatusNotFound
	case connect.CodeAlreadyExists:
		return http.StatusConflict
	case connect.CodePermissionDenied:
		return http.StatusForbidden
	case connect.CodeResourceExhausted:
		return http.StatusTooManyRequests
	case connect.CodeUnimplemented:
		return http.StatusNotImplemented
	case connect.CodeUnavailable:
		return http.StatusServiceUnavailable
	case connect.CodeUnauthenticated:
		return http.StatusUnauthorized
	}
	return http.StatusInternalServerError
}
