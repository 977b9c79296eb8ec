package cloud

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/fstree"
)

const (
	// archiveName holds /workspace and /root between two machines, and is never
	// unpacked on the host. While it exists, no machine has anything newer.
	archiveName = "berth-kept.tar"
	// maxArchive bounds what a sandbox can put on the host's disk.
	maxArchive = 16 << 30
	// guestStatePath is the last directory in an archive that has it.
	guestStatePath = backend.GuestRoot + "/" + backend.StateDir
	tarBlockSize   = 512
)

func getArchiveDir(s *backend.Sandbox) string {
	return filepath.Join(s.PersistentDir, backend.WorkspaceDir)
}

func hasArchive(s *backend.Sandbox) bool {
	info, err := os.Lstat(filepath.Join(getArchiveDir(s), archiveName))
	return err == nil && info.Mode().IsRegular()
}

// archivePersistentDirs leaves an archive on the host with the machine's directories that a removal at depth keeps.
func (b *Backend) archivePersistentDirs(ctx context.Context, s *backend.Sandbox, m Machine, depth backend.Depth, used bool) error {
	path := filepath.Join(getArchiveDir(s), archiveName)
	if hasArchive(s) {
		if depth < backend.GuestState {
			return nil
		}
		return removeGuestState(path)
	}
	status, err := b.service.Find(ctx, m)
	if err != nil || status.State == backend.Absent || status.State != backend.Running && !used {
		return err
	}
	if err := b.service.Start(ctx, m); err != nil {
		return err
	}
	guest, err := b.newResident(ctx, m)
	if err != nil {
		return err
	}
	if err := errors.Join(guest.Stop(ctx, ""), fstree.MakeDir(getArchiveDir(s))); err != nil {
		return err
	}
	dirs := backend.Workspace[1:] + " " + home[1:]
	if depth < backend.GuestState {
		dirs += " " + guestStatePath[1:]
	}
	_, _ = fmt.Fprintf(b.host.Progress, "berth: copying %s and %s from %s, to keep them\n", backend.Workspace, home, b.name)
	file, err := renameio.NewPendingFile(path, renameio.WithPermissions(0o600), renameio.WithTempDir(getArchiveDir(s)))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	script := fmt.Sprintf("cd / && mkdir -p %s && tar -cf - %[1]s", dirs)
	if err := guest.Shell.Run(ctx, script, nil, &boundedWriter{file, maxArchive, cancel}); err != nil {
		return err
	}
	if err := checkArchive(file.File); err != nil {
		return fmt.Errorf("the archive arrived damaged: %w", err)
	}
	return file.CloseAtomicallyReplace()
}

// removeGuestState truncates the archive at path before the guest's state. A kill at any point leaves a valid archive.
func removeGuestState(path string) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	offset, isFound, err := findGuestStateOffset(file)
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	if !isFound {
		return nil
	}
	endMarker := make([]byte, 2*tarBlockSize)
	if _, err := file.WriteAt(endMarker, offset); err != nil {
		return err
	}
	return file.Truncate(offset + int64(len(endMarker)))
}

// findGuestStateOffset returns the offset of the first header below guestStatePath in the archive file.
func findGuestStateOffset(file *os.File) (offset int64, isFound bool, err error) {
	for reader := tar.NewReader(file); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return 0, false, nil
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return 0, false, err
		}
		if fstree.IsWithin(filepath.Clean("/"+header.Name), guestStatePath) {
			return offset, true, nil
		}
		if _, err := io.Copy(io.Discard, reader); err != nil { //nolint:gosec // the header lacks a sparse file's stored size
			return 0, false, err
		}
		if offset, err = file.Seek(0, io.SeekCurrent); err != nil {
			return 0, false, err
		}
		offset = (offset + tarBlockSize - 1) / tarBlockSize * tarBlockSize
	}
}

type boundedWriter struct {
	io.Writer
	freeBytes int64
	fail      func(error)
}

func (w *boundedWriter) Write(p []byte) (n int, err error) {
	if w.freeBytes -= int64(len(p)); w.freeBytes < 0 {
		err = fmt.Errorf("the archive is over the limit of %d GiB", maxArchive>>30)
	} else {
		n, err = w.Writer.Write(p)
	}
	if err != nil {
		w.fail(err)
	}
	return n, err
}

// checkArchive runs before the only other copy is deleted.
func checkArchive(f *os.File) error {
	if _, err := f.Seek(0, io.SeekStart); err != nil {
		return err
	}
	for r, entries := tar.NewReader(f), 0; ; entries++ {
		switch _, err := r.Next(); {
		case errors.Is(err, io.EOF) && entries > 0:
			return nil
		case err != nil && !errors.Is(err, tar.ErrInsecurePath):
			return err
		}
	}
}

// restoreArchive gives the archive, if there is one, to the machine.
func (b *Backend) restoreArchive(ctx context.Context, s *backend.Sandbox, m Machine) error {
	file, err := os.OpenInRoot(getArchiveDir(s), archiveName) // another backend's sandbox may have had this directory
	if errors.Is(err, fs.ErrNotExist) || err == nil && m.Disposable {
		_ = file.Close()
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	sh, err := b.service.Shell(ctx, m)
	if err != nil {
		return err
	}
	if err := sh.Run(ctx, "cd / && tar -xpf - && cat >/dev/null && sync", file, nil); err != nil {
		return err
	}
	return os.Remove(filepath.Join(getArchiveDir(s), archiveName))
}
