package wire

import "errors"

// ResizePipe fails, since macOS chooses the capacity of a pipe.
func ResizePipe(_, _ int) error { return errors.ErrUnsupported }
