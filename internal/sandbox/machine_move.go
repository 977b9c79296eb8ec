package sandbox

import (
	"context"
	"os"
	"path/filepath"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/wire"
)

// moveTo renames the sandbox's directory into baseDir.
func (m *Machine) moveTo(ctx context.Context, baseDir string) error {
	destination := m.Identity
	destination.BaseDir = baseDir
	destination.Home.Profile = filepath.Base(baseDir)
	if entries, _ := os.ReadDir(destination.Dir()); len(entries) > 0 {
		return wire.Errorf(wire.Conflict, "%s already exists", destination.Dir())
	}
	status, err := m.findAndUnpause(ctx)
	if err != nil {
		return err
	}
	_, isParker := m.driver.(backend.Parker)
	if m.Phase != store.PhaseRemoved {
		err := m.stopAndArchiveTmpfs(ctx, status, wire.HoldRequest{End: true})
		if err == nil && isParker {
			err = m.Park(ctx)
		}
		if err != nil {
			return err
		}
	}
	if err := m.moveRecord(destination); err != nil {
		return err
	}
	m.client.options.ensureExpirer(destination.GetExpiryIndex())
	return nil
}
