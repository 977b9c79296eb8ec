package proc

import (
	"io"

	"github.com/berth/berth/internal/wire"
)

// RecoveringWriter turns a panic in Output into an error, so that a goroutine
// that drains a pipe survives it and no lock stays held.
type RecoveringWriter struct {
	Output io.Writer
	// PanicErr is the first panic, after which nothing is written.
	PanicErr error
}

func (s *RecoveringWriter) Write(p []byte) (n int, err error) {
	if s.PanicErr == nil {
		n, err = s.write(p)
	}
	if s.PanicErr != nil {
		return 0, s.PanicErr
	}
	return n, err
}

func (s *RecoveringWriter) write(p []byte) (int, error) {
	defer wire.Recover(&s.PanicErr)
	return s.Output.Write(p)
}
