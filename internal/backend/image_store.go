package backend

import (
	"context"
	"io"
	"path/filepath"

	"github.com/berth/berth/internal/image"
)

// OpenImageStore returns the images of the profile's layer store. It does no I/O. Reading the store needs only Config.
func (h Host) OpenImageStore() *image.Store {
	return image.Open(filepath.Dir(h.Config.SandboxDir()), image.Programs{Layers: h.LayersProgram, Images: h.ImagesProgram})
}

// ImageEngine is a Backend whose engine has images of its own.
type ImageEngine interface {
	// SaveImage writes the engine's image name to archive, in the format of `docker save`.
	SaveImage(ctx context.Context, name string, archive io.Writer) error
}
