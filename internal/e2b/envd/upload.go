package envd

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strings"

	"connectrpc.com/connect/v2"

	"github.com/berth/berth"
)

const (
	metadataHeaderPrefix = "X-Metadata-"
	// maxMetadataBytes is envd's limit on the names and values of a file's metadata.
	maxMetadataBytes = 4096
	// smallFileSize is the most content that reaches the sandbox in one message.
	smallFileSize = 16 << 10
	// maxReplayBytes exceeds what is sent before the sandbox denies a write, which is one flow-control window.
	maxReplayBytes = 2 << 20
)

// uploadedFile is an element of the response to an upload.
type uploadedFile struct {
	Name     string            `json:"name"`
	Type     string            `json:"type"`
	Path     string            `json:"path"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// upload is one POST /files.
type upload struct {
	caller caller
	xattrs map[string][]byte
	files  []uploadedFile
}

func uploadFiles(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	xattrs, err := parseMetadataHeaders(r.Header)
	if err != nil {
		return err
	}
	body, err := decodeBody(r)
	if err != nil {
		return err
	}
	current := &upload{caller: newCaller(r.Context(), query.Get("username")), xattrs: xattrs}
	mediaType, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	switch {
	case strings.HasPrefix(mediaType, "multipart/"):
		err = current.writeParts(r.Context(), multipart.NewReader(body, parameters["boundary"]), query.Get("path"))
	case mediaType == "application/octet-stream":
		err = current.writeFile(r.Context(), query.Get("path"), body)
	default:
		err = connect.Errorf(connect.CodeInvalidArgument,
			"the Content-Type is %.80q, and must be multipart/form-data or application/octet-stream", mediaType)
	}
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, current.files)
	return nil
}

func decodeBody(r *http.Request) (io.Reader, error) {
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
		return r.Body, nil
	case "gzip":
		body, err := gzip.NewReader(r.Body)
		if err != nil {
			return nil, newBodyError(err)
		}
		return body, nil
	default:
		return nil, connect.Errorf(connect.CodeInvalidArgument, "the Content-Encoding is %.40q, and must be gzip or identity", encoding)
	}
}

func newBodyError(err error) error {
	return connect.Errorf(connect.CodeInvalidArgument, "read the request's body: %v", err)
}

// parseMetadataHeaders returns the extended attributes that the X-Metadata- headers stand for.
func parseMetadataHeaders(header http.Header) (map[string][]byte, error) {
	const maxNameLength = 255
	xattrs := map[string][]byte{}
	totalBytes := 0
	for headerName, values := range header {
		key, isMetadata := strings.CutPrefix(headerName, metadataHeaderPrefix)
		if !isMetadata || key == "" {
			continue
		}
		name := metadataPrefix + strings.ToLower(key)
		totalBytes += len(name) + len(values[0])
		if len(name) > maxNameLength || totalBytes > maxMetadataBytes {
			return nil, connect.Errorf(connect.CodeInvalidArgument,
				"invalid metadata: a key is at most %d bytes, and all of it at most %d", maxNameLength-len(metadataPrefix), maxMetadataBytes)
		}
		if strings.ContainsFunc(values[0], func(c rune) bool { return c < ' ' || c > '~' }) {
			return nil, connect.Errorf(connect.CodeInvalidArgument, "invalid metadata: the value of %q must be printable ASCII", key)
		}
		xattrs[name] = []byte(values[0])
	}
	return xattrs, nil
}

// writeParts writes each part named file, to queryPath or else to its file name.
// With queryPath a second file is rejected, so a signed URL writes only the path that it was signed for.
func (u *upload) writeParts(ctx context.Context, parts *multipart.Reader, queryPath string) error {
	writtenPaths := map[string]bool{}
	for {
		part, err := parts.NextPart()
		if err == io.EOF { // a truncated body is an error that wraps io.EOF
			return nil
		}
		if err != nil {
			return newBodyError(err)
		}
		if part.FormName() != "file" {
			continue
		}
		filePath := queryPath
		if filePath == "" {
			_, parameters, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition")) // Part.FileName drops the directories
			filePath = parameters["filename"]
		}
		if writtenPaths[path.Clean(filePath)] {
			return connect.Errorf(connect.CodeInvalidArgument, "the upload has several files for the path %q; only the first was written", filePath)
		}
		writtenPaths[path.Clean(filePath)] = true
		if err := u.writeFile(ctx, filePath, part); err != nil {
			return err
		}
	}
}

func (u *upload) writeFile(ctx context.Context, filePath string, body io.Reader) error {
	if filePath == "" {
		return connect.NewError(connect.CodeInvalidArgument, "the upload needs the query parameter path, or a file name in each part")
	}
	content := &replayableBody{source: body}
	if _, err := io.CopyN(io.Discard, content, smallFileSize+1); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return u.caller.withFiles(ctx, func(files fileAccess) error {
		berthPath := files.resolvePath(filePath)
		reader, canRewind := content.rewind()
		if !canRewind {
			return connect.Errorf(connect.CodePermissionDenied, "write %s: permission denied; upload it as root", filePath)
		}
		if err := files.createParents(ctx, berthPath); err != nil {
			return err
		}
		change, err := files.Write(ctx, berthPath, reader, berth.WriteOptions{})
		if err != nil {
			return err
		}
		if change.Action == "created" && files.owner != "" {
			if _, err := files.SetAttributes(ctx, berthPath, berth.FileAttributes{Owner: files.owner}); err != nil {
				return err
			}
		}
		return u.replaceMetadata(ctx, files, berthPath)
	})
}

// replaceMetadata makes the upload's metadata the file's only one, and adds the file to the response.
func (u *upload) replaceMetadata(ctx context.Context, files fileAccess, berthPath string) error {
	entry, err := files.Describe(ctx, berthPath)
	if err != nil {
		return err
	}
	attributes := berth.FileAttributes{Xattrs: u.xattrs}
	for name := range entry.Xattrs {
		if strings.HasPrefix(name, metadataPrefix) {
			attributes.RemoveXattrs = append(attributes.RemoveXattrs, name)
		}
	}
	uploaded := uploadedFile{Name: path.Base(entry.Path), Type: "file", Path: entry.Path, Metadata: extractMetadata(u.xattrs)}
	if len(attributes.Xattrs)+len(attributes.RemoveXattrs) > 0 {
		_, err = files.SetAttributes(ctx, berthPath, attributes)
	}
	if errors.Is(err, berth.ErrUnsupported) { // as in envd, the response tells that the file system stored none
		uploaded.Metadata = nil
	} else if err != nil {
		return err
	}
	u.files = append(u.files, uploaded)
	return nil
}

// replayableBody records the start of an upload, so that a write that is denied can be repeated as root.
type replayableBody struct {
	source   io.Reader
	recorded []byte
	// isComplete means that source has ended, and hasOverflowed that more was read than recorded holds.
	isComplete, hasOverflowed bool
}

func (b *replayableBody) Read(buffer []byte) (int, error) {
	length, err := b.source.Read(buffer)
	if len(b.recorded)+length > maxReplayBytes {
		b.hasOverflowed = true
		b.recorded = nil
	}
	if !b.hasOverflowed {
		b.recorded = append(b.recorded, buffer[:length]...)
	}
	b.isComplete = errors.Is(err, io.EOF)
	if err != nil && !b.isComplete {
		err = newBodyError(err)
	}
	return length, err
}

// rewind returns a reader of the whole body.
func (b *replayableBody) rewind() (reader io.Reader, isPossible bool) {
	if b.isComplete {
		return bytes.NewReader(b.recorded), !b.hasOverflowed
	}
	return io.MultiReader(bytes.NewReader(b.recorded), b), !b.hasOverflowed
}
