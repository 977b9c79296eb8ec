package kanban

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/berth/berth/internal/config"
)

// DefaultBoard always exists.
const DefaultBoard = "default"

// Location is where one board of a state root keeps its files. Profiles share boards.
type Location struct {
	// Root is BERTH_HOME.
	Root string
	Slug string
}

// Locate finds the path of a board, which need not exist. An empty name is
// BERTH_KANBAN_BOARD, else the current board.
func Locate(root, name string) (Location, error) {
	if name = cmp.Or(name, config.Getenv("KANBAN_BOARD")); name == "" {
		current, err := os.ReadFile(getCurrentBoardPath(root))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Location{}, err
		}
		name = cmp.Or(strings.TrimSpace(string(current)), DefaultBoard)
	}
	slug, err := config.NormalizeSlug("board", name)
	if err != nil {
		return Location{}, newRejection(ErrInvalid, "%v", err)
	}
	return Location{root, slug}, nil
}

// SharedDir holds what belongs to all the boards of a root.
func SharedDir(root string) string { return filepath.Join(root, "kanban") }

// BoardsDir holds a directory for each named board.
func BoardsDir(root string) string { return filepath.Join(SharedDir(root), "boards") }

func getCurrentBoardPath(root string) string { return filepath.Join(SharedDir(root), "current") }

// Dir holds the board's logs and workspaces.
func (l Location) Dir() string {
	if l.Slug == DefaultBoard {
		return SharedDir(l.Root)
	}
	return filepath.Join(BoardsDir(l.Root), l.Slug)
}

// Path is the board's database.
func (l Location) Path() string {
	if l.Slug == DefaultBoard {
		return filepath.Join(l.Root, "kanban.db")
	}
	return filepath.Join(l.Dir(), "kanban.db")
}

// LogPath is the log of a task's finished runs.
func (l Location) LogPath(task string) string { return filepath.Join(l.Dir(), "logs", task+".log") }

// OwnPath is a task's workspace if the board owns it: a directory, or a link to the one that its sandbox keeps.
func (l Location) OwnPath(task string) string { return filepath.Join(l.Dir(), "workspaces", task) }

// WorkspaceOf is where the host has, or will have, a task's workspace.
func (l Location) WorkspaceOf(t Task) string {
	if t.WorkspaceKind == Dir {
		return t.WorkspacePath
	}
	return l.OwnPath(t.ID)
}

// getNotifyPath is the file that writers touch and waiters watch.
func (l Location) getNotifyPath() string { return filepath.Join(l.Dir(), "changed") }

func (l Location) exists() bool {
	_, err := os.Stat(l.Path())
	return !errors.Is(err, fs.ErrNotExist)
}

func (l Location) newNotFoundError() error {
	return newRejection(ErrNotFound, "there is no board %q; create it with `berth kanban boards create %s`", l.Slug, l.Slug)
}

// ListBoards lists the slugs of a root's boards, the default first.
func ListBoards(root string) ([]string, error) {
	entries, err := os.ReadDir(BoardsDir(root))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	slugs := []string{DefaultBoard}
	for _, entry := range entries {
		if slug, _ := config.NormalizeSlug("board", entry.Name()); slug == entry.Name() && slug != DefaultBoard &&
			(Location{root, slug}).exists() {
			slugs = append(slugs, slug)
		}
	}
	return slugs, nil
}

// Create opens a board, creating it if necessary.
func Create(root, name string) (*Board, error) {
	location, err := Locate(root, cmp.Or(name, " "))
	if err != nil {
		return nil, err
	}
	b, err := openBoard(location)
	if err == nil { // a dispatcher looks for new boards whenever the default one changes
		_ = os.WriteFile(Location{root, DefaultBoard}.getNotifyPath(), []byte{'\n'}, 0o600)
	}
	return b, err
}

// MakeCurrent makes a board the current one.
func (l Location) MakeCurrent() error {
	if !l.exists() && l.Slug != DefaultBoard {
		return l.newNotFoundError()
	}
	if err := os.MkdirAll(SharedDir(l.Root), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(getCurrentBoardPath(l.Root), []byte(l.Slug+"\n"), 0o600)
}

// Archive moves a named board, with its logs and workspaces, out of the list,
// and returns where to. If it was the current board, the default takes over.
func (l Location) Archive() (string, error) {
	if l.Slug == DefaultBoard {
		return "", newRejection(ErrInvalid, "the default board cannot be removed")
	}
	if !l.exists() {
		return "", l.newNotFoundError()
	}
	archiveDir := filepath.Join(BoardsDir(l.Root), "_archived")
	if err := os.MkdirAll(archiveDir, 0o700); err != nil {
		return "", err
	}
	destination, err := os.MkdirTemp(archiveDir, l.Slug+"-")
	if err != nil {
		return "", err
	}
	if err := os.Remove(destination); err != nil {
		return "", err
	}
	if err := os.Rename(l.Dir(), destination); err != nil {
		return "", err
	}
	if current, _ := os.ReadFile(getCurrentBoardPath(l.Root)); strings.TrimSpace(string(current)) == l.Slug {
		return destination, os.Remove(getCurrentBoardPath(l.Root))
	}
	return destination, nil
}
