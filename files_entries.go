package berth

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"

	"github.com/berth/berth/internal/wire"
)

// maxListingBytes bounds what ListTree takes from a guest, which the host does not trust.
const maxListingBytes = 256 << 20

// FileEntry describes a directory entry, and not the file that it leads to if it is a symlink. Its Path is absolute.
type FileEntry struct {
	FileInfo
	// Owner and Group are names, or ids that have none.
	Owner, Group string
	// LinkTarget is the content of a symlink.
	LinkTarget string
	// ResolvedPath and ResolvedMode describe the file that a symlink leads to. They are zero if that does not exist.
	ResolvedPath string
	ResolvedMode fs.FileMode
	// Xattrs are the extended attributes under "user.". Those of a symlink are its target's.
	Xattrs map[string][]byte
	// Unreadable marks a directory whose entries ListTree could not list.
	Unreadable bool
}

// maskText returns text, masked if FileOptions.Mask is set.
func (f Files) maskText(text []byte) string {
	if !f.options.Mask {
		return string(text)
	}
	return f.sandbox.Mask(string(text))
}

func (f Files) newFileEntry(entry wire.FileEntry) FileEntry {
	converted := FileEntry{
		FileInfo: convertFileInfo(entry.FileInfo), Owner: entry.Owner, Group: entry.Group, LinkTarget: f.maskText(entry.LinkTarget),
		ResolvedPath: f.maskText(entry.ResolvedPath), ResolvedMode: entry.ResolvedMode, Unreadable: entry.IsUnreadable,
	}
	converted.Path = f.maskText(entry.Path)
	if len(entry.Xattrs) > 0 {
		converted.Xattrs = map[string][]byte{}
	}
	for name, value := range entry.Xattrs {
		converted.Xattrs[f.maskText([]byte(name))] = []byte(f.maskText(value))
	}
	return converted
}

// Describe is Stat with the owner, the extended attributes and a link's target. It follows no final symlink.
func (f Files) Describe(ctx context.Context, path string) (FileEntry, error) {
	entry, err := callAsUser(ctx, f, wire.DescribeFile, f.newPathRef(path))
	return f.newFileEntry(entry), err
}

// ListTree describes the entries down to depth levels below a directory, by name, each directory before its entries.
// It follows no symlink below path, and fails with ErrTooLarge past 100,000 entries.
func (f Files) ListTree(ctx context.Context, path string, depth int) (entries []FileEntry, err error) {
	request := wire.ListTreeRequest{PathRef: f.newPathRef(path), Depth: depth}
	err = callWithDownload(ctx, f.sandbox, wire.ListTree.WithUser(f.options.User), request, func(data io.Reader) error {
		limited := &io.LimitedReader{R: data, N: maxListingBytes}
		decoder := json.NewDecoder(limited)
		for {
			var entry wire.FileEntry
			err := decoder.Decode(&entry)
			switch {
			case limited.N == 0 || len(entries) > wire.MaxTreeEntries:
				return wire.Errorf(wire.TooLarge, "the listing of %s is over %d MiB", path, maxListingBytes>>20)
			case errors.Is(err, io.EOF):
				return nil
			case err != nil:
				return err
			}
			entries = append(entries, f.newFileEntry(entry))
		}
	})
	if err != nil {
		return nil, err
	}
	return entries, nil
}

// MkdirOptions adjust Mkdir.
type MkdirOptions struct {
	// Owner, as Command.User, gets each directory that is created. That needs FileOptions.User to be root.
	Owner string
}

// Mkdir creates a directory and its missing parents. If it exists, the change's Action is unchanged.
func (f Files) Mkdir(ctx context.Context, path string, o MkdirOptions) (FileChange, error) {
	change, err := callAsUser(ctx, f, wire.MakeDir, wire.MakeDirRequest{PathRef: f.newPathRef(path), Owner: o.Owner})
	return f.recordEntryChange("mkdir", path, change, err)
}

// Move gives a file, symlink or directory the path destination, whose missing parents it creates. It replaces a file
// there, and fails with ErrFileExists for a directory. Between file systems it copies, and then deletes the source.
// That copy omits sockets and devices.
func (f Files) Move(ctx context.Context, path, destination string) (FileChange, error) {
	change, err := callAsUser(ctx, f, wire.MoveFile, wire.MoveRequest{PathRef: f.newPathRef(path), Destination: []byte(destination)})
	return f.recordEntryChange("move", path, change, err)
}

// RemoveFileOptions adjust Files.Remove.
type RemoveFileOptions struct {
	// Recursive deletes a directory with its contents. After a failure, some of them may be gone.
	Recursive bool
}

// Remove deletes a file, a symlink or an empty directory.
func (f Files) Remove(ctx context.Context, path string, o RemoveFileOptions) (FileChange, error) {
	change, err := callAsUser(ctx, f, wire.RemoveFile, wire.RemoveRequest{PathRef: f.newPathRef(path), Recursive: o.Recursive})
	return f.recordEntryChange("remove", path, change, err)
}

// FileAttributes are the changes that SetAttributes makes. What they do not name stays as it is.
type FileAttributes struct {
	// Owner is as Command.User. Giving a file to another user needs FileOptions.User to be root.
	Owner string
	// Xattrs are extended attributes to set, and RemoveXattrs those to remove. Each name starts with "user.".
	Xattrs       map[string][]byte
	RemoveXattrs []string
}

// SetAttributes changes a file or directory, following symlinks. It fails with ErrUnsupported
// if the file system has no extended attributes.
func (f Files) SetAttributes(ctx context.Context, path string, attributes FileAttributes) (FileChange, error) {
	change, err := callAsUser(ctx, f, wire.SetFileAttributes, wire.AttributesRequest{
		PathRef: f.newPathRef(path), Owner: attributes.Owner, Xattrs: attributes.Xattrs, RemoveXattrs: attributes.RemoveXattrs,
	})
	return f.recordEntryChange("attributes", path, change, err)
}

// recordEntryChange audits a call that writes no content, and returns its result.
func (f Files) recordEntryChange(action, path string, change wire.FileChange, err error) (FileChange, error) {
	if err != nil {
		return FileChange{}, f.recordFailure(action, []byte(path), err)
	}
	return f.recordChange(action, change, ""), nil
}
