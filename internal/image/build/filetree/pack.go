package filetree

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/snapshot/layer"
)

// UnpackRecord is the PAX record that marks a source file to be extracted if it is a tar archive.
const UnpackRecord = "BERTH.unpack"

// ComputeFingerprint hashes the files' metadata and reads no content. While the fingerprint is the same, so is the digest,
// unless a file was written again within the clock tick of lastChange, which is the latest ctime.
func (l *FileList) ComputeFingerprint() (fingerprint string, lastChange time.Time) {
	hash := sha256.New()
	var record []byte
	var latestCtime int64
	for _, file := range l.entries {
		stat := &file.node.Stat
		record = append(append(record[:0], file.name...), 0)
		record = binary.AppendUvarint(record, uint64(stat.Mode))
		if !file.node.IsDir() { // a directory's times also change with ignored files
			record = binary.AppendUvarint(record, stat.Ino)
			record = binary.AppendVarint(record, stat.Size)
			record = binary.AppendVarint(record, stat.Mtim.Nano())
			record = binary.AppendVarint(record, stat.Ctim.Nano())
			latestCtime = max(latestCtime, stat.Ctim.Nano())
		}
		hash.Write(record)
	}
	return hex.EncodeToString(hash.Sum(nil)), time.Unix(0, latestCtime)
}

// Pack returns the digest of the files, which covers names, modes, owners, links, extended attributes and content, and no time.
// Unless output is nil, it also writes them there as tar entries, without the end marker.
func (l *FileList) Pack(ctx context.Context, output io.Writer) (digest string, err error) {
	if output == nil {
		return l.packEntries(ctx, nil)
	}
	buffered := bufio.NewWriterSize(output, 256<<10)
	archive := tar.NewWriter(buffered)
	if digest, err = l.packEntries(ctx, archive); err != nil {
		return "", err
	}
	if err := archive.Flush(); err != nil {
		return "", err
	}
	return digest, buffered.Flush()
}

func (l *FileList) packEntries(ctx context.Context, archive *tar.Writer) (digest string, err error) {
	hash := sha256.New()
	contentWriter := io.Writer(hash)
	if archive != nil {
		contentWriter = io.MultiWriter(hash, archive)
	}
	buffer := make([]byte, 128<<10)
	hardLinks := hardLinkIndex{}
	for _, file := range l.entries {
		if err := ctx.Err(); err != nil {
			return "", err
		}
		header, err := l.createHeader(file, hardLinks)
		if err != nil {
			return "", err
		}
		_, _ = fmt.Fprintf(hash, "%q %c %o %d %d %d %q %q\n",
			header.Name, header.Typeflag, header.Mode, header.Uid, header.Gid, header.Size, header.Linkname, header.PAXRecords)
		if archive != nil {
			if err := archive.WriteHeader(header); err != nil {
				return "", fmt.Errorf("copy %s: %w", file.node.Path, err)
			}
		}
		if header.Size > 0 {
			if err := copyContent(contentWriter, file.node, buffer); err != nil {
				return "", err
			}
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// hardLinkIndex holds the first name of each file that has several, within one source directory.
type hardLinkIndex map[[2]uint64]string

func (l *FileList) createHeader(file entry, hardLinks hardLinkIndex) (header *tar.Header, err error) {
	stat := &file.node.Stat
	header = &tar.Header{
		Name: file.name, Mode: int64(stat.Mode & 0o7777), ModTime: time.Unix(stat.Mtim.Unix()),
		Format: tar.FormatPAX, PAXRecords: map[string]string{},
	}
	if l.tree.isChain {
		header.Uid = int(stat.Uid)
		header.Gid = int(stat.Gid)
		xattrs, err := file.node.ReadXattrs()
		if err != nil {
			return nil, err
		}
		for name, value := range xattrs {
			header.PAXRecords[layer.XattrRecordPrefix+name] = value
		}
	}
	isSource := !IsDescendantName(file.name)
	if isSource {
		clear(hardLinks)
	}
	inode := [2]uint64{uint64(stat.Dev), stat.Ino} //nolint:unconvert,gosec // Dev is an int32 on macOS
	switch {
	case file.node.IsDir():
		header.Typeflag = tar.TypeDir
	case file.node.IsSymlink():
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = file.node.ReadLink()
	case stat.Mode&unix.S_IFMT == unix.S_IFIFO:
		header.Typeflag = tar.TypeFifo
	case !file.node.IsRegular():
		err = fmt.Errorf("%s is a socket or a device, which cannot be copied", file.node.Path)
	case hardLinks[inode] != "":
		header.Typeflag = tar.TypeLink
		header.Linkname = hardLinks[inode]
	default:
		header.Typeflag = tar.TypeReg
		header.Size = stat.Size
		if stat.Nlink > 1 {
			hardLinks[inode] = file.name
		}
		if isSource && l.unpack {
			header.PAXRecords[UnpackRecord] = "true"
		}
	}
	return header, err
}

// IsDescendantName reports whether an entry of Pack's archive lies below a source directory, and is not a source itself.
func IsDescendantName(name string) bool { return len(name) > 2 && name[:2] == "./" }

func copyContent(destination io.Writer, node *Node, buffer []byte) error {
	file, err := node.Open()
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	copiedSize, err := io.CopyBuffer(destination, io.LimitReader(file, node.Stat.Size), buffer)
	if err != nil {
		return fmt.Errorf("copy %s: %w", node.Path, err)
	}
	if copiedSize < node.Stat.Size {
		return fmt.Errorf("%s changed while it was read; build again", node.Path)
	}
	return nil
}
