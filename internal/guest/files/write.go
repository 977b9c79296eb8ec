package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/guest/files/patch"
	"github.com/berth/berth/internal/guest/files/rawfile"
	"github.com/berth/berth/internal/guest/files/text"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/archive"
)

func (c *call) writeFile(req wire.WriteRequest) (res wire.FileChange, err error) {
	path, err := c.resolvePath(req.PathRef)
	if err != nil {
		return res, err
	}
	path, old, err := followSymlinks(archive.ResolveDestination(path, string(req.Name)))
	if err != nil {
		return res, err
	}
	if err := rejectMaskedPath(path, c.getSecrets(req.PathRef)); err != nil {
		return res, err
	}
	if req.CreateOnly && old != nil {
		return res, newExistsError(path)
	}
	content := io.Reader(bytes.NewReader(req.Data))
	if req.Streamed {
		content = c
	}
	if req.KeepFormat && old != nil {
		if content, err = c.matchFileFormat(path, old, content, c.getSecrets(req.PathRef)); err != nil {
			return res, err
		}
	}

	temp, err := c.createTempFile(path, old)
	if err != nil {
		return res, err
	}
	defer temp.discard()
	written := newMaskCounter(c.getSecrets(req.PathRef).ListMasks())
	var output io.Writer = temp
	if req.IsSparse {
		output = &archive.SparseWriter{FD: temp.Fd}
	}
	if content == io.Reader(c) {
		err = c.receiveInto(io.MultiWriter(output, written))
	} else {
		err = c.copyBuffered(io.MultiWriter(output, written), content)
	}
	if err != nil {
		return res, err
	}
	archive.WriteUserXattrs(temp.Fd, req.Xattrs)
	if err := c.checkMasks(path, old, written); err != nil {
		return res, err
	}
	if err := temp.finish(req.Mode, req.ModTime); err != nil {
		return res, err
	}
	res = wire.FileChange{Action: wire.FileUpdated, Path: []byte(path), Size: written.size, MadeDirs: len(temp.createdDirs) > 0}
	if old == nil {
		res.Action = wire.FileCreated
	}
	c.commitMu.Lock()
	defer c.commitMu.Unlock()
	if req.CreateOnly {
		return res, temp.commitNew()
	}
	return res, temp.commit()
}

// maxWriteSize keeps the page cache's folios small. Large ones tend to be memory that a virtual machine
// has returned to its hypervisor, which makes a write three times as slow.
const maxWriteSize = 32 << 10

// receiveInto writes the call's data to w from the frames themselves. None of it may have been read.
func (c *call) receiveInto(w io.Writer) (err error) {
	for c.ctx.Err() == nil {
		var channel wire.Channel
		var data []byte
		c.runOutsideGate(func() { channel, data, err = c.stream.Recv() })
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case channel != wire.Data:
			continue
		}
		for chunk := range slices.Chunk(data, maxWriteSize) {
			if _, err := w.Write(chunk); err != nil {
				return err
			}
		}
	}
	return c.ctx.Err()
}

// matchFileFormat gives text the format of the file that it replaces. What is binary or
// too large to edit passes as it is.
func (c *call) matchFileFormat(path string, old fs.FileInfo, content io.Reader, secrets *environ.Values) (io.Reader, error) {
	before, err := c.loadTextFile(path, old)
	if err != nil || !strings.Contains(before, "\r\n") && !strings.HasPrefix(before, text.BOM) && text.Decode(before) == before {
		return content, nil
	}
	var after strings.Builder
	if err := c.copyBuffered(&after, io.LimitReader(content, wire.MaxEditFile+1)); err != nil {
		return nil, err
	}
	if after.Len() > wire.MaxEditFile || detectMediaType(after.String()) != text.Plain {
		return io.MultiReader(strings.NewReader(after.String()), content), nil
	}
	conformed, err := patch.MatchFormat(before, after.String(), noSecrets)
	if err != nil {
		return nil, fmt.Errorf("write %s: %w", path, err)
	}
	return strings.NewReader(conformed), rejectAddedMasks(path, before, conformed, secrets)
}

// readIfText returns the content of a file that can be edited, and otherwise "".
func (c *call) readIfText(name, shell string) string {
	path, info, err := c.resolveExisting(wire.PathRef{Path: []byte(name), Shell: shell})
	if err != nil || !info.Mode().IsRegular() {
		return ""
	}
	content, _ := c.loadTextFile(path, info)
	return content
}

func detectMediaType(content string) string {
	return text.MediaType([]byte(content[:min(len(content), text.SniffSize)]))
}

// loadTextFile reads a text file that is to be edited.
func (c *call) loadTextFile(path string, info fs.FileInfo) (string, error) {
	if info.Size() > wire.MaxEditFile {
		return "", wire.Errorf(wire.TooLarge, "%s is %d bytes, and files over %d are not edited; use a command such as sed", path, info.Size(), wire.MaxEditFile)
	}
	var content strings.Builder
	content.Grow(int(info.Size()))
	if err := c.readInto(&content, path); err != nil {
		return "", err
	}
	if kind := detectMediaType(content.String()); kind != text.Plain {
		return "", wire.Errorf(wire.Invalid, "%s is not text that can be edited: it is %s", path, kind)
	}
	return content.String(), nil
}

// readInto keeps its slot in the gate, since those who wait for the lock on changes keep theirs.
func (c *call) readInto(w io.Writer, path string) error {
	f, err := rawfile.Open(path, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	buffer := wire.GetBuffer()
	defer wire.PutBuffer(buffer)
	_, err = io.CopyBuffer(w, f, buffer)
	return err
}
