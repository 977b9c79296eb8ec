package projectcopy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/worktree"
)

// Limits on what one call accepts from the guest.
const (
	maxEntryCount   = 2_000_000
	maxContentBytes = 8 << 30
)

// Guest is where the copy is.
type Guest struct {
	Conn *wire.Conn
	// Dir is the copy's path in the sandbox. It may start with ~/.
	Dir string
	// Exclude lists the mount points below Dir, relative to it. They are no part of the copy.
	Exclude []string

	// acceptsUnreadable makes calls return entries of worktree.TypeUnreadable, which are otherwise errors.
	acceptsUnreadable bool
}

func (g Guest) withUnreadableEntries() Guest {
	g.acceptsUnreadable = true
	return g
}

type projectMethod = wire.Method[wire.ProjectRequest, wire.None]

// call sends what produce writes, and then calls visit for each entry of the answer.
func (g Guest) call(ctx context.Context, method projectMethod, request wire.ProjectRequest,
	produce func(*bufio.Writer) error, visit func(worktree.Entry, *bufio.Reader) error,
) error {
	request.Dir = []byte(g.Dir)
	request.Exclude = g.Exclude
	stream, err := method.Start(g.Conn, request)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	output := bufio.NewWriterSize(callData{stream}, bufferSize)
	if err := produce(output); err != nil {
		return err
	}
	if err := output.Flush(); err != nil {
		return err
	}
	if err := stream.CloseWrite(); err != nil {
		return err
	}
	entryCount := 0
	input := bufio.NewReaderSize(callData{stream}, bufferSize)
	return worktree.ReadEntries(input, func(entry worktree.Entry) error {
		entryCount++
		if entryCount > maxEntryCount {
			return wire.Errorf(wire.TooLarge, "%s has more than %d files that are not ignored", g.Dir, maxEntryCount)
		}
		if entry.IsUnreadable() && !g.acceptsUnreadable {
			return newUnreadableError(g.Dir, entry.Path)
		}
		return visit(entry, input)
	})
}

// callData is the data of a call. Once the call has failed, reads and writes return the guest's error.
type callData struct{ call wire.Call[wire.None] }

func (d callData) Read(buffer []byte) (int, error) {
	count, err := d.call.Read(buffer)
	return count, d.explainError(err)
}

func (d callData) Write(data []byte) (int, error) {
	count, err := d.call.Write(data)
	return count, d.explainError(err)
}

func (d callData) explainError(err error) error {
	if err == nil {
		return nil
	}
	if _, failure := d.call.Result(); failure != nil {
		return failure
	}
	return err
}

func writeEntries(entries []worktree.Entry) func(*bufio.Writer) error {
	return func(output *bufio.Writer) error {
		for _, entry := range entries {
			if err := worktree.WriteEntry(output, entry); err != nil {
				return err
			}
		}
		return nil
	}
}

// scan returns the entries that differ from expected, by path.
func (g Guest) scan(ctx context.Context, expected []worktree.Entry, include []string) (map[string]worktree.Entry, error) {
	entries := map[string]worktree.Entry{}
	request := wire.ProjectRequest{Include: include}
	err := g.call(ctx, wire.ScanProject, request, writeEntries(expected), func(entry worktree.Entry, _ *bufio.Reader) error {
		entries[entry.Path] = entry
		return nil
	})
	return entries, err
}

// read calls consume for each of paths, in order. consume must read all of content.
func (g Guest) read(ctx context.Context, paths []string, consume func(entry worktree.Entry, content io.Reader) error) error {
	if len(paths) == 0 {
		return nil
	}
	requested := make([]worktree.Entry, len(paths))
	for i, name := range paths {
		requested[i].Path = name
	}
	remainingBytes := int64(maxContentBytes)
	produce := writeEntries(requested)
	err := g.call(ctx, wire.ReadProject, wire.ProjectRequest{}, produce, func(entry worktree.Entry, input *bufio.Reader) error {
		if len(requested) == 0 || requested[0].Path != entry.Path {
			return fmt.Errorf("%w: the guest sent %.200q, which was not requested", wire.ErrProtocol, entry.Path)
		}
		requested = requested[1:]
		if entry.Size > remainingBytes {
			return wire.Errorf(wire.TooLarge, "with %.200s, the changed files are larger than %d GiB; ignore or delete some, or name the paths",
				entry.Path, maxContentBytes>>30)
		}
		remainingBytes -= entry.Size
		return consume(entry, io.LimitReader(input, entry.Size))
	})
	if err == nil && len(requested) > 0 {
		return fmt.Errorf("%w: the guest did not send %.200q", wire.ErrProtocol, requested[0].Path)
	}
	return err
}

// readTexts returns the content of those of paths that are regular files. Together they may have 256 MiB.
func (g Guest) readTexts(ctx context.Context, paths ...string) (map[string]string, error) {
	remainingBytes := int64(256 << 20)
	texts := map[string]string{}
	return texts, g.read(ctx, paths, func(entry worktree.Entry, content io.Reader) error {
		remainingBytes -= entry.Size
		if remainingBytes < 0 {
			return wire.Errorf(wire.TooLarge, "%s/%.200s is too large for git's metadata", g.Dir, entry.Path)
		}
		var text strings.Builder
		_, err := io.Copy(&text, content)
		if entry.IsFile() && !entry.IsSymlink() {
			texts[entry.Path] = text.String()
		}
		return err
	})
}

// overwrite replaces the guest's files with uploads, whatever their state.
func (g Guest) overwrite(ctx context.Context, uploads []upload) error {
	return g.writeUploads(ctx, wire.ProjectRequest{Force: true}, uploads)
}

func (g Guest) writeUploads(ctx context.Context, request wire.ProjectRequest, uploads []upload) error {
	produce := func(output *bufio.Writer) error {
		return readUploads(uploads, nil, func(_ upload, entry worktree.Entry, content io.Reader) error {
			err := worktree.WriteEntry(output, entry)
			_, copyErr := output.ReadFrom(content)
			return errors.Join(err, copyErr)
		})
	}
	return g.write(ctx, request, produce)
}

// write sends the files and deletions that produce writes.
func (g Guest) write(ctx context.Context, request wire.ProjectRequest, produce func(*bufio.Writer) error) error {
	return g.call(ctx, wire.WriteProject, request, produce, func(worktree.Entry, *bufio.Reader) error { return nil })
}
