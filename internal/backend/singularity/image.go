package singularity

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/filelock"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/subprocess"
)

// archives are the transports whose address is a file on this machine.
var archives = []string{"docker-archive", "oci-archive", "oci"}

// resolveImageSource is what the settings name as the image: an absolute path, or a URI.
// A bare name is one on a Docker registry.
func resolveImageSource(c *config.Config, name string) string {
	transport, address, _ := strings.Cut(name, ":")
	switch {
	case slices.Contains(archives, transport):
		return transport + ":" + c.HostPath(address)
	case strings.HasPrefix(address, "//") || transport == "docker-daemon":
		return name
	case strings.IndexAny(name, "/.~") == 0 || strings.HasSuffix(name, ".sif"):
		return c.HostPath(name)
	}
	return "docker://" + name
}

// getImagePath is where the image of a source is, or will be once it is built.
func (b *Backend) getImagePath(from string) string {
	if filepath.IsAbs(from) {
		return from
	}
	dir := filepath.Join(b.Config.CacheDir(), "images")
	version := ""
	if scratch := b.Config.Terminal.Singularity.ScratchDir; scratch != "" {
		dir = filepath.Join(b.Config.HostPath(scratch), "berth-images")
	}
	if transport, address, _ := strings.Cut(from, ":"); slices.Contains(archives, transport) {
		if info, err := os.Stat(address); err == nil {
			version = fmt.Sprint(info.Size(), info.ModTime().UnixNano())
		}
	}
	return filepath.Join(dir, fmt.Sprintf("%.30s-%.8x.sif", backend.LabelValue(filepath.Base(from)), sha256.Sum256([]byte(from+"\x00"+version))))
}

// ensureImage returns the path of an image to run. A URI is built into a SIF file
// once, by one process while the others wait.
func (b *Backend) ensureImage(ctx context.Context, command subprocess.Command, from string) (string, error) {
	path := b.getImagePath(from)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	} else if path == from {
		return "", config.Errorf(config.KeySingularityImage, "%w", err)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	unlock, err := filelock.Lock(ctx, path+".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}

	work := path + ".build"
	if err := fstree.Remove(work); err != nil { // a builder may have been killed
		return "", err
	}
	if err := os.Mkdir(work, 0o700); err != nil {
		return "", err
	}
	defer func() { _ = fstree.Remove(work) }()
	_, _ = fmt.Fprintf(b.Progress, "berth: building %s into %s, once\n", from, path)
	built := filepath.Join(work, "image.sif")
	// The layers would take as much space again in the runtime's own cache, in the home directory.
	if err := command.Run(ctx, nil, nil, b.Progress, "--nocolor", "build", "--disable-cache", "--tmpdir", work, built, from); err != nil {
		return "", fmt.Errorf("cannot build the image %s: %w", from, err)
	}
	return path, os.Rename(built, path)
}
