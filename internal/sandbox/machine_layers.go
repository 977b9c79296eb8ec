package sandbox

import (
	"context"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/registry"
	"github.com/berth/berth/internal/wire"
)

// materializeLayeredFiles turns the task's layered directories into plain ones, if this sandbox cannot mount them.
// Only one backend can, and an overlay is mounted once at most, whereas private sandboxes share their directories.
func (m *Machine) materializeLayeredFiles(ctx context.Context) error {
	_, isLayering := m.driver.(backend.LayeredStorage)
	persistentDir := m.Sandbox.PersistentDir
	if isLayering && !m.Sandbox.Private || !backend.HasLayeredFiles(persistentDir) {
		return nil
	}
	driver, err := m.profile.NewBackend(registry.LayeringName)
	if err != nil {
		return err
	}
	if m.Sandbox.Private {
		unlock, err := m.Identity.StorageOwner().Lock(ctx)
		if err != nil {
			return err
		}
		defer unlock()
	}
	owner := &backend.Sandbox{Dir: persistentDir, PersistentDir: persistentDir}
	status, err := driver.Find(ctx, owner)
	if err != nil {
		return err
	}
	if status.State == backend.Running || status.State == backend.Paused {
		return wire.Errorf(wire.Conflict, "a private sandbox cannot share the files of task %.80q while its forked or restored "+
			"sandbox is running; `berth stop` it first, or use another --task", m.Sandbox.Task)
	}
	return driver.(backend.LayeredStorage).MaterializeFiles(ctx, owner)
}
