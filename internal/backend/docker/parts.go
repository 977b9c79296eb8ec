package docker

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/snapshot"
	"github.com/berth/berth/internal/wire"
)

// The guest packs and extracts a snapshot's parts, as root in a helper that has none of the user's mounts. So every
// owner is kept, whoever runs Berth and wherever the engine is. `docker cp` would fill holes, round times, skip long
// paths, and reject a symlink that points outside its destination.

// archivesTarget is where a helper on this machine has the snapshot's directory.
const archivesTarget = backend.GuestRoot + "/snapshot"

// partsHelper describes a helper that runs the guest on parts of the snapshot in dir.
type partsHelper struct {
	sandbox    *backend.Sandbox
	saved      snapshotContents
	dir, image string
	// sources maps each part to a directory on the host, or a volume.
	sources map[string]string
}

func (h partsHelper) listParts() []string { return slices.Sorted(maps.Keys(h.sources)) }

// withPartsHelper creates the helper with further arguments and the guest's command, and gives run its id to start.
func (b *Backend) withPartsHelper(ctx context.Context, h partsHelper, args, command []string, run func(e engine, id string) error) error {
	// A log would be a second copy of the archives.
	args = slices.Concat(args, buildRootArgs(), []string{"--log-driver", "none", "--label", labelPurpose + "=" + filepath.Base(h.dir)})
	for _, part := range h.listParts() {
		args = append(args, buildMountArgs(config.Volume{Source: h.sources[part], Target: "/mnt/" + part})...)
	}
	return b.withGuestHelper(ctx, h.sandbox, h.saved.DriverState, h.image, args, command, run)
}

// packParts writes the archive of each part of saved in dir. The helper runs in image.
func (b *Backend) packParts(ctx context.Context, s *backend.Sandbox, saved snapshotContents, dir, image string) error {
	h := partsHelper{sandbox: s, saved: saved, dir: dir, image: image, sources: map[string]string{}}
	for _, part := range saved.Parts {
		h.sources[part] = getPartSource(s, saved.DriverState, part)
		if filepath.IsAbs(h.sources[part]) {
			if err := fstree.MakeDir(h.sources[part]); err != nil {
				return err
			}
		}
	}
	return b.withPartsHelper(ctx, h, nil, append([]string{"pack"}, saved.Parts...), func(e engine, id string) error {
		helperCtx, cancel := context.WithCancel(ctx)
		defer cancel()
		r, w := io.Pipe()
		var reader errgroup.Group
		reader.Go(func() error {
			err := joinChunks(r, dir, saved.Parts)
			if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
				cancel()
			}
			_, _ = io.Copy(io.Discard, r)
			return err
		})
		runErr := e.Run(helperCtx, nil, w, nil, "start", "--attach", id)
		_ = w.Close()
		if err := reader.Wait(); err != nil && (runErr == nil || !errors.Is(err, io.ErrUnexpectedEOF)) {
			return fmt.Errorf("save the sandbox's files: %w", err)
		}
		return runErr
	})
}

// joinChunks writes the archives of parts in dir, from the output of `berth-guest pack`.
func joinChunks(r io.Reader, dir string, parts []string) error {
	chunks := tar.NewReader(bufio.NewReaderSize(r, 1<<20))
	buffer := make([]byte, 1<<20)
	header, nextErr := chunks.Next()
	for _, part := range parts {
		if nextErr != nil || header.Name != part {
			return io.ErrUnexpectedEOF
		}
		err := snapshot.WriteArchive(filepath.Join(dir, part+".tar"), func(file *os.File) error {
			for ; nextErr == nil && header.Name == part; header, nextErr = chunks.Next() {
				if _, err := io.CopyBuffer(struct{ io.Writer }{file}, chunks, buffer); err != nil { //nolint:gosec // the tar reader bounds each entry
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if !errors.Is(nextErr, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return nil
}

// extraction describes the extraction of parts of the snapshot in dir.
type extraction struct {
	saved snapshotContents
	dir   string
	// sources maps each part to an empty directory on the host, or a volume.
	sources map[string]string
	// check, if set, may wait. It runs once the helper exists, and nothing is extracted if it fails.
	check func() error
	// skipsHelperExit is for a sandbox that is removed after a failure. A local helper is then left to exit and remove itself, which
	// can take longer than the extraction: unmounting its overlay flushes the whole file system, with the new files.
	skipsHelperExit bool
}

func (b *Backend) extractParts(ctx context.Context, s *backend.Sandbox, x extraction) error {
	if len(x.sources) == 0 {
		return nil
	}
	h := partsHelper{sandbox: s, saved: x.saved, dir: x.dir, image: getSnapshotImage(x.dir), sources: x.sources}
	command := []string{"extract"}
	if x.saved.DriverState.Podman && !x.saved.PackedByGuest {
		command = append(command, "--no-top")
	}
	args := []string{"--interactive"}
	if !x.saved.DriverState.RemoteEngine {
		args = buildMountArgs(config.Volume{Source: x.dir, Target: archivesTarget, ReadOnly: true})
		command = slices.Concat(command, []string{"--from", archivesTarget}, h.listParts())
		if x.skipsHelperExit {
			args = append(args, "--rm")
		}
	}
	return b.withPartsHelper(ctx, h, args, command, func(e engine, id string) (err error) {
		if x.check != nil {
			if err := x.check(); err != nil {
				return err
			}
		}
		switch {
		case x.saved.DriverState.RemoteEngine:
			err = e.startWithArchives(ctx, id, x.dir, h.listParts())
		case x.skipsHelperExit:
			err = e.startUntilExtracted(ctx, id)
		default:
			err = e.Run(ctx, nil, nil, nil, "start", "--attach", id)
		}
		if err != nil {
			return fmt.Errorf("extract the snapshot: %w", err)
		}
		return nil
	})
}

// startUntilExtracted starts a helper, and returns once that has failed or has printed wire.ExtractedLine.
func (e engine) startUntilExtracted(ctx context.Context, id string) error {
	r, w := io.Pipe()
	defer func() { _ = r.Close() }()
	go func() { w.CloseWithError(e.Run(ctx, nil, w, nil, "start", "--attach", id)) }()
	lines := bufio.NewScanner(r)
	for lines.Scan() {
		if lines.Text() == wire.ExtractedLine {
			return nil
		}
	}
	return lines.Err() // which is nil if the helper has exited with code 0
}

// startWithArchives runs a helper whose stdin is a tar stream of the archives of parts in dir.
func (e engine) startWithArchives(ctx context.Context, id, dir string, parts []string) error {
	r, w := io.Pipe()
	var writer errgroup.Group
	writer.Go(func() error {
		defer func() { _ = w.Close() }()
		return writeArchives(w, dir, parts)
	})
	err := e.Run(ctx, r, nil, nil, "start", "--attach", "--interactive", id)
	_ = r.Close()
	if writeErr := writer.Wait(); err == nil {
		return writeErr
	}
	return err
}

// writeArchives writes a tar stream whose entries are the archives of parts in dir.
func writeArchives(w io.Writer, dir string, parts []string) error {
	stream := tar.NewWriter(w)
	for _, part := range parts {
		if err := appendFile(stream, part, filepath.Join(dir, part+".tar")); err != nil {
			return err
		}
	}
	return stream.Close()
}

func appendFile(stream *tar.Writer, name, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := stream.WriteHeader(&tar.Header{Name: name, Size: info.Size()}); err != nil {
		return err
	}
	_, err = io.Copy(stream, file)
	return err
}
