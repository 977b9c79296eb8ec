package confine

import (
	"errors"

	"github.com/berth/berth/internal/wire"
)

// Exec fails, since only Linux has namespaces.
func Exec(wire.Jail, []string, func() ([]string, error)) error { return errors.ErrUnsupported }

// ProtectFromTracing does nothing, since no guest is confined.
func ProtectFromTracing() error { return nil }

// StartSupervisor does nothing, since no guest is confined.
func StartSupervisor(string) error { return nil }
