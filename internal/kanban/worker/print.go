package worker

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/kanban"
)

// PrintLog writes a task's log: that of its finished runs from the board, then
// that of a live worker from its sandbox. tail, unless 0, keeps only so many
// bytes of that. With follow it continues until the task is finished or needs a person.
func PrintLog(ctx context.Context, b *kanban.Board, id string, tail int64, follow bool, out io.Writer) error {
	p := logPrinter{board: b, id: id}
	var output bytes.Buffer
	if _, err := p.printNewOutput(ctx, &output, false); err != nil {
		return err
	}
	if tail > 0 {
		output.Next(max(output.Len()-int(tail), 0))
	}
	if _, err := output.WriteTo(out); err != nil || !follow {
		return err
	}
	return b.RepeatOnChange(ctx, func() (bool, error) { return p.printNewOutput(ctx, out, true) })
}

// logPrinter knows how far it has come: all runs before run, and so many bytes of that one.
type logPrinter struct {
	board       *kanban.Board
	id          string
	run, offset int64
}

func (p *logPrinter) printNewOutput(ctx context.Context, out io.Writer, follow bool) (isFinished bool, err error) {
	var t kanban.Task
	var runs []kanban.Run
	err = p.board.View(ctx, func(tx *kanban.Tx) (err error) {
		t, err = tx.Task(p.id)
		runs = tx.ListRuns(p.id)
		isFinished = tx.IsQuiescent([]string{p.id}, []kanban.Status{kanban.Review})
		return err
	})
	if err != nil {
		return false, err
	}
	// The saved log ends where a live worker's will go.
	from := int64(-1)
	live := kanban.Run{}
	if p.run == 0 {
		from = 0
	}
	next := max(p.run, 1)
	for _, run := range runs {
		switch {
		case run.ID < p.run:
		case run.Worker.MayBeAlive():
			live = run
		default:
			next = run.ID + 1
			if from < 0 && run.SeenAt != 0 {
				from = run.LogOffset + p.offset
			}
			if p.run != 0 {
				p.offset = 0
			}
		}
	}
	if from >= 0 {
		if _, err := p.copySaved(from, live, out); err != nil {
			return false, err
		}
	}
	p.run = next
	if live.ID == 0 || live.Worker == kanban.WorkerPending {
		return isFinished, nil
	}
	w := &Worker{Board: p.board.Location, Task: t, Run: live}
	defer w.Close()
	p.offset, err = w.readLog(ctx, p.offset, out, follow)
	if isSandboxUnavailable(err) || errors.Is(err, berth.ErrConnectionLost) { // it was just cleaned up, or has not started
		err = nil
		if !follow {
			var byteCount int64
			byteCount, err = p.copySaved(live.LogOffset+p.offset, kanban.Run{}, out)
			p.offset += byteCount
		}
	}
	return false, err
}

func (p *logPrinter) copySaved(from int64, live kanban.Run, out io.Writer) (int64, error) {
	f, err := os.Open(p.board.LogPath(p.id))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer func() { _ = f.Close() }()
	size := int64(1) << 62
	if live.ID != 0 && live.Worker != kanban.WorkerPending {
		size = max(live.LogOffset-from, 0)
	}
	return io.Copy(out, io.NewSectionReader(f, from, size))
}
