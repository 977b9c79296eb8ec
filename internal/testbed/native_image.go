package testbed

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/berth/berth/internal/guestbin"
	"github.com/berth/berth/internal/image"
)

// NativeImage is the target that runs the image Debian on the native backend.
const NativeImage = "native-image"

func init() { Engines = append(Engines, "rootfs") }

// sharedImages is the store into which each root file system is imported once for all the tests of a process.
var sharedImages struct {
	mu    sync.Mutex
	store *image.Store
}

// GetRootfsPath returns the path of debian.tar, busybox.tar or the apt repository "packages", which testbed/rootfs.sh builds.
func GetRootfsPath(t testing.TB, name string) string {
	t.Helper()
	Need(t, "rootfs")
	return filepath.Join(os.Getenv("BERTH_TEST_ROOTFS"), name)
}

func openImageStore(sandboxRoot string) *image.Store {
	return image.Open(sandboxRoot, image.Programs{Layers: guestbin.Resolver{}.LayersPath, Images: guestbin.Resolver{}.ImagesPath})
}

// OpenImageStore returns the fixture's image store.
func (s *Fixture) OpenImageStore() *image.Store {
	s.t.Helper()
	return openImageStore(filepath.Dir(s.LoadProfile(s.Options()).Config.SandboxDir()))
}

// AddImage puts Debian or Busybox in the fixture's image store. Its layers are symbolic links to shared ones.
func (s *Fixture) AddImage(name string) image.Image {
	s.t.Helper()
	source, img := importSharedImage(s.t, name)
	destination := s.OpenImageStore()
	session, err := destination.Layers.NewSession() // which creates the store's directories
	Must(s.t, err)
	defer session.Close()
	for _, id := range img.Layers {
		Must(s.t, os.Symlink(filepath.Dir(source.Layers.Path(id)), filepath.Dir(destination.Layers.Path(id))))
	}
	leasePath := destination.GetLeasePath(img)
	Must(s.t, os.MkdirAll(filepath.Dir(leasePath), 0o700))
	Must(s.t, os.Link(source.GetLeasePath(img), leasePath))
	return img
}

func importSharedImage(t testing.TB, name string) (*image.Store, image.Image) {
	t.Helper()
	archivePath := GetRootfsPath(t, filepath.Base(name)+".tar")
	sharedImages.mu.Lock()
	defer sharedImages.mu.Unlock()
	if sharedImages.store == nil {
		sharedImages.store = openImageStore(filepath.Join(filepath.Dir(sharedCache), "images"))
	}
	img, err := sharedImages.store.Get(name)
	if err != nil {
		var archive *os.File
		archive, err = os.Open(archivePath)
		Must(t, err)
		defer func() { _ = archive.Close() }()
		img, err = sharedImages.store.Import(t.Context(), archive, name, nil)
	}
	Must(t, err)
	return sharedImages.store, img
}

// removeSharedImages deletes the shared store, whose files may belong to subordinate ids.
func removeSharedImages() {
	if store := sharedImages.store; store != nil {
		_ = store.Layers.Remove(context.Background(), store.Layers.Dir()) // what remains is in a temporary directory
	}
}
