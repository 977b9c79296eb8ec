package proc

import (
	"bytes"
	"strings"
	"testing"
)

func TestAPanicIsAnError(t *testing.T) {
	writer := &RecoveringWriter{Output: (*bytes.Buffer)(nil)}
	_, written := writer.Write([]byte("x"))
	gate := NewGate()
	for _, err := range []error{written, writer.PanicErr, gate.Do(t.Context(), func() error { panic("in the gate") })} {
		if err == nil || !strings.HasPrefix(err.Error(), "guest fault: ") || len(gate) > 0 {
			t.Errorf("got %v, with %d slots taken", err, len(gate))
		}
	}
}
