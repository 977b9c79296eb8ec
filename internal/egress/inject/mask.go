package inject

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const (
	// maskByte replaces each byte of a value. The length stays, so Content-Length and any framing in a body remain valid.
	maskByte = '*'
	// maxEarlyBytes is the longest prefix of a value that a stream sends without waiting for what follows. Such a prefix
	// ends a message by chance, and to hold it back would stall a peer that waits for the whole message.
	maxEarlyBytes = 3
)

// listEncodings returns the forms in which a server may repeat value.
func listEncodings(value string) [][]byte {
	quoted, _ := json.Marshal(value) // a string always encodes
	escaped := string(quoted[1 : len(quoted)-1])
	forms := []string{value, url.QueryEscape(value), url.PathEscape(value), escaped, strings.ReplaceAll(escaped, "/", `\/`)}
	// In base64, as in Basic credentials, value may start at any of three offsets. These are the characters that only it determines.
	for offset := range 3 {
		encoded := base64.StdEncoding.EncodeToString(append(make([]byte, offset), value...))
		forms = append(forms, encoded[(offset*8+5)/6:(offset+len(value))*8/6])
	}
	slices.Sort(forms)
	var patterns [][]byte
	for _, form := range slices.Compact(forms) {
		patterns = append(patterns, []byte(form))
	}
	return patterns
}

// patternSet is what is masked in one response. No pattern is empty.
type patternSet [][]byte

// maskMatches masks in output each range of text that has a pattern.
func (p patternSet) maskMatches(output, text []byte) {
	for _, pattern := range p {
		for offset := 0; ; offset++ {
			index := bytes.Index(text[offset:], pattern)
			if index < 0 {
				break
			}
			offset += index
			for position := range pattern {
				output[offset+position] = maskByte
			}
		}
	}
}

// findPartialMatch returns the first offset from which the rest of text is a proper prefix of a pattern, or else len(text).
func (p patternSet) findPartialMatch(text []byte) int {
	first := len(text)
	for _, pattern := range p {
		for offset := max(0, len(text)-len(pattern)+1); offset < first; offset++ {
			if text[offset] == pattern[0] && bytes.HasPrefix(pattern, text[offset:]) {
				first = offset
			}
		}
	}
	return first
}

func (p patternSet) maskText(text string) string {
	output := []byte(text)
	p.maskMatches(output, []byte(text))
	return string(output)
}

// maskHeader masks the values, and deletes a field whose name has a pattern: net/http has changed its case.
func (p patternSet) maskHeader(header http.Header) {
	for name, values := range header {
		for index, value := range values {
			values[index] = p.maskText(value)
		}
		if slices.ContainsFunc(p, func(pattern []byte) bool {
			return len(pattern) <= len(name) && strings.Contains(strings.ToLower(name), strings.ToLower(string(pattern)))
		}) {
			delete(header, name)
		}
	}
}

// streamMasker masks a stream, wherever it is split into chunks.
type streamMasker struct {
	patterns patternSet
	// text is the input of the last call, and output is the same range masked.
	text, output []byte
	// keptOffset is where a match may have started in text, and sentOffset is how much of output has been returned.
	keptOffset, sentOffset int
}

// maskChunk returns the bytes that can be sent once chunk has arrived. They are valid until the next call.
func (m *streamMasker) maskChunk(chunk []byte, isFinal bool) []byte {
	m.text = append(slices.Delete(m.text, 0, m.keptOffset), chunk...)
	m.output = append(slices.Delete(m.output, 0, m.keptOffset), chunk...)
	start := m.sentOffset - m.keptOffset
	m.patterns.maskMatches(m.output, m.text)
	m.keptOffset = len(m.text)
	if !isFinal {
		m.keptOffset = m.patterns.findPartialMatch(m.text)
	}
	m.sentOffset = max(start, m.keptOffset)
	if len(m.text)-m.keptOffset <= maxEarlyBytes {
		m.sentOffset = len(m.text)
	}
	return m.output[start:m.sentOffset]
}

// chunkReader reads the chunks that readChunk returns. readChunk may use its argument as a buffer.
type chunkReader struct {
	readChunk func(buffer []byte) ([]byte, error)
	unread    []byte
	err       error
}

func (r *chunkReader) Read(buffer []byte) (int, error) {
	for len(r.unread) == 0 && r.err == nil && len(buffer) > 0 {
		r.unread, r.err = r.readChunk(buffer)
	}
	count := copy(buffer, r.unread)
	r.unread = r.unread[count:]
	if len(r.unread) > 0 {
		return count, nil
	}
	return count, r.err
}

// newMaskedReader masks source.
func (p patternSet) newMaskedReader(source io.Reader) io.Reader {
	masker := streamMasker{patterns: p}
	return &chunkReader{readChunk: func(buffer []byte) ([]byte, error) {
		count, err := source.Read(buffer)
		return masker.maskChunk(buffer[:count], err == io.EOF), err
	}}
}
