package files

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth/berth/internal/guest/files/search"
	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/archive"
)

func (c *call) packArchive(req wire.PackRequest) (none wire.None, err error) {
	path, err := c.findDir(req.PathRef)
	if err != nil {
		return none, err
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		return none, err
	}
	defer func() { _ = root.Close() }()
	options := archive.PackOptions{Top: archive.GetCopyName(path), FIFOs: req.Exact, OverrideModes: req.Exact, Portable: !req.Exact}
	return none, archive.Pack(root, ".", c, options)
}

func (c *call) unpackArchive(req wire.UnpackRequest) (wire.FileChange, error) {
	path, err := c.resolvePath(req.PathRef)
	if err != nil {
		return wire.FileChange{}, err
	}
	path = filepath.Clean(archive.ResolveDestination(path, string(req.Name)))
	res := wire.FileChange{Action: wire.FileUpdated, Path: []byte(path)}
	if _, err := os.Stat(path); err != nil {
		res.Action = wire.FileCreated
	}
	options := archive.MergeOptions{FIFOs: true, Progress: func(_, bytes int64) { res.Size += bytes }}
	err = c.mergeArchive(path, bufio.NewReaderSize(c, wire.MaxData), options)
	return res, err
}

// mergeArchive is archive.Merge, with its temporary file recorded in the journal.
func (c *call) mergeArchive(dir string, r io.Reader, options archive.MergeOptions) error {
	slot := c.journal.AcquireSlot()
	defer slot.Release()
	options.OnTempPath = func(temp string) { slot.RecordTemp(temp, nil) }
	return archive.Merge(dir, r, options)
}

func (c *call) searchFiles(req wire.SearchRequest) (res wire.SearchResult, err error) {
	if req, err = c.rebaseSearch(req); err != nil {
		return res, err
	}
	path, info, err := c.resolveExisting(req.PathRef)
	if err == nil && !info.IsDir() {
		err = checkRegular(path, info)
	}
	if err == nil {
		// Its workers acquire slots in the gate by themselves.
		c.runOutsideGate(func() {
			defer proc.EnableParallelism()()
			res, err = search.Run(c.ctx, search.Job{
				SearchRequest: req, Root: filepath.Clean(path), IsDir: info.IsDir(), Gate: c.Gate, Secrets: c.getSecrets(req.PathRef),
			})
		})
	}
	return res, err
}

// rebaseSearch moves the leading directories of a glob that starts with /, ~/ or ../ to the request's
// path, since a walk from that path may not reach them. An absolute glob that covers the path only filters it.
func (c *call) rebaseSearch(req wire.SearchRequest) (wire.SearchRequest, error) {
	firstElement, _, hasSlash := strings.Cut(req.Glob, "/")
	if !hasSlash || firstElement != "" && firstElement != "~" && firstElement != ".." {
		return req, nil
	}
	root, err := c.resolvePath(req.PathRef)
	if err != nil {
		return req, err
	}
	base, pattern := doublestar.SplitPattern(req.Glob)
	if firstElement == ".." {
		base = filepath.Join(root, base)
	} else if relative, err := filepath.Rel(base, root); err == nil && len(req.Path) > 0 && filepath.IsLocal(relative) && relative != "." {
		return req, nil
	}
	req.Path = []byte(base)
	req.Glob = "./" + pattern
	return req, nil
}
