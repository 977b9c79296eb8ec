package berth

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/wire"
)

// WriteOptions adjust Write.
type WriteOptions struct {
	// Mode, if set, replaces the permissions. A file otherwise keeps its own, and
	// a new one gets the usual 0644.
	Mode fs.FileMode
	// CreateOnly fails with ErrFileExists if the file exists.
	CreateOnly bool
	// KeepFormat gives text the BOM, CRLF line ends and UTF-16 encoding of the
	// file that it replaces, none of which ReadLines shows. If that file is in
	// another encoding, adding text that is not ASCII fails with ErrInvalid.
	KeepFormat bool
}

// FileChange is what happened to one file.
type FileChange struct {
	// Action is created, updated, deleted, moved or unchanged.
	Action string `json:"action"`
	// Path is absolute, and is the target if a symlink was written to.
	Path string `json:"path"`
	// From is where a moved file was.
	From string `json:"from,omitempty"`
	// Size is how many bytes were written.
	Size int64 `json:"size"`
	// MadeDirs means that Write created the file's directory.
	MadeDirs bool `json:"made_dirs,omitempty"`
}

// Write creates or replaces a file, and creates its parents. The file changes
// atomically at r's EOF, and not at all if r or the call fails. It keeps its
// mode and owner, and a symlink stays one.
func (f Files) Write(ctx context.Context, path string, r io.Reader, o WriteOptions) (FileChange, error) {
	req := wire.WriteRequest{PathRef: f.newPathRef(path), Mode: o.Mode, CreateOnly: o.CreateOnly, KeepFormat: o.KeepFormat}
	return f.writeFile(ctx, req, r, nil)
}

// writeFile passes progress to wire.Stream.SendFrom, unless r is small enough to travel in the request.
func (f Files) writeFile(ctx context.Context, req wire.WriteRequest, r io.Reader, progress func(size int)) (_ FileChange, err error) {
	var res wire.FileChange
	if size, known := getInMemorySize(r); known && size <= maxInline {
		req.Data = make([]byte, size)
		if _, err = io.ReadFull(r, req.Data); err == nil {
			res, err = callAsUser(ctx, f, wire.WriteFile, req)
		}
	} else {
		req.Streamed = true
		send := func(stream *wire.Stream) error { return stream.SendFrom(r, progress) }
		res, err = callWithUpload(ctx, f.sandbox, wire.WriteFile.WithUser(f.options.User), req, send)
	}
	if err != nil {
		return FileChange{}, f.recordFailure("write", req.Path, err)
	}
	return f.recordWrite("write", res), nil
}

func getInMemorySize(r io.Reader) (size int, known bool) {
	switch r := r.(type) {
	case *bytes.Reader:
		return r.Len(), true
	case *strings.Reader:
		return r.Len(), true
	}
	return 0, false
}

// recordWrite is recordChange for a call that writes content.
func (f Files) recordWrite(action string, c wire.FileChange) FileChange {
	if c.From != nil || c.Action == wire.FileDeleted {
		return f.recordChange(action, c, "")
	}
	return f.recordChange(action, c, ", "+strconv.FormatInt(c.Size, 10)+" bytes")
}

// recordChange audits a change that the guest has made, and converts it.
func (f Files) recordChange(action string, c wire.FileChange, sizeDetail string) FileChange {
	detail := c.Action + sizeDetail
	if c.From != nil {
		detail += " from " + string(c.From)
	}
	if f.options.User != "" {
		detail += ", user=" + f.options.User
	}
	f.sandbox.client.Auditor.Record(audit.Event{Kind: audit.File, Action: action, Subject: string(c.Path), Detail: detail})
	return FileChange{c.Action, string(c.Path), string(c.From), c.Size, c.MadeDirs}
}

// recordFailure records an attempt, which may have taken effect in whole or in part.
func (f Files) recordFailure(action string, path []byte, err error) error {
	firstLine, _, _ := strings.Cut(err.Error(), "\n") // the others may quote the file's text
	f.sandbox.client.Auditor.Record(audit.Event{Kind: audit.File, Action: action, Subject: string(path), Error: firstLine})
	return err
}
