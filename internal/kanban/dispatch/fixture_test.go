package dispatch

import (
	"os"
	"sync"
	"time"

	"github.com/berth/berth/internal/kanban"
)

// getEmptyDatabase returns the file of a new board. Its migrations would otherwise take a fifth of each property test.
var getEmptyDatabase = sync.OnceValues(func() ([]byte, error) {
	root, err := os.MkdirTemp("", "board")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(root) }()
	board, err := kanban.Open(root, kanban.DefaultBoard)
	if err != nil {
		return nil, err
	}
	if err := board.Close(); err != nil { // it checkpoints the write-ahead log
		return nil, err
	}
	return os.ReadFile(board.Path())
})

// createBoard returns a new board in root. The caller must close it.
func (w *simulation) createBoard(root, slug string) *kanban.Board {
	database, err := getEmptyDatabase()
	w.must(err)
	location := kanban.Location{Root: root, Slug: slug}
	w.must(os.MkdirAll(location.Dir(), 0o700))
	w.must(os.WriteFile(location.Path(), database, 0o600))
	board, err := kanban.Open(root, slug)
	w.must(err)
	board.Clock = func() time.Time { return w.now }
	return board
}
