package transfer

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/guest/inherit"
	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/image/apply"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire"
)

// rewriter turns a tar stream of a sandbox's files into a layer of an image. Its zero value only restores the owners
// that unpacking had to replace, and expands sparse files, which not every engine can unpack.
type rewriter struct {
	// tree, if it has a Target, is what the stream holds. Otherwise the stream holds changes to the root file system.
	tree          image.Tree
	excludedPaths []string
	secrets       secret.Set
	// isExport removes the sandbox's certificate authority from the system's bundles.
	isExport bool
}

// openRewritten returns the rewritten stream, and closes input when that ends.
func (r rewriter) openRewritten(input io.ReadCloser) io.ReadCloser {
	return openStream(func(output io.Writer) error {
		defer func() { _ = input.Close() }()
		buffered := bufio.NewWriterSize(output, copyBufferBytes)
		if err := r.rewriteArchive(bufio.NewReaderSize(input, copyBufferBytes), buffered); err != nil {
			return sourceError{err}
		}
		return buffered.Flush()
	})
}

func (r rewriter) rewriteArchive(input io.Reader, output io.Writer) error {
	reader := tar.NewReader(input)
	writer := tar.NewWriter(output)
	scanner := &secretScanner{secrets: r.secrets}
	buffer := make([]byte, copyBufferBytes)
	var topName string
	for entryIndex := 0; ; entryIndex++ {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return writer.Close()
		}
		if err != nil {
			return err
		}
		if entryIndex == 0 {
			topName = path.Join("/", header.Name) //nolint:gosec // a path inside the image, which is never opened on the host
		}
		if err := r.moveToTarget(header, topName); err != nil {
			return err
		}
		if r.isExcluded(header.Name) || header.Typeflag == tar.TypeLink && r.isExcluded(header.Linkname) {
			continue
		}
		r.restoreOwner(header)
		content, err := r.removeAuthorities(header, reader)
		if err != nil {
			return err
		}
		header.Format = tar.FormatPAX
		if err := writer.WriteHeader(header); err != nil {
			return fmt.Errorf("pack %.200q: %w", header.Name, err)
		}
		if entryIndex == 0 && r.tree.Target != "" {
			//nolint:gosec // a path inside the image, which is never opened on the host
			if err := writer.WriteHeader(&tar.Header{Name: path.Join(header.Name, layer.OpaqueMarker)}); err != nil {
				return err
			}
		}
		scanner.startFile(header.Name)
		//nolint:gosec // the tar reader bounds each entry
		if _, err := io.CopyBuffer(io.MultiWriter(scanner, writer), content, buffer); err != nil {
			return err
		}
	}
}

// removeAuthorities returns the content of an entry without the certificate authority that the guest has added, and updates its size.
func (r rewriter) removeAuthorities(header *tar.Header, content io.Reader) (io.Reader, error) {
	//nolint:gosec // a path inside the image, which is never opened on the host
	if !r.isExport || header.Typeflag != tar.TypeReg || !inherit.MayHoldAuthority(path.Join("/", header.Name), header.Size) {
		return content, nil
	}
	bundle, err := io.ReadAll(content)
	if err != nil {
		return nil, err
	}
	bundle = inherit.RemoveAuthorities(bundle)
	header.Size = int64(len(bundle))
	return bytes.NewReader(bundle), nil
}

// moveToTarget renames an entry of a tree from below topName to below the tree's Target.
func (r rewriter) moveToTarget(header *tar.Header, topName string) error {
	if r.tree.Target == "" {
		return nil
	}
	names := []*string{&header.Name}
	if header.Typeflag == tar.TypeLink {
		names = append(names, &header.Linkname)
	}
	for _, name := range names {
		absoluteName := path.Join("/", *name)
		if !fstree.IsWithin(absoluteName, topName) {
			return wire.Errorf(wire.Invalid, "the archive of %s has the unexpected entry %.200q; save a new snapshot", r.tree.Target, *name)
		}
		*name = cleanEntryName(path.Join(r.tree.Target, strings.TrimPrefix(absoluteName, topName)))
	}
	if strings.HasPrefix(path.Base(header.Name), layer.WhiteoutPrefix) {
		return wire.Errorf(wire.Invalid, "in an image, the name of %.200q means a deletion; rename the file", "/"+header.Name)
	}
	switch header.Typeflag {
	case tar.TypeDir:
		header.Name += "/"
	case tar.TypeGNUSparse:
		header.Typeflag = tar.TypeReg
	}
	return nil
}

func (r rewriter) isExcluded(name string) bool {
	return fstree.IsWithinAny(path.Join("/", name), r.excludedPaths)
}

// restoreOwner gives header the owner that apply.OwnerXattr holds, or that the tree has in place of id 0.
func (r rewriter) restoreOwner(header *tar.Header) {
	const key = layer.XattrRecordPrefix + apply.OwnerXattr
	var uid, gid int
	if _, err := fmt.Sscanf(header.PAXRecords[key], "%d:%d", &uid, &gid); err == nil {
		header.Uid = uid
		header.Gid = gid
	} else if header.Uid == 0 && header.Gid == 0 {
		header.Uid = r.tree.UID
		header.Gid = r.tree.GID
	}
	delete(header.PAXRecords, key)
	header.Xattrs = nil //nolint:staticcheck // the reader copies the records there, and the writer would write them again
	// Names would be those of the machine that packed the tree, and an engine may prefer them to the ids.
	header.Uname = ""
	header.Gname = ""
}

// secretScanner fails a write that completes one of secrets in the current file.
type secretScanner struct {
	secrets  secret.Set
	fileName string
	// window starts with the end of the previous write, in which a secret may have begun.
	window []byte
}

func (s *secretScanner) startFile(name string) {
	s.fileName = path.Join("/", name)
	s.window = s.window[:0]
}

func (s *secretScanner) Write(data []byte) (int, error) {
	if len(s.secrets) == 0 {
		return len(data), nil
	}
	s.window = append(s.window, data...)
	for _, candidate := range s.secrets {
		if bytes.Contains(s.window, candidate.Value) {
			return 0, wire.Errorf(wire.Masked, "%.300q contains the value of %s; delete it and save a new snapshot, or pass --allow-secrets",
				s.secrets.Mask(s.fileName), candidate.Name)
		}
	}
	longestLength := len(s.secrets[0].Value)
	s.window = slices.Delete(s.window, 0, max(0, len(s.window)-longestLength))
	return len(data), nil
}
