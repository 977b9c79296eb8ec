package wire

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
)

// Code is the kind of a failure in the guest. It is an error itself, so that
// errors.Is(err, wire.NotFound) distinguishes errors.
type Code string

// The values are part of the protocol.
const (
	Failed      Code = "failed"
	Invalid     Code = "invalid"
	NotFound    Code = "not_found"
	Denied      Code = "denied"
	Conflict    Code = "conflict"
	TooLarge    Code = "too_large"
	Unsupported Code = "unsupported"
	Cancelled   Code = "cancelled"
)

func (c Code) Error() string { return string(c) }

// Error is a failure that crosses the wire.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

// Errorf returns an Error.
func Errorf(code Code, format string, args ...any) error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// Unwrap gives the code.
func (e *Error) Unwrap() error { return e.Code }

// asError keeps the kind of err and all of its text.
func asError(err error) *Error {
	code := Failed
	switch {
	case errors.As(err, &code):
	case errors.Is(err, fs.ErrNotExist):
		code = NotFound
	case errors.Is(err, fs.ErrPermission):
		code = Denied
	case errors.Is(err, context.Canceled):
		code = Cancelled
	}
	return &Error{code, err.Error()}
}
