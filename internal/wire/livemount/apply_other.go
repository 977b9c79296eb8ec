//go:build !linux

package livemount

import "errors"

// Apply is unsupported without mount namespaces.
func Apply(int, []Mount) error { return errors.ErrUnsupported }
