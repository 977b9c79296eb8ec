package apply

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
)

// UnpackLayer fails on macOS.
func UnpackLayer(context.Context, Request, io.Reader) error {
	return fmt.Errorf("unpacking a layer needs Linux: %w", errors.ErrUnsupported)
}

// EnlargePipe does nothing on macOS.
func EnlargePipe(*os.File) {}
