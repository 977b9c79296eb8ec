package api

import (
	"cmp"

	"github.com/berth/berth"
)

func listEntryRoutes() []route {
	const files = "/sandboxes/{task}/files"
	return []route{
		newRoute("GET "+files+"/describe", "describeFile", "Describe a file with its owner and attributes, following no symlink",
			withSandbox(describeFile)),
		newRoute("GET "+files+"/entries", "listEntries", "Describe the entries below a directory, to a depth", withSandbox(listEntries)),
		newRoute("POST "+files+"/mkdir", "makeDirectory", "Create a directory and its missing parents", withSandbox(makeDirectory)),
		newRoute("POST "+files+"/move", "moveFile", "Move a file or directory", withSandbox(moveFile)),
		newRoute("POST "+files+"/remove", "removeFile", "Delete a file or directory", withSandbox(removeFile)),
		newRoute("POST "+files+"/attributes", "setFileAttributes", "Change a file's owner or extended attributes",
			withSandbox(setFileAttributes)),
		newRoute("GET "+files+"/watch", "watchFiles", "Stream the changes in a directory; none is missed after the event ready",
			withSandbox(watchFiles)).withEvents(map[string]any{"ready": none{}, "change": berth.FileEvent{}}),
	}
}

type fileEntry struct {
	fileInfo
	Owner      string            `json:"owner" doc:"A name, or an id that has none."`
	Group      string            `json:"group"`
	LinkTarget string            `json:"link_target,omitempty" doc:"The content of a symlink."`
	Xattrs     map[string]string `json:"xattrs,omitempty" doc:"The extended attributes whose names start with user."`
	Unreadable bool              `json:"unreadable,omitempty" doc:"The entries of this directory could not be listed."`
}

func newFileEntry(entry berth.FileEntry) fileEntry {
	xattrs := map[string]string{}
	for name, value := range entry.Xattrs {
		xattrs[name] = string(value)
	}
	return fileEntry{
		fileInfo: convertFileInfo(entry.FileInfo), Owner: entry.Owner, Group: entry.Group,
		LinkTarget: entry.LinkTarget, Xattrs: xattrs, Unreadable: entry.Unreadable,
	}
}

func describeFile(c *call, s *berth.Sandbox, in pathQuery) (fileEntry, error) {
	entry, err := in.getFiles(s).Describe(c.ctx, in.Path)
	return newFileEntry(entry), err
}

type entriesQuery struct {
	Path string `query:"path" doc:"It defaults to the shell's directory."`
	fileOptions
	Depth int `query:"depth" doc:"Levels: 1 by default. A listing has at most 100,000 entries."`
}

type entryList struct {
	Entries []fileEntry `json:"entries" doc:"Their paths are absolute."`
}

func listEntries(c *call, s *berth.Sandbox, in entriesQuery) (entryList, error) {
	entries, err := in.getFiles(s).ListTree(c.ctx, in.Path, cmp.Or(in.Depth, 1))
	list := entryList{[]fileEntry{}}
	for _, entry := range entries {
		list.Entries = append(list.Entries, newFileEntry(entry))
	}
	return list, err
}

type entryChange struct {
	fileOptions
	Path string `json:"path" required:"true"`
}

// applyChange checks the path, calls change, and masks its result.
func (in entryChange) applyChange(s *berth.Sandbox, change func(berth.Files) (berth.FileChange, error)) (berth.FileChange, error) {
	if in.Path == "" {
		return berth.FileChange{}, newInvalidError("the field path is required")
	}
	result, err := change(in.getFiles(s))
	return getMasker(s, in).MaskFileChange(result), err
}

func makeDirectory(c *call, s *berth.Sandbox, in entryChange) (berth.FileChange, error) {
	return in.applyChange(s, func(files berth.Files) (berth.FileChange, error) {
		return files.Mkdir(c.ctx, in.Path, berth.MkdirOptions{})
	})
}

type entryMove struct {
	entryChange
	Destination string `json:"destination" required:"true" doc:"The new path. A file there is replaced, and a directory is not."`
}

func moveFile(c *call, s *berth.Sandbox, in entryMove) (berth.FileChange, error) {
	return in.applyChange(s, func(files berth.Files) (berth.FileChange, error) { return files.Move(c.ctx, in.Path, in.Destination) })
}

type entryRemoval struct {
	entryChange
	Recursive bool `json:"recursive" doc:"Delete a directory that is not empty."`
}

func removeFile(c *call, s *berth.Sandbox, in entryRemoval) (berth.FileChange, error) {
	return in.applyChange(s, func(files berth.Files) (berth.FileChange, error) {
		return files.Remove(c.ctx, in.Path, berth.RemoveFileOptions{Recursive: in.Recursive})
	})
}

type entryAttributes struct {
	entryChange
	Owner        string            `json:"owner" doc:"NAME or UID, with an optional :GROUP."`
	Xattrs       map[string]string `json:"xattrs" doc:"Extended attributes to set. Each name starts with user."`
	RemoveXattrs []string          `json:"remove_xattrs"`
}

func setFileAttributes(c *call, s *berth.Sandbox, in entryAttributes) (berth.FileChange, error) {
	attributes := berth.FileAttributes{Owner: in.Owner, Xattrs: map[string][]byte{}, RemoveXattrs: in.RemoveXattrs}
	for name, value := range in.Xattrs {
		attributes.Xattrs[name] = []byte(value)
	}
	return in.applyChange(s, func(files berth.Files) (berth.FileChange, error) {
		return files.SetAttributes(c.ctx, in.Path, attributes)
	})
}

type watchQuery struct {
	Path string `query:"path" doc:"It defaults to the shell's directory."`
	fileOptions
	Recursive bool `query:"recursive" doc:"Also watch its subdirectories."`
}

func watchFiles(c *call, s *berth.Sandbox, in watchQuery) (writtenResponse, error) {
	events := c.newStream()
	options := berth.WatchOptions{Recursive: in.Recursive, OnReady: func() error { return events.send("ready", -1, none{}) }}
	err := in.getFiles(s).Watch(c.newDrainContext(), in.Path, options, func(event berth.FileEvent) error {
		return events.send("change", -1, event)
	})
	return writtenResponse{}, events.end(maskFailure(getMasker(s, in), err))
}
