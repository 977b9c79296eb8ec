package snapshot

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/wire"
)

const guestManifestName = "archives.json"

// GuestArchive is a directory on the host with a tar file for each persistent directory, as the guest sent it.
// The host never extracts them.
type GuestArchive string

// GuestLayout says where a guest has its persistent directories.
type GuestLayout struct {
	// Dirs maps the name of each part to its wire.DirectoryRequest.Dir.
	Dirs map[string]string
	// Exclude lists the paths that are the user's mounts, or copies that stand in for them.
	Exclude []string
	// TaskDirName is the name of the workspace, where that differs between sandboxes.
	TaskDirName string
}

// guestManifest describes a GuestArchive.
type guestManifest struct {
	SnapshotID  string   `json:"snapshot_id"`
	Parts       []string `json:"parts"`
	TaskDirName string   `json:"task_dir_name,omitempty"`
}

func (a GuestArchive) getPartPath(part string) string { return filepath.Join(string(a), part+".tar") }

func (a GuestArchive) readManifest() (manifest guestManifest, err error) {
	path := filepath.Join(string(a), guestManifestName)
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &manifest)
	}
	if err != nil {
		return manifest, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return manifest, nil
}

// Save fills the archive, which is an empty directory named for its snapshot, from a guest.
func (a GuestArchive) Save(ctx context.Context, conn *wire.Conn, layout GuestLayout) error {
	manifest := guestManifest{
		SnapshotID: filepath.Base(string(a)), Parts: slices.Sorted(maps.Keys(layout.Dirs)), TaskDirName: layout.TaskDirName,
	}
	for _, part := range manifest.Parts {
		err := WriteArchive(a.getPartPath(part), func(file *os.File) error {
			request := wire.DirectoryRequest{Dir: layout.Dirs[part], Exclude: layout.Exclude}
			_, err := wire.SaveDirectory.Stream(ctx, conn, request, wire.IO{Stdout: file})
			return err
		})
		if err != nil {
			return fmt.Errorf("save the sandbox's %s directory: %w", part, err)
		}
	}
	encodeManifest := func(file *os.File) error { return json.NewEncoder(file).Encode(manifest) }
	return WriteArchive(filepath.Join(string(a), guestManifestName), encodeManifest)
}

// LinkInto gives the empty directory destination the archive's files, so that they outlast its snapshot. It fails for a damaged one.
func (a GuestArchive) LinkInto(destination GuestArchive) error {
	manifest, err := a.readManifest()
	if err != nil {
		return err
	}
	for _, part := range manifest.Parts {
		if _, err := MeasureArchive(a.getPartPath(part)); err != nil {
			return err
		}
		if err := linkOrCopy(a.getPartPath(part), destination.getPartPath(part)); err != nil {
			return err
		}
	}
	return linkOrCopy(filepath.Join(string(a), guestManifestName), filepath.Join(string(destination), guestManifestName))
}

func linkOrCopy(source, destination string) error {
	if os.Link(source, destination) == nil {
		return nil
	}
	input, err := os.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = input.Close() }()
	return WriteArchive(destination, func(file *os.File) error {
		_, err := io.Copy(file, input)
		return err
	})
}

// Exists reports whether the archive is there, with its manifest.
func (a GuestArchive) Exists() bool {
	_, err := os.Stat(filepath.Join(string(a), guestManifestName))
	return err == nil
}

// Remove deletes the archive, its manifest first. Removing twice is no error.
func (a GuestArchive) Remove() error {
	if err := os.RemoveAll(filepath.Join(string(a), guestManifestName)); err != nil {
		return err
	}
	return os.RemoveAll(string(a))
}

// RemoveGuestState deletes the part that has the shells and the jobs.
func (a GuestArchive) RemoveGuestState() error { return os.RemoveAll(a.getPartPath(backend.StateDir)) }

// forEachPart runs fn on each part that both the archive and layout have.
func (a GuestArchive) forEachPart(layout GuestLayout, fn func(wire.DirectoryRequest, *os.File) error) error {
	manifest, err := a.readManifest()
	if err != nil {
		return err
	}
	for _, part := range slices.Sorted(maps.Keys(layout.Dirs)) {
		request := wire.DirectoryRequest{Dir: layout.Dirs[part], Exclude: layout.Exclude, SnapshotID: manifest.SnapshotID}
		if part == backend.StateDir && manifest.TaskDirName != layout.TaskDirName { // or a fork's shells would start in its parent's directory
			request.OldText = manifest.TaskDirName
			request.NewText = layout.TaskDirName
		}
		file, err := os.Open(a.getPartPath(part))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = fn(request, file)
			_ = file.Close()
		}
		if err != nil {
			return fmt.Errorf("restore the sandbox's %s directory: %w", part, err)
		}
	}
	return nil
}

// Stage has a guest extract the archive beside its files.
func (a GuestArchive) Stage(ctx context.Context, conn *wire.Conn, layout GuestLayout) error {
	return a.forEachPart(layout, func(request wire.DirectoryRequest, file *os.File) error {
		_, err := wire.StageDirectory.Stream(ctx, conn, request, wire.IO{Stdin: file})
		return err
	})
}

// Commit replaces the files of a guest that has not booted with the archive's, and sends any part that is not staged. It may be repeated.
func (a GuestArchive) Commit(ctx context.Context, conn *wire.Conn, layout GuestLayout) error {
	return a.forEachPart(layout, func(request wire.DirectoryRequest, file *os.File) error {
		verified := request
		verified.Verify = true
		result, err := wire.CommitDirectory.Call(ctx, conn, verified)
		if err != nil || result.IsCommitted {
			return err
		}
		if _, err := wire.StageDirectory.Stream(ctx, conn, request, wire.IO{Stdin: file}); err != nil {
			return err
		}
		if result, err = wire.CommitDirectory.Call(ctx, conn, request); err == nil && !result.IsCommitted {
			return errors.New("the guest did not commit the files that it had just staged")
		}
		return err
	})
}

// CleanGuest deletes what GuestArchive.Stage has left in a guest.
func CleanGuest(ctx context.Context, conn *wire.Conn, layout GuestLayout) error {
	for part, dir := range layout.Dirs {
		if _, err := wire.CleanDirectory.Call(ctx, conn, wire.DirectoryRequest{Dir: dir}); err != nil {
			return fmt.Errorf("delete the staged copy of the sandbox's %s directory: %w", part, err)
		}
	}
	return nil
}
