package envd

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"connectrpc.com/connect/v2"

	"github.com/berth/berth"
)

// metadataPrefix starts the extended attributes that hold a file's metadata.
const metadataPrefix = "user.e2b."

func listFilesystemMethods() []connect.Method {
	const service = "/filesystem.Filesystem/"
	return []connect.Method{
		newUnaryMethod(service+"Stat", caller.statEntry),
		newUnaryMethod(service+"MakeDir", caller.makeDir),
		newUnaryMethod(service+"Move", caller.moveEntry),
		newUnaryMethod(service+"ListDir", caller.listDir),
		newUnaryMethod(service+"Remove", caller.removeEntry),
		newStreamMethod(service+"WatchDir", watchResponse{Keepalive: &emptyMessage{}}, caller.watchDir),
		newUnaryMethod(service+"CreateWatcher", caller.createWatcher),
		newUnaryMethod(service+"GetWatcherEvents", caller.getWatcherEvents),
		newUnaryMethod(service+"RemoveWatcher", caller.removeWatcher),
	}
}

type pathRequest struct {
	Path string `json:"path"`
}

type moveRequest struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

type listDirRequest struct {
	Path  string `json:"path"`
	Depth int    `json:"depth"`
}

type entryResponse struct {
	Entry *entryInfo `json:"entry"`
}

type listDirResponse struct {
	Entries []*entryInfo `json:"entries"`
}

type entryInfo struct {
	Name          string            `json:"name"`
	Type          string            `json:"type,omitempty"`
	Path          string            `json:"path"`
	Size          int64             `json:"size,string"`
	Mode          uint32            `json:"mode"`
	Permissions   string            `json:"permissions"`
	Owner         string            `json:"owner"`
	Group         string            `json:"group"`
	ModifiedTime  time.Time         `json:"modifiedTime"`
	SymlinkTarget string            `json:"symlinkTarget,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
	IsSymlink     bool              `json:"isSymlink,omitzero"`
}

// newEntryInfo gives a symlink the type, mode and resolved path of its target, as envd does.
func newEntryInfo(entry berth.FileEntry) *entryInfo {
	info := &entryInfo{
		Name: path.Base(entry.Path), Path: entry.Path, Size: entry.Size, Permissions: entry.Mode.String(),
		Owner: entry.Owner, Group: entry.Group, ModifiedTime: entry.ModTime.UTC(), Metadata: extractMetadata(entry.Xattrs),
	}
	mode := entry.Mode
	if mode.Type() == fs.ModeSymlink {
		info.IsSymlink = true
		info.SymlinkTarget = cmp.Or(entry.ResolvedPath, entry.Path)
		if entry.ResolvedPath == "" {
			return info
		}
		mode = entry.ResolvedMode
	}
	info.Mode = uint32(mode.Perm())
	if mode.IsRegular() {
		info.Type = "FILE_TYPE_FILE"
	} else if mode.IsDir() {
		info.Type = "FILE_TYPE_DIRECTORY"
	}
	return info
}

func extractMetadata(xattrs map[string][]byte) map[string]string {
	metadata := map[string]string{}
	for name, value := range xattrs {
		if key, isMetadata := strings.CutPrefix(name, metadataPrefix); isMetadata && utf8.Valid(value) {
			metadata[key] = string(value)
		}
	}
	return metadata
}

func (a fileAccess) describeEntry(ctx context.Context, berthPath string) (entryResponse, error) {
	entry, err := a.Describe(ctx, berthPath)
	return entryResponse{newEntryInfo(entry)}, err
}

// createParents gives the missing parents of berthPath to the caller's user, if root acts for that user.
func (a fileAccess) createParents(ctx context.Context, berthPath string) error {
	if a.owner == "" {
		return nil
	}
	_, err := a.Mkdir(ctx, path.Dir(path.Clean(berthPath)), berth.MkdirOptions{Owner: a.owner})
	return err
}

func (c caller) statEntry(ctx context.Context, request pathRequest) (response entryResponse, err error) {
	err = c.withFiles(ctx, func(files fileAccess) (err error) {
		response, err = files.describeEntry(ctx, files.resolvePath(request.Path))
		return err
	})
	return response, err
}

func (c caller) makeDir(ctx context.Context, request pathRequest) (response entryResponse, err error) {
	err = c.withFiles(ctx, func(files fileAccess) error {
		change, err := files.Mkdir(ctx, files.resolvePath(request.Path), berth.MkdirOptions{Owner: files.owner})
		if err != nil {
			return err
		}
		if change.Action != "created" {
			return connect.Errorf(connect.CodeAlreadyExists, "directory already exists: %s", change.Path)
		}
		response, err = files.describeEntry(ctx, change.Path)
		return err
	})
	return response, err
}

func (c caller) moveEntry(ctx context.Context, request moveRequest) (response entryResponse, err error) {
	if request.Source == "" || request.Destination == "" {
		return response, connect.NewError(connect.CodeInvalidArgument, "the source and the destination must not be empty")
	}
	err = c.withFiles(ctx, func(files fileAccess) error {
		destination := files.resolvePath(request.Destination)
		if err := files.createParents(ctx, destination); err != nil {
			return err
		}
		change, err := files.Move(ctx, files.resolvePath(request.Source), destination)
		if err != nil {
			return err
		}
		response, err = files.describeEntry(ctx, change.Path)
		return err
	})
	return response, err
}

func (c caller) listDir(ctx context.Context, request listDirRequest) (response listDirResponse, err error) {
	var entries []berth.FileEntry
	err = c.withFiles(ctx, func(files fileAccess) error {
		listed, err := files.ListTree(ctx, files.resolvePath(request.Path), max(request.Depth, 1))
		if err != nil {
			return err
		}
		entries = listed
		if slices.ContainsFunc(entries, func(entry berth.FileEntry) bool { return entry.Unreadable }) {
			return berth.ErrFileDenied
		}
		return nil
	})
	if entries != nil && errors.Is(err, berth.ErrFileDenied) { // not even root can read some subdirectory
		err = nil
	}
	for _, entry := range entries {
		response.Entries = append(response.Entries, newEntryInfo(entry))
	}
	return response, err
}

func (c caller) removeEntry(ctx context.Context, request pathRequest) (response emptyMessage, err error) {
	if request.Path == "" {
		return response, connect.NewError(connect.CodeInvalidArgument, "the path must not be empty")
	}
	err = c.withFiles(ctx, func(files fileAccess) error {
		_, err := files.Remove(ctx, files.resolvePath(request.Path), berth.RemoveFileOptions{Recursive: true})
		return err
	})
	if errors.Is(err, berth.ErrNotFound) {
		err = nil
	}
	return response, err
}
