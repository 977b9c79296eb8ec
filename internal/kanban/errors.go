package kanban

import (
	"errors"
	"fmt"
)

// The kinds of refusal, matched with errors.Is. A refused call changes nothing.
var (
	// ErrNotFound means that there is no such board, task or link.
	ErrNotFound = errors.New("not found")
	// ErrInvalid means that the input is malformed, or exceeds a limit.
	ErrInvalid = errors.New("invalid")
	// ErrConflict means that the board's present state does not allow the change.
	ErrConflict = errors.New("conflict")
	// ErrDamaged means that the board's file cannot be read.
	ErrDamaged = errors.New("damaged")
)

type requestError struct {
	kind error
	text string
}

func (r requestError) Error() string { return r.text }
func (r requestError) Unwrap() error { return r.kind }

func newRejection(kind error, format string, args ...any) error {
	return requestError{kind, fmt.Sprintf(format, args...)}
}
