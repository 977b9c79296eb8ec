package docker

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/fstree"
)

// unpackArchive has the engine unpack a tar archive in a container. Podman 4 first
// copies it to a temporary file and never deletes that, so it gets a directory for it.
// That is in the BinDir, which is deleted with the container if this process is killed.
func (e engine) unpackArchive(ctx context.Context, s *backend.Sandbox, archive io.Reader, destination string) error {
	// Rootless podman with no runtime directory keeps its state in the temporary one, which must then stay.
	_, absent := os.Stat(filepath.Join(os.TempDir(), "podman-run-"+strconv.Itoa(os.Getuid())))
	if bin := filepath.Join(s.Dir, backend.BinDir); absent != nil && fstree.MakeDir(bin) == nil {
		if dir, err := os.MkdirTemp(bin, "copy-"); err == nil {
			defer func() { _ = os.RemoveAll(dir) }()
			e.Env = append(slices.Clip(e.Env), "TMPDIR="+dir)
		}
	}
	return e.Run(ctx, archive, nil, nil, "cp", "-", destination)
}
