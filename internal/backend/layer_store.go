package backend

import (
	"path/filepath"

	"github.com/berth/berth/internal/snapshot/layer"
)

// OpenLayerStore returns the profile's layer store, which is in a directory that no sandbox can see. It does no I/O.
func (h Host) OpenLayerStore() *layer.Store {
	return layer.Open(filepath.Dir(h.Config.SandboxDir()), h.LayersProgram)
}
