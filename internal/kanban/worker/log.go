package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// StartLog returns where a new run starts in the task's log. A log that has
// reached rotateAt bytes is rotated first.
func (w *Worker) StartLog(rotateAt, backups int) (offset int64, err error) {
	path := w.Board.LogPath(w.Task.ID)
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0, nil
	case err != nil:
		return 0, err
	case rotateAt == 0 || info.Size() < int64(rotateAt):
		return info.Size(), nil
	case backups == 0:
		return 0, os.Remove(path)
	}
	for n := min(backups, 100); n > 1; n-- {
		_ = os.Rename(fmt.Sprint(path, ".", n-1), fmt.Sprint(path, ".", n))
	}
	return 0, os.Rename(path, path+".1")
}

// SaveLog copies the log of a worker that has exited into the task's.
func (w *Worker) SaveLog(ctx context.Context) error {
	s, job, err := w.findJob(ctx)
	if err != nil {
		return ignoreUnavailable(err)
	}
	log, err := s.JobLog(ctx, job.ID, 0, 0)
	if err != nil {
		return err
	}
	if job.Dropped > 0 {
		log.Text = fmt.Sprintf("[%d bytes of this run's output were dropped]\n%s", job.Dropped, log.Text)
	}
	path := w.Board.LogPath(w.Task.ID)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	size, err := f.Seek(0, io.SeekEnd)
	if err == nil { // at the run's own offset, so that a second copy replaces the first
		_, err = f.WriteAt([]byte(log.Text), min(size, w.Run.LogOffset))
	}
	return errors.Join(err, f.Close())
}

// readLog copies what a live worker has printed from an offset on, with follow
// until it ends, and returns the offset after that.
func (w *Worker) readLog(ctx context.Context, offset int64, to io.Writer, follow bool) (int64, error) {
	s, job, err := w.findJob(ctx)
	if err != nil {
		return offset, err
	}
	if follow {
		out := &countingWriter{Writer: to}
		log, err := s.FollowJob(ctx, job.ID, offset, out)
		return max(log.Next, offset+out.n), err
	}
	log, err := s.JobLog(ctx, job.ID, offset, 0)
	if err != nil {
		return offset, err
	}
	_, err = io.WriteString(to, log.Text)
	return log.Next, err
}

type countingWriter struct {
	io.Writer
	n int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	c.n += int64(len(p))
	return c.Writer.Write(p)
}
