package dispatch

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/berth/berth/internal/kanban"
)

func TestFailedCollectionKeepsTheLogsOfUnfinishedTasks(t *testing.T) {
	board := openBoard(t)
	blocked, err := board.Create(t.Context(), kanban.Draft{Title: "blocked", Status: kanban.Blocked})
	panicOnError(t, err)
	done, err := board.Create(t.Context(), kanban.Draft{Title: "done"})
	panicOnError(t, err)
	_, err = MoveTask(t.Context(), board, nil, done.ID, kanban.Move{Action: kanban.Complete})
	panicOnError(t, err)
	for _, path := range []string{board.LogPath(blocked.ID), board.LogPath(done.ID)} {
		panicOnError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		panicOnError(t, os.WriteFile(path, []byte("output"), 0o600))
	}
	conn, err := sqlite3.Open(board.Path())
	panicOnError(t, err)
	panicOnError(t, conn.Exec("CREATE TRIGGER fail BEFORE DELETE ON events BEGIN SELECT RAISE(ABORT, 'injected failure'); END"))
	panicOnError(t, conn.Close())

	board.Clock = func() time.Time { return time.Now().Add(time.Hour) }
	if _, err := (Dispatcher{Board: board}).CollectGarbage(t.Context(), Retention{}, false); err == nil {
		t.Error("the failure to prune events was not reported")
	}
	if _, err := os.Stat(board.LogPath(blocked.ID)); err != nil {
		t.Errorf("the blocked task lost its log: %v", err)
	}
	if _, err := os.Stat(board.LogPath(done.ID)); err == nil {
		t.Error("the finished task still has its log")
	}
}
