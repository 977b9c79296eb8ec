package berth

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"io/fs"
	"time"

	"github.com/berth/berth/internal/clip"
	"github.com/berth/berth/internal/wire"
)

const (
	// maxReadFile is the most that ReadFile holds in memory.
	maxReadFile = 256 << 20
	// maxInline is the largest content sent in the request itself.
	maxInline = 16 << 10
)

var errLargeFile = wire.Errorf(wire.TooLarge, "the file is over %d MiB; stream it, or read a range", maxReadFile>>20)

// FileOptions configure file access.
type FileOptions struct {
	// Shell names the shell in whose working directory relative paths start. It
	// defaults to "default".
	Shell string
	// Mask hides the values of forwarded variables in what is read, searched and
	// diffed, and refuses to write their masks. Copies are never masked.
	Mask bool
	// User makes the calls with the rights, the home directory and the shells of another user, as in Command.
	User string
}

// Files are a sandbox's files. Its calls need no program in the sandbox, and
// have the permissions of its commands. A path may start with ~/.
type Files struct {
	sandbox *Sandbox
	options FileOptions
}

// Files returns the sandbox's files. It makes no call.
func (s *Sandbox) Files(o FileOptions) Files { return Files{s, o} }

func (f Files) newPathRef(path string) wire.PathRef {
	return wire.PathRef{Path: []byte(path), Shell: f.options.Shell, Mask: f.options.Mask}
}

// callAsUser makes a call that carries no data, as the user of f.
func callAsUser[Req, Res any](ctx context.Context, f Files, method wire.Method[Req, Res], request Req) (Res, error) {
	return callMethod(ctx, f.sandbox, method.WithUser(f.options.User), request, wire.IO{})
}

// ReadFile returns a file of up to 256 MiB. Files.Read streams one of any size.
func (s *Sandbox) ReadFile(ctx context.Context, path string) ([]byte, error) {
	var content bytes.Buffer
	if err := s.Files(FileOptions{}).Read(ctx, path, &clip.Writer{
		W: &content, RemainingBytes: maxReadFile, LimitErr: errLargeFile,
	}, ByteRange{}); err != nil {
		return nil, err
	}
	return content.Bytes(), nil
}

// WriteFile creates or replaces a file, as Files.Write does.
func (s *Sandbox) WriteFile(ctx context.Context, path string, content []byte) error {
	_, err := s.Files(FileOptions{}).Write(ctx, path, bytes.NewReader(content), WriteOptions{})
	return err
}

// FileInfo describes a file.
type FileInfo struct {
	// Path is absolute, except that List returns base names.
	Path    string
	Size    int64
	Mode    fs.FileMode
	ModTime time.Time
}

func convertFileInfo(i wire.FileInfo) FileInfo {
	return FileInfo{string(i.Path), i.Size, i.Mode, time.Unix(0, i.ModTime)}
}

// Stat describes a file or directory, following symlinks.
func (f Files) Stat(ctx context.Context, path string) (FileInfo, error) {
	info, err := callAsUser(ctx, f, wire.StatFile, f.newPathRef(path))
	if err != nil {
		return FileInfo{}, err
	}
	return convertFileInfo(info), nil
}

// List returns a directory's entries by name, from offset, and the total count.
// The limit defaults to 1,000, and is at most 10,000.
func (f Files) List(ctx context.Context, path string, offset, limit int) (entries []FileInfo, total int, err error) {
	res, err := callAsUser(ctx, f, wire.ListDir, wire.ListRequest{
		PathRef: f.newPathRef(path), Offset: offset, Limit: cmp.Or(limit, 1000),
	})
	for _, entry := range res.Entries {
		entries = append(entries, convertFileInfo(entry))
	}
	return entries, res.Total, err
}

// ByteRange is a part of a file. A Length of 0 is all the rest. With Mask, it
// counts the bytes of the masked content.
type ByteRange struct{ Offset, Length int64 }

// Read streams a file's bytes to w.
func (f Files) Read(ctx context.Context, path string, w io.Writer, r ByteRange) error {
	_, err := callMethod(ctx, f.sandbox, wire.ReadFile.WithUser(f.options.User), wire.ReadRequest{
		PathRef: f.newPathRef(path), Offset: r.Offset, Length: r.Length,
	}, wire.IO{Stdout: w})
	return err
}

// LineRange is a page of a text file.
type LineRange struct {
	// Offset is the first line, from 1. A negative one counts from the end.
	Offset int
	// Limit is how many lines: 2,000 by default.
	Limit int
	// MaxBytes ends the page early: 100,000 by default, and 2 MiB at most.
	MaxBytes int
	// MaxLine is how many bytes of each line are shown: 2,000 by default.
	MaxLine int
}

// Page is a part of a file, ready to be shown.
type Page struct {
	// Path is absolute, and Size is the whole file's.
	Path string
	Size int64
	// MediaType is text/plain, an image's type such as image/png, or another.
	MediaType string
	// Binary means that the file is not text, and so has no lines.
	Binary bool
	// Image holds a PNG, JPEG, GIF or WebP file of up to 16 MiB.
	Image []byte

	// Text holds lines as "12|text". It is UTF-8 with no BOM and no CRLF, where a
	// byte that is not UTF-8 is shown as the code point of the same value.
	Text string
	// FirstLine is the number of the first of Lines lines, out of TotalLines.
	FirstLine, Lines, TotalLines int
	// NextOffset is where the next page starts, or 0 if this is the last.
	NextOffset int
	// CutLines counts the lines that are longer than MaxLine.
	CutLines int
}

// ReadLines returns numbered lines of a text file, or another file's media type.
func (f Files) ReadLines(ctx context.Context, path string, r LineRange) (Page, error) {
	var image bytes.Buffer
	res, err := callMethod(ctx, f.sandbox, wire.ReadLines.WithUser(f.options.User), wire.LinesRequest{
		PathRef: f.newPathRef(path), Offset: cmp.Or(r.Offset, 1), Limit: cmp.Or(r.Limit, 2000),
		MaxBytes: cmp.Or(r.MaxBytes, 100_000), MaxLine: cmp.Or(r.MaxLine, 2000),
	}, wire.IO{Stdout: &clip.Writer{W: &image, RemainingBytes: 2 * wire.MaxImage, LimitErr: wire.ErrProtocol}})
	if err != nil {
		return Page{}, err
	}
	page := Page{
		Path: string(res.Path), Size: res.Size, MediaType: res.MediaType, Binary: res.MediaType != wire.PlainText, Image: image.Bytes(),
		Text: res.Text, FirstLine: res.First, Lines: res.Count, TotalLines: res.Total, CutLines: res.Cut,
	}
	if next := res.First + res.Count; res.Count > 0 && next <= res.Total {
		page.NextOffset = next
	}
	return page, nil
}
