package apply

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"strings"

	"github.com/containerd/containerd/v2/pkg/archive"
	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/idmap"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire"
	wirearchive "github.com/berth/berth/internal/wire/archive"
)

const (
	readBufferBytes = 256 << 10
	pipeBytes       = 1 << 20
	directoryMode   = 0o755
)

// applier adapts containerd's applier to a user namespace and to a layer that is apart from its lower layers.
type applier struct {
	Request
	EntryCounter
	// input is the archive, at the content of the entry that is being filtered.
	input *tarSource
	lower lowerLayers
	acls  pendingACLs
	// createdDirs holds the directories that tryCreateDir has created, and that no later entry names.
	createdDirs map[string]*tar.Header
	// checkedDirs holds the directories that copyParents need not check again.
	checkedDirs map[string]bool
	// skippedDevices holds the device nodes, which a user namespace cannot create.
	skippedDevices map[string]bool
	// whiteouts holds the paths of the whiteout entries, which are applied last: they affect only lower layers.
	whiteouts []string
}

// UnpackLayer unpacks the tar stream input. The process must be root of a user namespace, have umask 0, and exit afterwards:
// it changes its root directory to request.Dir, so the kernel keeps every path and symbolic link inside the layer.
func UnpackLayer(ctx context.Context, request Request, input io.Reader) error {
	lower, err := openLowerLayers(request.LowerDirs)
	if err != nil {
		return err
	}
	if err := enterRoot(request.Dir); err != nil {
		return fmt.Errorf("change the root directory to %s: %w", request.Dir, err)
	}
	source := &tarSource{input: input, contents: startContentWriter()}
	a := &applier{
		Request: request, input: source, lower: lower, acls: pendingACLs{}, createdDirs: map[string]*tar.Header{},
		checkedDirs: map[string]bool{"/": true}, skippedDevices: map[string]bool{},
	}
	_, err = archive.Apply(ctx, "/", source, archive.WithFilter(a.filterEntry))
	if writeErr := source.contents.finish(); writeErr != nil { // which is of an earlier entry than err
		return writeErr
	}
	switch {
	case errors.Is(err, tar.ErrHeader) && a.entryCount == 0:
		return wire.Errorf(wire.Invalid, "it is not a tar archive")
	case errors.Is(err, tar.ErrHeader):
		return wire.Errorf(wire.Invalid, "the archive is corrupt: the header after entry %d is invalid", a.entryCount)
	case errors.Is(err, io.ErrUnexpectedEOF), err == nil && request.RequireEndMarker && source.hasEnded:
		return wire.Errorf(wire.Invalid, "the archive is truncated: it ends after %d entries", a.entryCount)
	case err != nil:
		return err
	}
	if err := a.setDirModTimes(); err != nil {
		return err
	}
	if err := a.acls.setACLs(); err != nil {
		return err
	}
	if err := a.applyWhiteouts(); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, input) // the padding is part of the diff ID
	return err
}

func enterRoot(dir string) error {
	if err := unix.Chroot(dir); err != nil {
		return err
	}
	return unix.Chdir("/")
}

// filterEntry adjusts header, and reports whether containerd's applier is to create the entry.
func (a *applier) filterEntry(header *tar.Header) (bool, error) {
	if err := a.AddEntry(header); err != nil {
		return false, err
	}
	sparseHeaderBlocks := a.input.startEntry(header)
	header.Name = path.Join("/", header.Name) //nolint:gosec // the process is confined to the layer
	if header.Name == "/" || header.Typeflag == tar.TypeXGlobalHeader {
		return false, nil
	}
	if err := a.copyParents(header.Name); err != nil {
		return false, err
	}
	if strings.HasPrefix(path.Base(header.Name), layer.WhiteoutPrefix) {
		a.whiteouts = append(a.whiteouts, header.Name)
		return false, nil
	}
	delete(a.createdDirs, header.Name)
	a.acls.replaceACLs(header)
	isWholeFile := header.Typeflag == tar.TypeReg && !wirearchive.IsSparse(header)
	switch header.Typeflag {
	case tar.TypeChar, tar.TypeBlock:
		a.skippedDevices[header.Name] = true
		return false, nil
	case tar.TypeLink:
		//nolint:gosec // the process is confined to the layer
		return false, a.createHardLink(path.Join("/", header.Linkname), header.Name)
	case tar.TypeGNUSparse, tar.TypeCont:
		header.Typeflag = tar.TypeReg
	}
	maps.DeleteFunc(header.PAXRecords, func(key, _ string) bool { return !isImageXattr(strings.TrimPrefix(key, layer.XattrRecordPrefix)) })
	a.mapOwner(header)
	switch {
	case len(sparseHeaderBlocks) > 0 && header.Typeflag == tar.TypeReg:
		return false, a.createSparseFile(header, sparseHeaderBlocks)
	case len(header.PAXRecords) > 0:
	case header.Typeflag == tar.TypeSymlink:
		return !tryCreateSymlink(header), nil
	case header.Typeflag == tar.TypeDir:
		return !a.tryCreateDir(header), nil
	case isWholeFile:
		if isCreated, err := a.tryCreateFile(header); isCreated {
			return false, err
		}
	}
	if isWholeFile && header.Size >= minSparseBytes {
		return false, replaceWithSparseFile(header, io.LimitReader(bypassingReader{a.input}, header.Size))
	}
	return true, nil
}

// isImageXattr reports whether an entry is created with the extended attribute. overlayfs' own would let a layer redirect a lookup.
func isImageXattr(name string) bool {
	return name == "security.capability" || strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, layer.OverlayXattrPrefix)
}

// mapOwner replaces the ids of header that are not mapped, and records the original owner in OwnerXattr.
func (a *applier) mapOwner(header *tar.Header) {
	uid := a.mapID(header.Uid)
	gid := a.mapID(header.Gid)
	if uid == header.Uid && gid == header.Gid {
		return
	}
	if header.Typeflag == tar.TypeReg || header.Typeflag == tar.TypeDir { // no other type can have a user attribute
		if header.PAXRecords == nil {
			header.PAXRecords = map[string]string{}
		}
		header.PAXRecords[layer.XattrRecordPrefix+OwnerXattr] = fmt.Sprintf("%d:%d", header.Uid, header.Gid)
	}
	header.Uid = uid
	header.Gid = gid
}

func (a *applier) mapID(id int) int {
	if id >= 0 && id <= a.MaxID {
		return id
	}
	return min(idmap.OverflowID, a.MaxID)
}

// copyParents creates the missing ancestors of name that a lower layer has, with the attributes that they have there.
// The topmost directory decides the mode and owner in an overlay, so a default would change those of /tmp or a home directory.
func (a *applier) copyParents(name string) error {
	dir := path.Dir(name)
	if a.checkedDirs[dir] || len(a.lower) == 0 {
		return nil
	}
	a.checkedDirs[dir] = true
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := a.copyParents(dir); err != nil {
		return err
	}
	if entry, isFound := a.lower.findEntry(dir); isFound && entry.info.IsDir() {
		return entry.copyUp(a.acls)
	}
	return nil
}

// createHardLink links name to target, which it copies up if only a lower layer has it.
// containerd's applier would also set the owner, which clears the file's capabilities.
func (a *applier) createHardLink(target, name string) error {
	if a.skippedDevices[target] || target == name {
		return nil
	}
	if _, err := os.Lstat(target); errors.Is(err, fs.ErrNotExist) {
		entry, isFound := a.lower.findEntry(target)
		if !isFound || entry.info.IsDir() {
			return wire.Errorf(wire.Invalid, "the hard link %.200q refers to %.200q, which is not a file of the image", name, target)
		}
		if err := a.copyParents(target); err != nil {
			return err
		}
		if err := entry.copyUp(a.acls); err != nil {
			return err
		}
	}
	if err := prepareNewPath(name); err != nil {
		return err
	}
	return os.Link(target, name)
}

// prepareNewPath creates the missing parents of name, and deletes an earlier entry there.
func prepareNewPath(name string) error {
	if err := os.MkdirAll(path.Dir(name), directoryMode); err != nil {
		return err
	}
	return os.RemoveAll(name)
}

// EnlargePipe lets the pipe to an applier hold several of its reads. It has no effect beyond the user's pipe quota.
func EnlargePipe(pipe *os.File) {
	_, _ = unix.FcntlInt(pipe.Fd(), unix.F_SETPIPE_SZ, pipeBytes)
}
