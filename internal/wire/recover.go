package wire

import "fmt"

// Recover, when deferred, turns a panic into an error. Whatever a call has set
// going needs it, because the guest is the sandbox's init and must survive a panic.
func Recover(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("guest fault: %v", p)
	}
}

// WithRecover returns fn with a panic as its error.
func WithRecover(fn func() error) func() error {
	return func() (err error) {
		defer Recover(&err)
		return fn()
	}
}
