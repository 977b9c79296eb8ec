package netconfig

import (
	"errors"

	"github.com/berth/berth/internal/wire"
)

// RedirectJail fails, since only Linux has network namespaces.
func RedirectJail() ([]int, error) { return nil, errors.ErrUnsupported }

// ConfigureContainer fails, like RedirectJail.
func ConfigureContainer(wire.NetworkSetup) (Result, error) { return Result{}, errors.ErrUnsupported }

// FilterOtherContainer fails, like RedirectJail.
func FilterOtherContainer(wire.NetworkSetup) error { return errors.ErrUnsupported }
