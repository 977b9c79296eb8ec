package wire

import "io/fs"

// The methods on directory entries.
const (
	// DescribeFile describes a directory entry, and follows no final symlink.
	DescribeFile Method[PathRef, FileEntry] = "file.describe"
	// ListTree sends the entries below a directory as the call's data, each a FileEntry in JSON, in lexical depth-first order.
	ListTree Method[ListTreeRequest, None] = "file.entries"
	// MakeDir creates a directory and its missing parents.
	MakeDir Method[MakeDirRequest, FileChange] = "file.mkdir"
	// MoveFile renames a file or directory, also between file systems, and creates the destination's missing parents.
	MoveFile Method[MoveRequest, FileChange] = "file.move"
	// RemoveFile deletes a file or directory, and follows no final symlink.
	RemoveFile Method[RemoveRequest, FileChange] = "file.remove"
	// SetFileAttributes changes a file's owner and extended attributes.
	SetFileAttributes Method[AttributesRequest, FileChange] = "file.attributes"
)

// The methods that watch a directory.
const (
	// WatchDir sends each FileEvent in JSON as the call's data, until the directory is deleted or moved, or the call ends.
	// The guest first sends one Control message, when the watch is active.
	WatchDir Method[WatchRequest, None] = "watch.stream"
	// CreateWatch starts a watch that outlives the call, and queues its events.
	CreateWatch Method[WatchRequest, WatchRef] = "watch.create"
	// PollWatch removes the queued events of a watch, and returns them.
	PollWatch Method[WatchRef, []FileEvent] = "watch.poll"
	// RemoveWatch ends a watch of CreateWatch.
	RemoveWatch Method[WatchRef, None] = "watch.remove"
)

// MaxTreeEntries is the most entries that ListTree sends.
const MaxTreeEntries = 100_000

// FileEntry describes a directory entry. Its path is absolute.
type FileEntry struct {
	FileInfo
	// Owner and Group are names, or ids that have none.
	Owner string `json:"owner"`
	Group string `json:"group"`
	// LinkTarget is the content of a symlink.
	LinkTarget []byte `json:"link_target,omitempty"`
	// ResolvedPath and ResolvedMode describe the file that a symlink leads to, if that exists.
	ResolvedPath []byte      `json:"resolved_path,omitempty"`
	ResolvedMode fs.FileMode `json:"resolved_mode,omitempty"`
	// IsUnreadable marks a directory whose entries ListTree was denied.
	IsUnreadable bool `json:"unreadable,omitempty"`
}

// ListTreeRequest lists Depth levels, of which the directory's own entries are the first.
type ListTreeRequest struct {
	PathRef
	Depth int `json:"depth"`
}

// MakeDirRequest describes a directory.
type MakeDirRequest struct {
	PathRef
	// Owner, if set, gets each directory that is created. It is a name or id with an optional :group.
	Owner string `json:"owner,omitempty"`
}

// MoveRequest gives a file the path Destination, and replaces any file that is there.
type MoveRequest struct {
	PathRef
	Destination []byte `json:"destination"`
}

// RemoveRequest names a file, or a directory that must be empty unless Recursive is set.
type RemoveRequest struct {
	PathRef
	Recursive bool `json:"recursive,omitempty"`
}

// AttributesRequest holds the changes to a file.
type AttributesRequest struct {
	PathRef
	Owner        string            `json:"owner,omitempty"`
	Xattrs       map[string][]byte `json:"xattrs,omitempty"`
	RemoveXattrs []string          `json:"remove_xattrs,omitempty"`
}

// WatchRequest names a directory.
type WatchRequest struct {
	PathRef
	Recursive bool `json:"recursive,omitempty"`
}

// WatchRef names a watch of CreateWatch.
type WatchRef struct {
	ID string `json:"id"`
}

// The types of a FileEvent.
const (
	EventCreate   = "create"
	EventWrite    = "write"
	EventRemove   = "remove"
	EventRename   = "rename"
	EventChmod    = "chmod"
	EventOverflow = "overflow"
)

// FileEvent is one change below a watched directory.
type FileEvent struct {
	Type string `json:"type"`
	// Path is absolute, and Name is relative to the watched directory.
	Path []byte `json:"path"`
	Name []byte `json:"name"`
}
