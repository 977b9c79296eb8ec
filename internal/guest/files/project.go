package files

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/worktree"
)

const projectBufferSize = 256 << 10

func (c *call) openProject(req wire.ProjectRequest) (root *worktree.Root, dir string, err error) {
	if dir, err = c.resolvePath(wire.PathRef{Path: req.Dir}); err != nil {
		return nil, "", err
	}
	if req.Replace {
		if err := os.MkdirAll(dir, 0o755); err != nil { //nolint:gosec // the mode of any workspace
			return nil, "", err
		}
	}
	root, err = worktree.OpenRoot(dir)
	return root, dir, err
}

func (c *call) readEntryList() (entries []worktree.Entry, err error) {
	err = worktree.ReadEntries(bufio.NewReaderSize(c, projectBufferSize), func(entry worktree.Entry) error {
		entries = append(entries, entry)
		return nil
	})
	return entries, err
}

// expectedFile is what the host's baseline says of a path.
type expectedFile struct {
	size  int64
	stamp worktree.Stamp
}

func (c *call) scanProject(req wire.ProjectRequest) (none wire.None, err error) {
	root, _, err := c.openProject(req)
	if err != nil {
		return none, err
	}
	defer root.Close()
	unvisited := map[string]expectedFile{}
	err = worktree.ReadEntries(bufio.NewReaderSize(c, projectBufferSize), func(entry worktree.Entry) error {
		unvisited[entry.Path] = expectedFile{size: entry.Size, stamp: entry.Stamp}
		return nil
	})
	if err != nil {
		return none, err
	}
	output := bufio.NewWriterSize(c, projectBufferSize)
	reportUnreadable := func(name string) error {
		delete(unvisited, name)
		return worktree.WriteEntry(output, worktree.Entry{Path: name, Mode: worktree.TypeUnreadable})
	}
	scanFile := func(name string, _ bool) error {
		expected, isExpected := unvisited[name]
		delete(unvisited, name)
		entry, err := root.Stat(name)
		switch {
		case errors.Is(err, fs.ErrPermission):
			return reportUnreadable(name)
		case err != nil:
			return err
		case isExpected && !expected.stamp.IsUnchanged(entry.Stamp):
			return c.reportDifference(root, entry, expected.size, output)
		case !isExpected && entry.IsFile():
			return worktree.WriteEntry(output, entry)
		}
		return nil
	}
	walker := worktree.Walker{Include: req.Include, Exclude: req.Exclude, VisitFile: scanFile, VisitUnreadableDir: reportUnreadable}
	if err := walker.Walk(root); err != nil {
		return none, err
	}
	for _, name := range slices.Sorted(maps.Keys(unvisited)) { // they are ignored, or are not files any more
		if err := scanFile(name, false); err != nil {
			return none, err
		}
	}
	return none, output.Flush()
}

// reportDifference writes entry, with a digest if its content may be the expected one.
func (c *call) reportDifference(root *worktree.Root, entry worktree.Entry, expectedSize int64, output *bufio.Writer) error {
	if !entry.IsFile() || entry.Size != expectedSize {
		return worktree.WriteEntry(output, entry)
	}
	return root.ReadIfPermitted(entry.Path, func(entry worktree.Entry, content io.Reader) error {
		hash := sha256.New()
		if err := c.copyBuffered(hash, content); err != nil {
			return err
		}
		entry.Digest = string(hash.Sum(nil))
		return worktree.WriteEntry(output, entry)
	})
}

func (c *call) readProject(req wire.ProjectRequest) (none wire.None, err error) {
	root, _, err := c.openProject(req)
	if err != nil {
		return none, err
	}
	defer root.Close()
	requestedEntries, err := c.readEntryList()
	if err != nil {
		return none, err
	}
	output := bufio.NewWriterSize(c, projectBufferSize)
	for _, requested := range requestedEntries {
		err := root.ReadIfPermitted(requested.Path, func(entry worktree.Entry, content io.Reader) error {
			if err := worktree.WriteEntry(output, entry); err != nil {
				return err
			}
			_, err := output.ReadFrom(content)
			return err
		})
		if err != nil {
			return none, err
		}
	}
	return none, output.Flush()
}

func (c *call) writeProject(req wire.ProjectRequest) (none wire.None, err error) {
	root, dir, err := c.openProject(req)
	if err != nil {
		return none, err
	}
	defer root.Close()
	if req.Replace {
		if err := removeContents(dir, ".", append(req.Exclude, "lost+found")); err != nil {
			return none, err
		}
	}
	var results []byte
	input := bufio.NewReaderSize(c, projectBufferSize)
	if req.Replace {
		err = worktree.ReadEntries(input, func(entry worktree.Entry) (err error) {
			entry, err = root.Create(entry, input)
			results = worktree.AppendEntry(results, entry)
			return err
		})
	} else {
		results, err = updateProjectFiles(root, input, req.Force)
	}
	if err == nil {
		_, err = c.Write(results)
	}
	return none, err
}
