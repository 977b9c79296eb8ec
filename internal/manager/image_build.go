package manager

import (
	"context"
	"io"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/wire"
)

// BuildImage builds an image for a remote caller, who must upload the context unless trusted. progress may be nil.
func (m *Manager) BuildImage(ctx context.Context, options berth.BuildOptions, progress io.Writer) (berth.Image, error) {
	if options.ContextDir != "" {
		if err := m.requireTrust("context_dir"); err != nil {
			return berth.Image{}, err
		}
	} else if options.ContextArchive == nil {
		return berth.Image{}, wire.Errorf(wire.Invalid, "a build needs its context as a tar archive")
	}
	if _, err := m.LoadSettings(); err != nil {
		return berth.Image{}, err
	}
	store, err := berth.OpenImageStore(berth.Options{Home: m.home.Root, Profile: m.home.Profile, Progress: progress})
	if err != nil {
		return berth.Image{}, err
	}
	return store.Build(ctx, options)
}
