package berth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/berth/berth/internal/pendingfile"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/archive"
)

// Copied counts what was transferred.
type Copied struct {
	// Path is the destination, once complete.
	Path         string
	Files, Bytes int64
}

// CopyOptions adjust CopyIn and CopyOut.
type CopyOptions struct {
	// Progress, if set, is called often, and from one goroutine at a time.
	Progress func(Copied)
}

// copyCounter counts a copy. Writing to it counts bytes.
type copyCounter struct {
	Copied
	progress func(Copied)
}

func (counter *copyCounter) add(files, bytes int64) {
	counter.Files += files
	counter.Bytes += bytes
	if counter.progress != nil {
		counter.progress(counter.Copied)
	}
}

func (counter *copyCounter) Write(p []byte) (int, error) {
	counter.add(0, int64(len(p)))
	return len(p), nil
}

// CopyIn streams a file or tree from the host to dst in the sandbox, as cp -r
// would: into dst if that is a directory or ends with a slash, and otherwise as
// dst. A src such as "." or "dir/." stands for its contents. Modes, times, holes,
// user.* extended attributes, and the FIFOs and links within a tree are kept.
// Each file appears whole or not at all.
func (f Files) CopyIn(ctx context.Context, src, dst string, o CopyOptions) (Copied, error) {
	info, err := os.Stat(src)
	if err != nil {
		return Copied{}, err
	}
	f.options.Mask = false
	counter := &copyCounter{progress: o.Progress}
	name := []byte(archive.GetCopyName(src))
	var change FileChange
	if info.IsDir() {
		change, err = f.packInto(ctx, wire.UnpackRequest{PathRef: f.newPathRef(dst), Name: name}, src, counter)
	} else {
		req := wire.WriteRequest{PathRef: f.newPathRef(dst), Name: name}
		if info.Mode().IsRegular() {
			req.Mode = info.Mode().Perm()
			req.ModTime = info.ModTime()
			req.IsSparse, req.Xattrs = archive.ReadAttributes(src, info)
		}
		change, err = f.sendFile(ctx, req, src, counter)
	}
	if err != nil {
		return Copied{}, err
	}
	return Copied{change.Path, counter.Files, counter.Bytes}, nil
}

func (f Files) sendFile(ctx context.Context, req wire.WriteRequest, src string, counter *copyCounter) (FileChange, error) {
	file, err := os.Open(src)
	if err != nil {
		return FileChange{}, err
	}
	defer func() { _ = file.Close() }()
	counter.add(1, 0)
	return f.writeFile(ctx, req, file, func(size int) { counter.add(0, int64(size)) })
}

func (f Files) packInto(ctx context.Context, req wire.UnpackRequest, src string, counter *copyCounter) (FileChange, error) {
	root, err := os.OpenRoot(src)
	if err != nil {
		return FileChange{}, err
	}
	defer func() { _ = root.Close() }()
	options := archive.PackOptions{Progress: counter.add, FIFOs: true, OverrideModes: true}
	return f.unpackArchive(ctx, req, func(w io.Writer) error { return archive.Pack(root, ".", w, options) })
}

func (f Files) unpackArchive(ctx context.Context, req wire.UnpackRequest, produce func(io.Writer) error) (FileChange, error) {
	send := func(stream *wire.Stream) error { return produce(stream) }
	res, err := callWithUpload(ctx, f.sandbox, wire.UnpackTree.WithUser(f.options.User), req, send)
	if err != nil {
		return FileChange{}, f.recordFailure("copy", req.Path, err)
	}
	return f.recordWrite("copy", res), nil
}

// CopyOut is the reverse of CopyIn. Whatever the sandbox sends, nothing on the
// host is written but the copy, and no file gets a set-id bit, an ACL or a capability.
func (f Files) CopyOut(ctx context.Context, src, dst string, o CopyOptions) (Copied, error) {
	f.options.Mask = false
	info, err := callAsUser(ctx, f, wire.StatFile, f.newPathRef(src))
	if err != nil {
		return Copied{}, err
	}
	// The name comes from the caller, never from the guest.
	counter := &copyCounter{progress: o.Progress}
	path := archive.ResolveDestination(cmp.Or(dst, "."), archive.GetCopyName(src))
	existing, err := os.Lstat(path)
	switch {
	case err != nil || existing.Mode().IsRegular():
	case existing.Mode().Type() == fs.ModeSymlink && info.Mode.IsDir() && archive.GetCopyName(src) == "":
	case !existing.IsDir() || !info.Mode.IsDir():
		// An earlier copy, or a mount, lets the sandbox put a symlink here.
		return Copied{}, wire.Errorf(wire.Invalid, "the destination %s is a symlink, device or directory; remove it, or copy elsewhere", path)
	}
	if info.Mode.IsDir() {
		request := wire.PackRequest{PathRef: f.newPathRef(src), Exact: true}
		err = callWithDownload(ctx, f.sandbox, wire.PackTree.WithUser(f.options.User), request, func(r io.Reader) error {
			return archive.Merge(path, r, archive.MergeOptions{Progress: counter.add, FIFOs: true})
		})
	} else {
		request := wire.ReadRequest{PathRef: f.newPathRef(src)}
		err = callWithDownload(ctx, f.sandbox, wire.ReadFile.WithUser(f.options.User), request, func(r io.Reader) error {
			counter.add(1, 0)
			return saveFile(path, io.TeeReader(r, counter), info)
		})
	}
	if err != nil {
		return Copied{}, err
	}
	return Copied{path, counter.Files, counter.Bytes}, nil
}

func saveFile(path string, r io.Reader, info wire.FileInfo) error {
	dir, _ := filepath.Split(path)
	if err := os.MkdirAll(dir+".", 0o777); err != nil {
		return err
	}
	temp, err := pendingfile.Create(path)
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	defer temp.Discard()
	if err := fillFile(temp, r, info); err != nil {
		return err
	}
	return temp.Commit()
}

// fillFile gives a new file the content in r, and the metadata in info that is safe on the host.
func fillFile(file *pendingfile.File, r io.Reader, info wire.FileInfo) error {
	var output io.Writer = file.File
	if info.IsSparse {
		output = &archive.SparseWriter{FD: int(file.Fd())}
	}
	if err := copyBuffered(output, r); err != nil {
		return err
	}
	archive.WriteUserXattrs(int(file.Fd()), info.Xattrs)
	if err := file.Chmod(info.Mode.Perm()); err != nil {
		return err
	}
	return file.SetModTime(time.Unix(0, info.ModTime))
}

// ReadTree streams a directory to w as a tar archive, under its own name.
func (f Files) ReadTree(ctx context.Context, dir string, w io.Writer) error {
	_, err := callMethod(ctx, f.sandbox, wire.PackTree.WithUser(f.options.User), wire.PackRequest{PathRef: f.newPathRef(dir)},
		wire.IO{Stdout: w})
	return err
}

// WriteTree merges a tar archive into dir, which it makes if need be. If the
// first entry is a directory that holds all the others, as after `tar c project`
// or `tar c .`, dir stands for it. Otherwise the entries keep their paths below
// dir, as after `tar c a b` or `git archive HEAD`.
//
// An archive that starts with a directory other than "." is first buffered in the host's TMPDIR.
// One without end-of-archive blocks is an error, though its earlier entries may have been extracted.
func (f Files) WriteTree(ctx context.Context, dir string, r io.Reader) (FileChange, error) {
	return f.unpackArchive(ctx, wire.UnpackRequest{PathRef: f.newPathRef(dir)}, func(w io.Writer) error {
		err := archive.CopyWithRoot(w, r)
		if errors.Is(err, fs.ErrInvalid) {
			return wire.Errorf(wire.Invalid, "%v", err)
		}
		return err
	})
}
