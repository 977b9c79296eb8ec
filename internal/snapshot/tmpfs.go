package snapshot

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/clip"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire"
)

// TmpfsArchive is a directory on the host with a tar file for each directory that a
// guest had in memory. The next guest to boot imports them.
type TmpfsArchive string

// TmpfsArchiveIn returns the archive in a sandbox's directory or a snapshot's.
func TmpfsArchiveIn(dir string) TmpfsArchive { return TmpfsArchive(filepath.Join(dir, "memory")) }

// TmpfsExportOptions describe the guest that TmpfsArchive.Export reads.
type TmpfsExportOptions struct {
	// Dirs are the directories to copy.
	Dirs []string
	// SeededDirs are archived even if they are empty, since a boot would otherwise give them the image's files again.
	SeededDirs []string
	// MemoryMB is the guest's memory limit, or 0.
	MemoryMB int
}

// Export copies directories out of a guest that is held.
func (a TmpfsArchive) Export(ctx context.Context, conn *wire.Conn, options TmpfsExportOptions, notify func(string)) error {
	if err := os.MkdirAll(string(a), 0o700); err != nil {
		return fmt.Errorf("create the archive of the sandbox's memory: %w", err)
	}
	for _, dir := range options.Dirs {
		err := a.exportDir(ctx, conn, dir, options)
		switch {
		case err == nil:
		// A full disk is no reason to lose /tmp, since the user can free space and retry.
		case !wire.IsTemporaryDir(dir) || ctx.Err() != nil || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
			return fmt.Errorf("cannot copy %s out of the sandbox's memory: %w", dir, err)
		default:
			notify(fmt.Sprintf("%s is left out: %v", dir, err))
		}
	}
	return nil
}

func (a TmpfsArchive) exportDir(ctx context.Context, conn *wire.Conn, dir string, options TmpfsExportOptions) error {
	path := filepath.Join(string(a), url.PathEscape(dir))
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(string(a)), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	var output io.Writer = file
	if options.MemoryMB > 0 { // the guest is not trusted with the host's disk
		tooLarge := wire.Errorf(wire.TooLarge, "it is over four times the memory limit; it may hold sparse files")
		output = &clip.Writer{W: file, RemainingBytes: 4 * int64(options.MemoryMB) << 20, LimitErr: tooLarge}
	}
	if _, err := wire.Export.Stream(ctx, conn, wire.SeedRequest{Dir: dir}, wire.IO{Stdout: output}); err != nil {
		return err
	}
	// Every restore and fork would import an empty archive.
	if wire.IsTemporaryDir(dir) && !slices.Contains(options.SeededDirs, dir) && isEmptyArchive(file.Name()) {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	return file.CloseAtomicallyReplace()
}

// isEmptyArchive reports whether the tar file at path has no entry besides its top directory.
func isEmptyArchive(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	reader := tar.NewReader(file)
	if _, err := reader.Next(); err != nil {
		return false
	}
	_, err = reader.Next()
	return errors.Is(err, io.EOF)
}

// Import copies the archive, if there is one, into a guest that has not booted. It returns the directories that it filled.
func (a TmpfsArchive) Import(ctx context.Context, conn *wire.Conn, spec backend.Spec, notify func(string)) (dirs []string, err error) {
	entries, err := os.ReadDir(string(a))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the archive of the sandbox's memory: %w", err)
	}
	for _, entry := range entries {
		dir, _ := url.PathUnescape(entry.Name())
		if !filepath.IsAbs(dir) || spec.HasMountAt(dir) {
			continue // a partial file, or a path that has become one of the user's own mounts
		}
		err := importDir(ctx, conn, dir, filepath.Join(string(a), entry.Name()))
		switch {
		case err == nil:
		case wire.IsTemporaryDir(dir) && errors.As(err, new(*wire.Error)), errors.Is(err, wire.NotFound) && !spec.InMemory:
			notify(fmt.Sprintf("not all of %s was restored: %v", dir, err))
		default:
			return nil, fmt.Errorf("cannot restore %s; if it no longer fits, raise container_memory: %w", dir, err)
		}
		dirs = append(dirs, dir)
	}
	return dirs, nil
}

func importDir(ctx context.Context, conn *wire.Conn, dir, archivePath string) error {
	file, err := os.Open(archivePath)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	_, err = wire.Seed.Stream(ctx, conn, wire.SeedRequest{Dir: dir}, wire.IO{Stdin: file})
	return err
}

// CheckFits fails if the archive's persistent directories exceed what a sandbox with a limit of memoryMB can hold.
func (a TmpfsArchive) CheckFits(memoryMB int) error {
	budget := backend.ComputeTmpfsBudget(memoryMB)
	if budget.SizeKB == 0 {
		return nil
	}
	var required DiskUsage
	entries, _ := os.ReadDir(string(a))
	for _, entry := range entries {
		if dir, _ := url.PathUnescape(entry.Name()); !filepath.IsAbs(dir) || wire.IsTemporaryDir(dir) {
			continue
		}
		usage, err := MeasureArchive(filepath.Join(string(a), entry.Name()))
		if err != nil {
			return err
		}
		required = required.Add(usage)
	}
	if required.Bytes>>10 > int64(budget.SizeKB) || required.Inodes > int64(budget.InodeCount) {
		return fmt.Errorf("its %d files of %d MiB do not fit in memory; raise container_memory", required.Inodes, required.Bytes>>20)
	}
	return nil
}

// StageTo creates the directory with which fstree.CommitStagedDirs replaces destination, unless both archives are empty.
func (a TmpfsArchive) StageTo(destination TmpfsArchive) error {
	if a.isEmpty() && destination.isEmpty() {
		return nil
	}
	stagedDir, err := fstree.MakeStagedDir(string(destination))
	if err != nil {
		return err
	}
	return a.CopyTo(TmpfsArchive(stagedDir))
}

func (a TmpfsArchive) isEmpty() bool {
	entries, err := os.ReadDir(string(a))
	return len(entries) == 0 && (err == nil || errors.Is(err, fs.ErrNotExist))
}

// CopyTo replaces destination with a copy of the archive, if there is one.
func (a TmpfsArchive) CopyTo(destination TmpfsArchive) error {
	if _, err := os.Stat(string(a)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := destination.Remove(); err != nil {
		return err
	}
	if a.linkTo(destination) == nil {
		return nil
	}
	if err := destination.Remove(); err != nil {
		return err
	}
	return os.CopyFS(string(destination), os.DirFS(string(a)))
}

// linkTo creates destination with hard links to the archive's files, which are never rewritten in place.
func (a TmpfsArchive) linkTo(destination TmpfsArchive) error {
	entries, err := os.ReadDir(string(a))
	if err != nil {
		return err
	}
	if err := os.Mkdir(string(destination), 0o700); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := os.Link(filepath.Join(string(a), entry.Name()), filepath.Join(string(destination), entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

// Remove deletes the archive. Removing twice is no error.
func (a TmpfsArchive) Remove() error { return os.RemoveAll(string(a)) }
