package envd

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"io"
	"mime"
	"net/http"
	"path"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/clip"
)

// prefetchSize is how much of a file is read before the response's status is chosen.
const prefetchSize = 1 << 20

func downloadFile(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	query := r.URL.Query()
	file := &remoteFile{ctx: ctx}
	var head bytes.Buffer
	err := newCaller(ctx, query.Get("username")).withFiles(ctx, func(files fileAccess) (err error) {
		file.files = files.Files
		if file.info, err = files.Stat(ctx, files.resolvePath(query.Get("path"))); err != nil {
			return err
		}
		head.Reset()
		length := int64(prefetchSize)
		if file.info.Size >= prefetchSize { // it is streamed, so the read only checks the permission
			length = 1
		}
		limited := &clip.Writer{W: &head, RemainingBytes: prefetchSize, LimitErr: berth.ErrTooLarge}
		return files.Read(ctx, file.info.Path, limited, berth.ByteRange{Length: length})
	})
	if err != nil {
		return err
	}
	header := w.Header()
	header.Set("Content-Type", cmp.Or(mime.TypeByExtension(path.Ext(file.info.Path)), "application/octet-stream"))
	header.Set("Content-Disposition", mime.FormatMediaType("inline", map[string]string{"filename": path.Base(file.info.Path)}))
	header.Set("Content-Security-Policy", "sandbox") // a page from the sandbox must not run in the server's origin
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Vary", "Accept-Encoding")
	content := io.ReadSeeker(file)
	if file.info.Size < prefetchSize && head.Len() < prefetchSize {
		content = bytes.NewReader(head.Bytes()) // the size of a file in /proc or /sys is not that of its content
	}
	switch {
	// Browsers and fetch list gzip among others by default, and on loopback it only costs time. The SDKs' gzip option names it alone.
	case r.Header.Get("Accept-Encoding") == "gzip" && r.Header.Get("Range") == "" && head.Len() > 0:
		header.Set("Content-Encoding", "gzip")
		compressor, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
		copyOrAbort(compressor, content)
		_ = compressor.Close() // it fails only if the client has disconnected
	case head.Len() == prefetchSize:
		copyOrAbort(w, content)
	default:
		http.ServeContent(w, r, "", file.info.ModTime, content)
	}
	return nil
}

// copyOrAbort aborts a response without a length if its content is incomplete.
func copyOrAbort(w io.Writer, content io.Reader) {
	if _, err := io.Copy(w, content); err != nil {
		panic(http.ErrAbortHandler)
	}
}

// remoteFile is an io.ReadSeeker of a sandbox's file. Its transfer ends with ctx.
type remoteFile struct {
	ctx    context.Context
	files  berth.Files
	info   berth.FileInfo
	offset int64
	// transfer, if set, delivers the file from offset on.
	transfer *io.PipeReader
}

func (f *remoteFile) Read(buffer []byte) (int, error) {
	if f.transfer == nil {
		reader, writer := io.Pipe()
		f.transfer = reader
		go func(offset int64) {
			defer context.AfterFunc(f.ctx, func() { _ = writer.CloseWithError(f.ctx.Err()) })()
			_ = writer.CloseWithError(f.files.Read(f.ctx, f.info.Path, writer, berth.ByteRange{Offset: offset}))
		}(f.offset)
	}
	length, err := f.transfer.Read(buffer)
	f.offset += int64(length)
	return length, err
}

func (f *remoteFile) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += f.offset
	case io.SeekEnd:
		offset += f.info.Size
	}
	if f.transfer != nil {
		_ = f.transfer.Close()
		f.transfer = nil
	}
	f.offset = offset
	return offset, nil
}
