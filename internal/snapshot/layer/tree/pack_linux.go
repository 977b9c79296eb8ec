package tree

import (
	"archive/tar"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire/archive"
)

// maxPackedPathLength bounds an archive's size, which grows with the square of a tree's depth.
const maxPackedPathLength = 16 << 10

// packLayers implements layer.OperationPack.
func packLayers(request layer.PackRequest) error {
	root, err := openDiff(request.LayerDirs, request.LowerDirs)
	if err != nil {
		return err
	}
	defer root.closeDirs()
	root.path = path.Join(".", request.Prefix)
	root.isOpaque = root.path != "." && len(root.lower) == 0 && !request.IsPlainArchive
	p := &packer{archive: archive.NewWriter(os.Stdout), linkPaths: map[inodeKey]string{}, isPlainArchive: request.IsPlainArchive}
	if len(root.upper) > 0 {
		if err := p.packDir(root, root.path); err != nil {
			return err
		}
	}
	return p.archive.Close()
}

// packer writes layers as a tar archive.
type packer struct {
	archive *archive.Writer
	// linkPaths has the first path of each file that has several links.
	linkPaths      map[inodeKey]string
	isPlainArchive bool
}

func (p *packer) packDir(dir diff, dirPath string) error {
	source, err := layerFormat.readAttributes(dir.upper[0])
	if err == nil {
		err = p.archive.WriteEntry(newHeader(dirPath+"/", &source), noFD)
	}
	if err == nil && dir.isOpaque {
		err = p.writeMarker(path.Join(dirPath, layer.OpaqueMarker))
	}
	if err != nil {
		return wrapPathError("pack", dir.path, err)
	}
	added, deletedNames, err := dir.listChanges()
	if err != nil {
		return err
	}
	for _, name := range deletedNames {
		if err := p.writeMarker(path.Join(dirPath, layer.WhiteoutPrefix+name)); err != nil {
			return wrapPathError("pack", dir.path, err)
		}
	}
	for index := range added {
		if err := p.packEntry(dir, &added[index], path.Join(dirPath, added[index].name)); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) packEntry(parent diff, source *entry, entryPath string) error {
	errorPath := joinErrorPath(parent.path, source.name)
	if len(entryPath) > maxPackedPathLength {
		return wrapPathError("pack", errorPath, fmt.Errorf("the path is longer than %d bytes", maxPackedPathLength))
	}
	if strings.HasPrefix(source.name, layer.WhiteoutPrefix) && !p.isPlainArchive {
		return wrapPathError("pack", errorPath, errors.New("in an image, a name that starts with .wh. is a deletion; rename the file"))
	}
	if getType(&source.stat) != unix.S_IFDIR {
		return wrapPathError("pack", errorPath, p.packFile(entryPath, source))
	}
	dir, err := parent.openChild(source.name)
	if err != nil {
		return err
	}
	defer dir.closeDirs()
	return p.packDir(dir, entryPath)
}

func (p *packer) packFile(entryPath string, source *entry) error {
	opened, err := layerFormat.openFile(source)
	if err != nil {
		return err
	}
	defer closeFD(opened.fd)
	header := newHeader(entryPath, &opened.attributes)
	header.Linkname = opened.linkTarget
	if key := getInodeKey(&opened.stat); p.linkPaths[key] != "" {
		header.Typeflag = tar.TypeLink
		header.Linkname = p.linkPaths[key]
	} else if hasOtherLinks(&opened.stat) {
		p.linkPaths[key] = entryPath
	}
	if header.Typeflag == tar.TypeReg {
		header.Size = opened.stat.Size
	}
	return p.archive.WriteEntry(header, opened.fd)
}

// writeMarker writes the empty file of a whiteout or of an opaque directory.
func (p *packer) writeMarker(markerPath string) error {
	return p.archive.WriteEntry(&tar.Header{Typeflag: tar.TypeReg, Name: markerPath, ModTime: time.Unix(0, 0)}, noFD)
}

var tarTypes = map[uint32]byte{
	unix.S_IFREG: tar.TypeReg, unix.S_IFDIR: tar.TypeDir, unix.S_IFLNK: tar.TypeSymlink,
	unix.S_IFIFO: tar.TypeFifo, unix.S_IFCHR: tar.TypeChar,
}

func newHeader(name string, source *attributes) *tar.Header {
	stat := &source.stat
	header := &tar.Header{
		Typeflag: tarTypes[getType(stat)], Name: name, Mode: int64(stat.Mode & permissionBits),
		Uid: int(stat.Uid), Gid: int(stat.Gid), ModTime: time.Unix(stat.Mtim.Unix()), PAXRecords: map[string]string{},
	}
	for xattrName, value := range source.xattrs {
		header.PAXRecords[layer.XattrRecordPrefix+xattrName] = value
	}
	return header
}
