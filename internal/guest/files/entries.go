package files

import (
	"bufio"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/archive"
)

// findEntry resolves a path that must exist, and follows no final symlink.
func (c *call) findEntry(ref wire.PathRef) (string, fs.FileInfo, error) {
	path, err := c.resolvePath(ref)
	if err != nil {
		return "", nil, err
	}
	path = filepath.Clean(path)
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = newNotFoundError(path)
	}
	return path, info, err
}

// findDir resolves a path that must lead to a directory.
func (c *call) findDir(ref wire.PathRef) (string, error) {
	path, info, err := c.resolveExisting(ref)
	if err == nil && !info.IsDir() {
		err = wire.Errorf(wire.Invalid, "%s is not a directory", path)
	}
	return filepath.Clean(path), err
}

// ownerCache maps a uid and gid to their names, for one call.
type ownerCache map[[2]uint32][2]string

func (cache ownerCache) lookUpNames(status *syscall.Stat_t) (owner, group string) {
	ids := [2]uint32{status.Uid, status.Gid}
	names, isCached := cache[ids]
	if !isCached {
		names = [2]string{strconv.FormatUint(uint64(status.Uid), 10), strconv.FormatUint(uint64(status.Gid), 10)}
		if account, err := user.LookupId(names[0]); err == nil {
			names[0] = account.Username
		}
		if account, err := user.LookupGroupId(names[1]); err == nil {
			names[1] = account.Name
		}
		cache[ids] = names
	}
	return names[0], names[1]
}

func newFileEntry(path string, info fs.FileInfo, owners ownerCache) wire.FileEntry {
	entry := wire.FileEntry{FileInfo: newFileInfo(path, info)}
	entry.Owner, entry.Group = owners.lookUpNames(info.Sys().(*syscall.Stat_t))
	if info.Mode().Type() == fs.ModeSymlink {
		target, _ := os.Readlink(path) // it may have been deleted
		entry.LinkTarget = []byte(target)
		resolvedPath, err := filepath.EvalSymlinks(path)
		if err == nil {
			info, err = os.Stat(resolvedPath)
		}
		if err != nil {
			return entry
		}
		entry.ResolvedPath = []byte(resolvedPath)
		entry.ResolvedMode = info.Mode()
	}
	entry.Xattrs = archive.ReadUserXattrs(path, info)
	return entry
}

func (c *call) describeEntry(ref wire.PathRef) (wire.FileEntry, error) {
	path, info, err := c.findEntry(ref)
	if err != nil {
		return wire.FileEntry{}, err
	}
	return newFileEntry(path, info, ownerCache{}), nil
}

// treeLister encodes the entries of one wire.ListTree.
type treeLister struct {
	encoder    *json.Encoder
	owners     ownerCache
	entryCount int
}

func (c *call) listTree(request wire.ListTreeRequest) (none wire.None, err error) {
	if request.Depth < 1 {
		return none, wire.Errorf(wire.Invalid, "the depth is %d, and must be at least 1", request.Depth)
	}
	dir, err := c.findDir(request.PathRef)
	if err != nil {
		return none, err
	}
	names, err := listNames(dir, 0)
	if err != nil {
		return none, err
	}
	output := bufio.NewWriterSize(c, 32<<10)
	lister := treeLister{encoder: json.NewEncoder(output), owners: ownerCache{}}
	if err := lister.encodeEntries(dir, names, request.Depth); err != nil {
		return none, err
	}
	return none, output.Flush()
}

// encodeEntries encodes names in dir, and depth-1 levels below them. It skips an entry that has been deleted.
func (l *treeLister) encodeEntries(dir string, names []string, depth int) error {
	l.entryCount += len(names)
	if l.entryCount > wire.MaxTreeEntries {
		return wire.Errorf(wire.TooLarge, "the listing has over %d entries; use a smaller depth or directory", wire.MaxTreeEntries)
	}
	slices.Sort(names)
	for _, name := range names {
		path := filepath.Join(dir, name)
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		entry := newFileEntry(path, info, l.owners)
		var children []string
		if info.IsDir() && depth > 1 {
			children, err = listNames(path, 0)
			entry.IsUnreadable = err != nil && !errors.Is(err, fs.ErrNotExist)
		}
		if err := l.encoder.Encode(entry); err != nil {
			return err
		}
		if err := l.encodeEntries(path, children, depth-1); err != nil {
			return err
		}
	}
	return nil
}
