package manager

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/pipeline"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/archive"
)

// UploadHostTree is files.WriteTree with an archive of hostDir. An SDK's own tar library would take several times as long.
func (m *Manager) UploadHostTree(ctx context.Context, files berth.Files, hostDir, path string) (change berth.FileChange, err error) {
	if err := m.checkHostDir(hostDir); err != nil {
		return change, err
	}
	root, err := os.OpenRoot(hostDir)
	if err != nil {
		return change, err
	}
	defer func() { _ = root.Close() }()
	pack := func(output io.Writer) error {
		return archive.Pack(root, ".", output, archive.PackOptions{FIFOs: true, Portable: true})
	}
	err = pipeline.Run(pack, func(input io.Reader) (err error) {
		change, err = files.WriteTree(ctx, path, input)
		return err
	})
	return change, err
}

// DownloadHostTree merges the archive of files.ReadTree into hostDir. It writes nothing outside hostDir.
func (m *Manager) DownloadHostTree(ctx context.Context, files berth.Files, path, hostDir string) error {
	if err := m.checkHostDir(hostDir); err != nil {
		return err
	}
	err := pipeline.Run(
		func(output io.Writer) error { return files.ReadTree(ctx, path, output) },
		func(input io.Reader) error {
			return archive.Merge(hostDir, input, archive.MergeOptions{ReplacesLinks: true})
		})
	if errors.Is(err, fs.ErrInvalid) {
		return wire.Errorf(wire.Invalid, "%v", err)
	}
	return err
}

func (m *Manager) checkHostDir(hostDir string) error {
	if err := m.requireTrust("host_dir"); err != nil {
		return err
	}
	if !filepath.IsAbs(hostDir) {
		return wire.Errorf(wire.Invalid, "host_dir is %.200q, and must be an absolute path", hostDir)
	}
	return nil
}
