package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/workspace/projectcopy"
)

// remoteWorkspaces is the parent directory, below the account's home, of every workspace on an ssh host.
const remoteWorkspaces = "/.berth-remote/workspaces"

// transferEndpoint is a workspace in one profile's sandbox.
type transferEndpoint struct {
	client *sandbox.Client
	// dir is the workspace's absolute path in the sandbox.
	dir    string
	onHost bool
	// mounts are the user's volumes in it, relative to dir. "." means that dir itself is one.
	mounts []string
}

// copyWorkspaceFrom replaces the workspace with that of another profile's sandbox, which stays that profile's.
// A path at which either sandbox has a mount is not read, written or deleted on either side.
func (w *Worker) copyWorkspaceFrom(ctx context.Context, profile string) error {
	previous := &Worker{Board: w.Board, Task: w.Task, Run: kanban.Run{Profile: profile}}
	defer previous.Close()
	release, err := previous.OpenPersistentFiles(ctx)
	if errors.Is(err, berth.ErrNoSandbox) {
		return nil
	}
	if err != nil {
		return err
	}
	defer release()
	source, err := previous.openEndpoint(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = source.client.Close() }()
	if w.Task.WorkspaceKind == kanban.Worktree {
		var isComplete bool
		err := source.client.WithSession(ctx, func(session *sandbox.GuestSession) (err error) {
			isComplete, err = previous.hasCompleteCopy(ctx, source.getGuest(session))
			return err
		})
		if err != nil || !isComplete { // the task's branch is then the latest state
			return err
		}
	}
	destination, err := w.openEndpoint(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = destination.client.Close() }()

	excluded := slices.Concat(source.mounts, destination.mounts)
	if slices.Contains(excluded, ".") || source.onHost && destination.onHost { // on the host, profiles share the directory
		return nil
	}
	staging, err := w.createStagingFile()
	if err != nil {
		return fmt.Errorf("create the staging file: %w", err)
	}
	defer func() { _ = staging.Close() }()
	if err := source.streamTree(ctx, wire.ExportTree, excluded, wire.IO{Stdout: staging}); err != nil {
		return fmt.Errorf("read %s: %w", source.dir, err)
	}
	if _, err := staging.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if err := destination.streamTree(ctx, wire.ReplaceTree, excluded, wire.IO{Stdin: staging}); err != nil {
		return fmt.Errorf("replace %s: %w", destination.dir, err)
	}
	if err := os.Remove(w.getIncompleteMarkerPath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (e *transferEndpoint) getGuest(session *sandbox.GuestSession) projectcopy.Guest {
	return projectcopy.Guest{Conn: session.Conn, Dir: e.dir, Exclude: e.mounts}
}

// createStagingFile returns an unlinked file, which holds the whole source before anything is deleted.
func (w *Worker) createStagingFile() (*os.File, error) {
	file, err := os.CreateTemp(w.Board.Dir(), "handover-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name())
	return file, nil
}

// openEndpoint connects to the task's sandbox, which must exist. The caller closes the endpoint's client.
func (w *Worker) openEndpoint(ctx context.Context) (*transferEndpoint, error) {
	if err := w.loadLayout(); err != nil { // opening the sandbox may have made it, or changed its mounts
		return nil, err
	}
	dir, err := w.resolveScratchDir(ctx)
	if err != nil {
		return nil, err
	}
	options := w.getSandboxOptions()
	options.AsIs = true
	client, err := sandbox.LoadClient(sandbox.Options(options), sandbox.ExistingOnly)
	if err != nil {
		return nil, err
	}
	// The kernel's list includes the mounts of docker_extra_args, and the spec's the volumes that are copies.
	var activity wire.ActivityResult
	err = client.WithSession(ctx, func(session *sandbox.GuestSession) (err error) {
		activity, err = wire.Activity.Call(ctx, session.Conn, wire.ActivityRequest{MountsBelow: dir})
		return err
	})
	if err != nil {
		_ = client.Close()
		return nil, fmt.Errorf("list the mounts in %s: %w", dir, err)
	}
	targets := activity.Mounts
	for _, volume := range w.layout.Spec.Volumes {
		targets = append(targets, path.Clean(volume.Target))
	}
	endpoint := &transferEndpoint{client: client, dir: dir, onHost: w.layout.IsHostFileSystem()}
	for _, target := range targets {
		if relative, err := filepath.Rel(dir, target); err == nil && filepath.IsLocal(relative) {
			endpoint.mounts = append(endpoint.mounts, relative)
		}
	}
	return endpoint, nil
}

// resolveScratchDir returns the directory that Berth made for the task, and never one of the user's.
func (w *Worker) resolveScratchDir(ctx context.Context) (string, error) {
	if !w.layout.SharedFileSystem {
		return backend.Workspace, nil
	}
	if w.layout.IsHostFileSystem() {
		return config.RealPath(w.Board.OwnPath(w.Task.ID))
	}
	info, err := w.sandbox.Files(berth.FileOptions{Shell: ownShell}).Stat(ctx, ".")
	if err != nil {
		return "", err
	}
	if !strings.HasSuffix(path.Dir(info.Path), remoteWorkspaces) {
		return "", fmt.Errorf("the sandbox of profile %s starts in %s, which is not the task's workspace", w.Run.Profile, info.Path)
	}
	return info.Path, nil
}

func (e *transferEndpoint) streamTree(
	ctx context.Context, method wire.Method[wire.TreeRequest, wire.None], excluded []string, data wire.IO,
) error {
	request := wire.TreeRequest{Path: []byte(e.dir), Exclude: excluded}
	return e.client.WithSession(ctx, func(session *sandbox.GuestSession) error {
		_, err := method.Stream(ctx, session.Conn, request, data)
		return err
	})
}
