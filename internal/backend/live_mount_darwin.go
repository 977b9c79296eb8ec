package backend

import (
	"errors"

	"github.com/berth/berth/internal/wire/livemount"
)

// AddMountsOnHost is unsupported without mount namespaces.
func (*Sandbox) AddMountsOnHost([]livemount.Mount) error { return errors.ErrUnsupported }
