package secret

import (
	"bytes"
	"io"
	"slices"
)

// Writer masks secrets in a stream, wherever its writes are split.
type Writer struct {
	output  io.Writer
	secrets Set
	// preservesLines follows each mask with the line breaks of its secret.
	preservesLines bool
	// pending may be the start of a secret.
	pending []byte
}

// NewWriter returns a Writer to output. It must be flushed at the end of the stream.
func (s Set) NewWriter(output io.Writer) *Writer { return &Writer{output: output, secrets: s} }

// NewLineWriter is NewWriter for numbered lines: a mask is followed by as many line breaks as its secret contains.
func (s Set) NewLineWriter(output io.Writer) *Writer {
	return &Writer{output: output, secrets: s, preservesLines: true}
}

// SetSecrets replaces the secrets for the rest of the stream, including the bytes that were held back.
func (w *Writer) SetSecrets(secrets Set) { w.secrets = secrets }

func (w *Writer) Write(data []byte) (int, error) {
	if len(w.secrets) == 0 && len(w.pending) == 0 {
		return w.output.Write(data)
	}
	w.pending = append(w.pending, data...)
	if err := w.writePending(false); err != nil {
		return 0, err
	}
	return len(data), nil
}

// Flush writes the bytes that were held back.
func (w *Writer) Flush() error { return w.writePending(true) }

func (w *Writer) writePending(isFinal bool) error {
	masked, consumed := w.replace(w.pending, isFinal)
	w.pending = append(w.pending[:0], w.pending[consumed:]...)
	if len(masked) == 0 {
		return nil
	}
	_, err := w.output.Write(masked)
	return err
}

// replace masks text up to the offset consumed. Unless isFinal is set, it stops
// before a suffix that is the start of a secret.
func (w *Writer) replace(text []byte, isFinal bool) (masked []byte, consumed int) {
	s := w.secrets
	limit := len(text)
	if !isFinal && len(s) > 0 {
		limit = s.findPartialMatch(text, 0)
	}
	// nextMatch[i] is the next offset of s[i]. An offset before the current one requires a search.
	nextMatch := slices.Repeat([]int{-1}, len(s))
	for offset := 0; ; {
		matchOffset := limit
		matchIndex := -1
		for i, one := range s {
			if nextMatch[i] < offset {
				nextMatch[i] = len(text)
				if found := bytes.Index(text[offset:], one.Value); found >= 0 {
					nextMatch[i] = offset + found
				}
			}
			if nextMatch[i] < matchOffset {
				matchOffset = nextMatch[i]
				matchIndex = i
			}
		}
		masked = append(masked, text[offset:matchOffset]...)
		if matchIndex < 0 {
			return masked, limit
		}
		masked = append(masked, FormatMask(s[matchIndex].Name)...)
		if w.preservesLines {
			masked = append(masked, bytes.Repeat([]byte("\n"), bytes.Count(s[matchIndex].Value, []byte("\n")))...)
		}
		offset = matchOffset + len(s[matchIndex].Value)
		if offset > limit {
			limit = s.findPartialMatch(text, offset)
		}
	}
}

// findPartialMatch returns the first offset at or after start from which the rest
// of text is a proper prefix of a secret, or else the length of text.
func (s Set) findPartialMatch(text []byte, start int) int {
	for offset := max(start, len(text)-len(s[0].Value)+1); offset < len(text); offset++ {
		for _, one := range s {
			if len(one.Value) > len(text)-offset && bytes.HasPrefix(one.Value, text[offset:]) {
				return offset
			}
		}
	}
	return len(text)
}
