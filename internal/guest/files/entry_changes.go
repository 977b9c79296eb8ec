package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/files/journal"
	"github.com/berth/berth/internal/guest/files/watch"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/archive"
)

// resolveNewPath returns the absolute path of an entry that a call creates.
func (c *call) resolveNewPath(ref wire.PathRef) (string, error) {
	path, err := c.resolvePath(ref)
	if err != nil {
		return "", err
	}
	return filepath.Clean(path), rejectMaskedPath(path, c.getSecrets(ref))
}

// findRemovable is findEntry for an entry that a call deletes or moves.
func (c *call) findRemovable(ref wire.PathRef) (string, error) {
	if len(ref.Path) == 0 {
		return "", wire.Errorf(wire.Invalid, "the path is empty")
	}
	path, _, err := c.findEntry(ref)
	if err == nil && path == "/" {
		err = wire.Errorf(wire.Invalid, "the root directory cannot be removed or moved")
	}
	return path, err
}

func (c *call) makeDir(request wire.MakeDirRequest) (change wire.FileChange, err error) {
	path, err := c.resolveNewPath(request.PathRef)
	if err != nil {
		return change, err
	}
	var uid, gid int
	if request.Owner != "" {
		if uid, gid, err = c.LookUpOwner(request.Owner); err != nil {
			return change, err
		}
	}
	missingDirs := journal.ListMissingDirs(path)
	if err := os.MkdirAll(path, 0o777); err != nil { //nolint:gosec // the umask applies, as for mkdir(1)
		journal.RemoveEmptyDirs(missingDirs)
		return change, err
	}
	change = wire.FileChange{Action: wire.FileUnchanged, Path: []byte(path), MadeDirs: len(missingDirs) > 1}
	for _, dir := range missingDirs {
		change.Action = wire.FileCreated
		if request.Owner == "" {
			break
		}
		if err := os.Lchown(dir, uid, gid); err != nil {
			journal.RemoveEmptyDirs(missingDirs)
			return change, err
		}
	}
	return change, nil
}

func (c *call) removeEntry(request wire.RemoveRequest) (change wire.FileChange, err error) {
	path, err := c.findRemovable(request.PathRef)
	if err != nil {
		return change, err
	}
	if request.Recursive {
		err = os.RemoveAll(path)
	} else if err = os.Remove(path); errors.Is(err, syscall.ENOTEMPTY) {
		err = wire.Errorf(wire.Invalid, "the directory %s is not empty; set recursive to delete its contents too", path)
	}
	return wire.FileChange{Action: wire.FileDeleted, Path: []byte(path)}, err
}

func (c *call) moveEntry(request wire.MoveRequest) (change wire.FileChange, err error) {
	source, err := c.findRemovable(request.PathRef)
	if err != nil {
		return change, err
	}
	if len(request.Destination) == 0 {
		return change, wire.Errorf(wire.Invalid, "the destination is empty")
	}
	destination, err := c.resolveNewPath(wire.PathRef{Path: request.Destination, Shell: request.Shell, Mask: request.Mask})
	if err != nil {
		return change, err
	}
	if strings.HasPrefix(destination, source+"/") {
		return change, wire.Errorf(wire.Invalid, "cannot move %s into itself, to %s", source, destination)
	}
	if info, err := os.Lstat(destination); err == nil && info.IsDir() && destination != source {
		return change, wire.Errorf(wire.Exists, "the destination %s is a directory; name the new path in full", destination)
	}
	if isLinkTo(source, destination) { // a symbolic link would replace the only copy, and a hard link would stay
		return change, wire.Errorf(wire.Invalid, "cannot move %s to %s, which is the same file", source, destination)
	}
	missingDirs := journal.ListMissingDirs(filepath.Dir(destination))
	defer journal.RemoveEmptyDirs(missingDirs)
	err = os.MkdirAll(filepath.Dir(destination), 0o777) //nolint:gosec // the umask applies, as for mkdir(1)
	if err == nil && destination != source {
		err = os.Rename(source, destination)
	}
	if errors.Is(err, syscall.EXDEV) {
		err = c.moveBetweenFileSystems(source, destination)
	}
	return wire.FileChange{Action: wire.FileMoved, Path: []byte(destination), From: []byte(source), MadeDirs: len(missingDirs) > 0}, err
}

// isLinkTo reports whether source leads to the entry destination. A name in another case may be that entry itself, as on macOS.
func isLinkTo(source, destination string) bool {
	sourceInfo, sourceErr := os.Stat(source)
	destinationInfo, destinationErr := os.Lstat(destination)
	return sourceErr == nil && destinationErr == nil && os.SameFile(sourceInfo, destinationInfo) && !strings.EqualFold(source, destination)
}

// moveBetweenFileSystems deletes source only once a complete copy is at destination.
func (c *call) moveBetweenFileSystems(source, destination string) error {
	if err := unix.Access(filepath.Dir(source), unix.W_OK); err != nil {
		return &fs.PathError{Op: "move", Path: source, Err: err}
	}
	c.runOutsideGate(c.moveMu.Lock)
	defer c.moveMu.Unlock()
	tempPath := filepath.Join(filepath.Dir(destination), archive.TempName()+watch.NewFileSuffix)
	slot := c.journal.AcquireSlot()
	defer slot.Release()
	slot.RecordTemp(tempPath, nil)
	err := copyEntry(source, tempPath)
	if err == nil {
		err = os.Rename(tempPath, destination)
	}
	if err != nil {
		_ = os.RemoveAll(tempPath)
		return fmt.Errorf("move %s to %s: %w", source, destination, err)
	}
	return os.RemoveAll(source)
}

// copyEntry copies a file, link or tree with its attributes.
func copyEntry(source, destination string) error {
	sourceDir, err := os.OpenRoot(filepath.Dir(source))
	if err != nil {
		return err
	}
	defer func() { _ = sourceDir.Close() }()
	destinationDir, err := os.OpenRoot(filepath.Dir(destination))
	if err != nil {
		return err
	}
	defer func() { _ = destinationDir.Close() }()
	reader, writer := io.Pipe()
	pack := wire.WithRecover(func() error {
		return archive.Pack(sourceDir, filepath.Base(source), writer, archive.PackOptions{FIFOs: true})
	})
	go func() { _ = writer.CloseWithError(pack()) }()
	defer func() { _ = reader.Close() }()
	options := archive.Options{Top: filepath.Base(destination), Owners: os.Geteuid() == 0, FIFOs: true}
	return archive.Unpack(destinationDir, reader, options)
}

func (c *call) setAttributes(request wire.AttributesRequest) (change wire.FileChange, err error) {
	path, _, err := c.resolveExisting(request.PathRef)
	if err != nil {
		return change, err
	}
	if err := archive.ChangeUserXattrs(path, request.Xattrs, request.RemoveXattrs); errors.Is(err, errors.ErrUnsupported) {
		return change, wire.Errorf(wire.Unsupported, "the file system of %s has no extended attributes", path)
	} else if err != nil {
		return change, err
	}
	change = wire.FileChange{Action: wire.FileUpdated, Path: []byte(filepath.Clean(path))}
	if request.Owner == "" {
		return change, nil
	}
	uid, gid, err := c.LookUpOwner(request.Owner)
	if err != nil {
		return change, err
	}
	return change, os.Chown(path, uid, gid)
}
