package clip

// TextWriter passes on what is written to it in parts that split no character. It must be flushed.
type TextWriter struct {
	// Send gets each part, which is never empty, and must not retain it.
	Send func(part []byte) error
	// Size counts the bytes that Send has received.
	Size int64
	// pending is the start of a character.
	pending []byte
}

func (w *TextWriter) Write(p []byte) (int, error) {
	data := p
	if len(w.pending) > 0 {
		w.pending = append(w.pending, p...)
		data = w.pending
	}
	complete := TrimPartialRune(data)
	err := w.sendPart(complete)
	w.pending = append(w.pending[:0], data[len(complete):]...)
	return len(p), err
}

// Flush sends an unfinished character as it is.
func (w *TextWriter) Flush() error {
	pending := w.pending
	w.pending = nil
	return w.sendPart(pending)
}

func (w *TextWriter) sendPart(part []byte) error {
	if len(part) == 0 {
		return nil
	}
	w.Size += int64(len(part))
	return w.Send(part)
}
