package worker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/kanban"
)

// ownShell runs Berth's own commands in a task's sandbox, apart from whatever the worker did to its shell.
const ownShell = "kanban"

// CheckDir refuses a dir: workspace that no sandbox could be given. It need not exist yet.
func CheckDir(root, dir string) error {
	switch info, err := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("the workspace %s is not a directory", dir)
	}
	s, err := berth.Find(berth.Options{Home: root, Profile: config.DefaultProfile, Dir: dir, MountDir: true, NoConfig: true})
	if err == nil {
		return s.Close()
	}
	return extractMountError(err)
}

// extractMountError is the reason why a directory may not be mounted, if err is that.
func extractMountError(err error) error {
	if configErr := (*config.Error)(nil); errors.As(err, &configErr) && configErr.Key == config.KeyMountCwd && configErr.Location == "" {
		return configErr.Err
	}
	return nil
}

func (w *Worker) makeWorkspace() error {
	for _, text := range w.config.Terminal.Volumes {
		if v, _ := config.ParseVolume(text); v.Target == backend.Workspace && w.Task.WorkspaceKind != kanban.Scratch {
			return config.Errorf(config.KeyVolumes, "profile %s has a volume at %s, where the task's workspace belongs",
				w.Run.Profile, backend.Workspace)
		}
	}
	path := w.Board.WorkspaceOf(w.Task)
	switch w.Task.WorkspaceKind {
	case kanban.Dir:
		if target, err := config.RealPath(path); err == nil && target != path { // another task's sandbox may have made the link
			return fmt.Errorf("the workspace %s has become a link to %s; remove the link, or make a task for that directory", path, target)
		}
		return os.MkdirAll(path, 0o755)
	case kanban.Worktree:
		if w.hasMountedClone() && os.Remove(path) != nil { // only an empty one is replaced by a copy
			return nil
		}
		return os.MkdirAll(w.getCopyStateDir(), 0o700)
	}
	return nil
}

// makeScratch makes a workspace that is not mounted, for a sandbox that starts in the directory that it is opened from.
func (w *Worker) makeScratch() error {
	if w.hasMountedWorkspace() || !w.layout.SharedFileSystem {
		return nil
	}
	path := w.Board.WorkspaceOf(w.Task)
	if info, err := os.Lstat(path); err == nil && !info.IsDir() {
		_ = os.Remove(path)
	}
	return os.MkdirAll(path, 0o700)
}

// PublishWorkspace returns the workspace's path on the host, after Prepare. Unless it is mounted, that is a link
// to the sandbox's kept /workspace. It is empty if the workspace is on another machine.
func (w *Worker) PublishWorkspace(ctx context.Context) string {
	path := w.Board.WorkspaceOf(w.Task)
	if w.hasMountedWorkspace() || w.layout.IsHostFileSystem() {
		return path
	}
	info, err := w.sandbox.Inspect(ctx)
	persistentDir := filepath.Join(info.Dir, backend.WorkspaceDir)
	if _, statErr := os.Stat(persistentDir); err != nil || statErr != nil {
		return ""
	}
	_ = os.Remove(path) // an earlier run's link
	if relative, err := filepath.Rel(filepath.Dir(path), persistentDir); err != nil || os.MkdirAll(filepath.Dir(path), 0o700) != nil ||
		os.Symlink(relative, path) != nil {
		return persistentDir
	}
	return path
}

// Purge deletes what the given runs of a task have left: sandboxes, persistent files,
// and the workspace if the board owns it. It follows no link, and never touches a dir: workspace.
func Purge(ctx context.Context, board kanban.Location, t kanban.Task, runs []kanban.Run) error {
	isPurged := map[string]bool{}
	for _, run := range runs {
		if run.Worker != "" && !isPurged[run.Profile] {
			w := &Worker{Board: board, Task: t, Run: run}
			if err := errors.Join(w.purgeSandbox(ctx, w.getHostOptions()), w.purgeSandbox(ctx, w.getSandboxOptions())); err != nil {
				return err
			}
			if err := w.purgeSandboxOfDeletedClone(ctx); err != nil {
				return err
			}
			isPurged[run.Profile] = true
		}
	}
	host := (&Worker{Board: board, Task: t}).getHostDir()
	paths := []string{host, host + ".handover"}
	if t.WorkspaceKind != kanban.Dir {
		// The state of a worktree's copy comes after the workspace, which without it would pass for a mounted clone.
		paths = append(paths, board.OwnPath(t.ID))
		parentDir := filepath.Dir(board.OwnPath(t.ID))
		names, _ := fs.Glob(os.DirFS(parentDir), t.ID+".*") // an id has no special character
		for _, name := range names {
			paths = append(paths, filepath.Join(parentDir, name))
		}
	}
	for _, path := range paths {
		info, err := os.Lstat(path)
		if err == nil && info.IsDir() {
			err = fstree.Remove(path)
		} else if err == nil {
			err = os.Remove(path)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// purgeSandboxOfDeletedClone deletes the sandbox that mounted a clone which the user has deleted since.
func (w *Worker) purgeSandboxOfDeletedClone(ctx context.Context) error {
	options := w.getSandboxOptions()
	if _, err := os.Lstat(options.Dir); w.Task.WorkspaceKind != kanban.Worktree || !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	options.MountDir = true
	return w.purgeSandbox(ctx, options)
}
