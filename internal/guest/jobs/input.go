package jobs

import (
	"bytes"
	"context"

	"golang.org/x/sys/unix"
)

// endOfFile is Ctrl-D, which within a line only hands that part of the line to the reader.
const endOfFile = 4

// writeInput writes p to the job's input. A terminal in canonical mode discards what a
// line has beyond its buffer, so a long line is handed over in parts.
func (j *job) writeInput(ctx context.Context, p []byte) error {
	if !j.input.Terminal {
		return j.input.WriteInput(ctx, p)
	}
	for len(p) > 0 {
		if j.lineLength == maxLinePart {
			j.lineLength = 0
			if j.isCanonical() {
				if err := j.input.WriteInput(ctx, []byte{endOfFile}); err != nil {
					return err
				}
			}
		}
		part := p[:min(len(p), maxLinePart-j.lineLength)]
		if index := bytes.LastIndexAny(part, "\r\n"); index >= 0 {
			j.lineLength = len(part) - index - 1
		} else {
			j.lineLength += len(part)
		}
		if err := j.input.WriteInput(ctx, part); err != nil {
			return err
		}
		p = p[len(part):]
	}
	return nil
}

// isCanonical reports whether the job's terminal collects its input into lines.
func (j *job) isCanonical() (canonical bool) {
	if raw, err := j.input.In.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			termios, err := unix.IoctlGetTermios(int(fd), getTermiosRequest)
			canonical = err == nil && termios.Lflag&unix.ICANON != 0
		})
	}
	return canonical
}

// closeInput closes a pipe. A terminal is sent Ctrl-D, twice if a line is unfinished.
func (j *job) closeInput(ctx context.Context) error {
	if !j.input.Terminal {
		_ = j.input.In.Close() // closing twice is no error
		return nil
	}
	keys := []byte{endOfFile}
	if j.lineLength > 0 {
		keys = append(keys, endOfFile)
	}
	j.lineLength = 0
	return j.input.WriteInput(ctx, keys)
}
