package clip

import "io"

// Writer passes on a limited number of bytes. It keeps a guest from filling the
// host's memory or disk.
type Writer struct {
	W io.Writer
	// RemainingBytes is how many more bytes may be written.
	RemainingBytes int64
	// LimitErr is the error of a write that does not fit, and of every later one.
	LimitErr error
}

func (w *Writer) Write(p []byte) (int, error) {
	if w.RemainingBytes -= int64(len(p)); w.RemainingBytes < 0 {
		return 0, w.LimitErr
	}
	return w.W.Write(p)
}
