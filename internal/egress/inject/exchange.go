package inject

import (
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"

	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/secret"
)

// maxUnflushedBytes is the length up to which a body is sent in one write with its header. A longer one is streamed.
const maxUnflushedBytes = 2 << 10

// Use describes a request that is sent with the value of a secret.
type Use struct {
	Name   string
	Target policy.Target
	// Request is the method and the path, masked.
	Request string
}

// exchange is one request to a secret's host, with its response.
type exchange struct {
	credentials []credential
	patterns    patternSet
	usedNames   []string
}

// ForwardRequest sends request through forwarder with the secrets of target, and masks them in the response. The caller
// must have authenticated the server. forwarder serves only this request, and needs Rewrite, ModifyResponse and ErrorHandler.
func (s *Store) ForwardRequest(
	forwarder *httputil.ReverseProxy, w http.ResponseWriter, request *http.Request, target policy.Target, onUse func(Use),
) {
	current := &exchange{credentials: s.listCredentials(target)}
	for _, known := range current.credentials {
		current.patterns = append(current.patterns, known.patterns...)
	}
	request = request.WithContext(request.Context())
	request.Header = request.Header.Clone()
	if isAddressedTo(request, target) {
		if err := current.injectValues(request.Header); err != nil {
			forwarder.ErrorHandler(w, request, err)
			return
		}
	}
	restrictEncodings(request.Header)
	for _, name := range current.usedNames {
		onUse(Use{Name: name, Target: target, Request: current.patterns.maskText(request.Method + " " + request.URL.Path)})
	}

	modifyResponse := forwarder.ModifyResponse
	forwarder.ModifyResponse = func(response *http.Response) error {
		if response.ContentLength >= 0 && response.ContentLength <= maxUnflushedBytes {
			forwarder.FlushInterval = 0
		}
		if err := current.maskResponse(response); err != nil {
			return err
		}
		return modifyResponse(response)
	}
	handleError := forwarder.ErrorHandler
	forwarder.ErrorHandler = func(w http.ResponseWriter, request *http.Request, err error) {
		handleError(w, request, errors.New(current.patterns.maskText(err.Error()))) // it may quote the response
	}
	forwarder.ServeHTTP(maskingWriter{ResponseWriter: w, patterns: current.patterns}, request)
	current.patterns.maskHeader(w.Header()) // the trailers, which are sent when the handler returns
}

// isAddressedTo reports whether the Host header names target. A server that has several sites would pass any other request to another.
func isAddressedTo(request *http.Request, target policy.Target) bool {
	named, err := policy.ParseTarget(request.Host)
	return err == nil && named.Host == target.Host && (named.Port == 0 || named.Port == target.Port)
}

// injectValues replaces the placeholders in header. A body or URL keeps them, since placeholders end up in prompts and commits.
func (e *exchange) injectValues(header http.Header) error {
	for name, values := range header {
		for index, value := range values {
			var err error
			if scheme, encoded, _ := strings.Cut(value, " "); name == "Authorization" && strings.EqualFold(scheme, "Basic") {
				values[index], err = e.replaceInBasicCredentials(value, strings.TrimSpace(encoded))
			} else {
				values[index], err = e.replacePlaceholders(value)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// replaceInBasicCredentials returns field with encoded, which is its credentials, replaced.
func (e *exchange) replaceInBasicCredentials(field, encoded string) (string, error) {
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil {
		return e.replacePlaceholders(field) // the secret may itself be encoded credentials
	}
	replaced, err := e.replacePlaceholders(string(decoded))
	if replaced == string(decoded) {
		return field, err
	}
	encoded = base64.StdEncoding.EncodeToString([]byte(replaced))
	e.patterns = append(e.patterns, []byte(encoded))
	return "Basic " + encoded, err
}

func (e *exchange) replacePlaceholders(text string) (string, error) {
	for _, known := range e.credentials {
		if !strings.Contains(text, known.placeholder) {
			continue
		}
		if known.value == "" {
			return text, fmt.Errorf("the secret %[1]s has no value; on the host, put %[1]s in .env, or export it and run any `berth exec`",
				known.name)
		}
		text = strings.ReplaceAll(text, known.placeholder, known.value)
		if slices.Contains(e.usedNames, known.name) {
			continue
		}
		e.usedNames = append(e.usedNames, known.name)
		if len(known.value) < secret.MinLength { // it would match other responses by chance
			e.patterns = append(e.patterns, []byte(known.value))
		}
	}
	return text, nil
}

// restrictEncodings requests only what maskResponse can decode.
func restrictEncodings(header http.Header) {
	accepted := "identity"
	if strings.Contains(header.Get("Accept-Encoding"), "gzip") && header.Get("Range") == "" {
		accepted = "gzip"
	}
	header.Set("Accept-Encoding", accepted)
	header.Del("Sec-Websocket-Extensions")
	header.Del("Grpc-Accept-Encoding")
	if !strings.EqualFold(header.Get("Upgrade"), "websocket") {
		header.Del("Upgrade")
	}
}

func (e *exchange) maskResponse(response *http.Response) error {
	if len(e.patterns) == 0 {
		return nil
	}
	body := response.Body
	if stream, isUpgraded := body.(io.ReadWriteCloser); isUpgraded && response.StatusCode == http.StatusSwitchingProtocols {
		response.Status = e.patterns.maskText(response.Status)
		e.patterns.maskHeader(response.Header)
		response.Body = struct {
			io.Reader
			io.WriteCloser
		}{e.patterns.newWebSocketReader(stream), stream}
		return nil
	}
	if response.ContentLength == 0 || response.Request.Method == http.MethodHead || response.StatusCode == http.StatusNotModified {
		return nil
	}
	var content io.Reader = body
	isChecked := false
	if isStoredGzip(response) {
		content, isChecked = e.patterns.openCheckedGzip(body)
	}
	if !isChecked {
		var err error
		if content, err = decodeBody(response, content); err != nil {
			return err
		}
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{e.patterns.newMaskedReader(content), body}
	return nil
}

// decodeBody returns body, which is that of response, without its content encoding, and updates the header.
func decodeBody(response *http.Response, body io.Reader) (io.Reader, error) {
	var openDecoder func() (io.Reader, error)
	switch encoding := strings.ToLower(strings.Join(response.Header["Content-Encoding"], ",")); encoding {
	case "", "identity":
		return body, nil
	case "gzip", "x-gzip":
		openDecoder = func() (io.Reader, error) { return gzip.NewReader(body) }
	case "deflate":
		openDecoder = func() (io.Reader, error) { return zlib.NewReader(body) }
	default:
		return nil, fmt.Errorf("the response has the encoding %q, which was not requested and in which a secret cannot be masked", encoding)
	}
	response.Header.Del("Content-Encoding")
	response.Header.Del("Content-Length")
	response.ContentLength = -1
	// Opening a decoder reads from the body, and the client must not wait for that to get the header.
	var decoder io.Reader
	return &chunkReader{readChunk: func(buffer []byte) (_ []byte, err error) {
		if decoder == nil {
			if decoder, err = openDecoder(); err != nil {
				return nil, err
			}
		}
		count, err := decoder.Read(buffer)
		return buffer[:count], err
	}}, nil
}

// maskingWriter masks each header that is sent, including those of informational responses.
type maskingWriter struct {
	http.ResponseWriter
	patterns patternSet
}

func (w maskingWriter) WriteHeader(status int) {
	w.patterns.maskHeader(w.Header())
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets http.ResponseController flush and hijack.
func (w maskingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
