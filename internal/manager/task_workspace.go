package manager

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/worker"
	"github.com/berth/berth/internal/wire"
)

// ResolveWorkspace makes a workspace's path absolute. A worktree that names no
// repository is of the board's, else of the one around the current directory.
func ResolveWorkspace(ctx context.Context, board *kanban.Board, workspace string) (string, error) {
	kind, path, _ := strings.Cut(workspace, ":")
	if kind != kanban.Dir && kind != kanban.Worktree {
		return workspace, nil
	}
	if path == "" {
		var err error
		if path, err = getBoardWorkdir(ctx, board); err != nil {
			return "", err
		}
		if path == "" && kind == kanban.Dir {
			return workspace, nil
		}
	}
	path, err := ResolveHostPath(cmp.Or(path, "."))
	if err != nil {
		return "", err
	}
	if kind == kanban.Dir {
		return kind + ":" + path, worker.CheckDir(board.Root, path)
	}
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("find the repository: %w", err)
	}
	if repository := findRepository(path); repository != "" {
		return kind + ":" + repository, nil
	}
	return "", fmt.Errorf("%s is not in a git repository; name one, as in --workspace worktree:/path/to/repository", path)
}

func getBoardWorkdir(ctx context.Context, board *kanban.Board) (workdir string, err error) {
	err = board.View(ctx, func(tx *kanban.Tx) error {
		workdir = tx.GetSetting(kanban.SettingWorkdir)
		return nil
	})
	return workdir, err
}

// findRepository returns the repository that contains the absolute path, or "".
func findRepository(path string) string {
	for dir := path; dir != "/"; dir = filepath.Dir(dir) {
		for _, marker := range []string{".git", "objects/info"} { // the second is a bare repository's
			if _, err := os.Stat(filepath.Join(dir, marker)); err == nil {
				return dir
			}
		}
	}
	return ""
}

// ResolveHostPath makes path absolute. It expands ~, which a shell leaves alone after "dir:".
func ResolveHostPath(path string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		path = config.Home{}.HostPath(path)
	}
	return filepath.Abs(path)
}

// CreateSessionTask adds a task for a dashboard session, which may name a directory of the host.
func CreateSessionTask(ctx context.Context, board *kanban.Board, draft kanban.Draft) (task kanban.Task, err error) {
	// A browser's user does not know the server's current directory.
	if _, path, _ := strings.Cut(draft.Workspace, ":"); path != "" && !filepath.IsAbs(path) && !strings.HasPrefix(path, "~/") {
		return task, wire.Errorf(wire.Invalid, "the directory %.200q must be an absolute path, or start with ~/", path)
	}
	if draft.Workspace, err = ResolveWorkspace(ctx, board, draft.Workspace); err != nil {
		return task, wire.Errorf(wire.Invalid, "%v", err)
	}
	return CreateTask(ctx, board, draft)
}
