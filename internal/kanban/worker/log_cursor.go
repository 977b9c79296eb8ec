package worker

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/berth/berth/internal/kanban"
)

// LogCursor is a position in a task's log, for a reader that polls. Its zero value is the start.
type LogCursor struct {
	printer logPrinter
	// version changes with anything but a live worker's output.
	version string
}

// ReadNew writes the part of the task's log after the cursor, and advances it. If the earlier part may have changed, as when a
// run ends or the log is rotated, it calls restart and then writes the whole log. After an error the cursor must not be used.
func (c *LogCursor) ReadNew(ctx context.Context, board *kanban.Board, id string, output io.Writer, restart func()) error {
	var version []byte
	err := board.View(ctx, func(tx *kanban.Tx) error {
		version = nil
		for _, run := range tx.ListRuns(id) {
			version = fmt.Appendln(version, run.ID, run.Worker, run.LogOffset)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if info, err := os.Stat(board.LogPath(id)); err == nil { // reading it reports any error
		version = fmt.Appendln(version, info.Size(), info.ModTime().UnixNano())
	}
	if c.printer.board != board || c.printer.id != id || c.version != string(version) {
		*c = LogCursor{printer: logPrinter{board: board, id: id}, version: string(version)}
		restart()
	}
	_, err = c.printer.printNewOutput(ctx, output, false)
	return err
}
