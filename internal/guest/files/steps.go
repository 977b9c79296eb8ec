package files

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/berth/berth/internal/guest/files/journal"
	"github.com/berth/berth/internal/wire"
)

// step is one change on disk.
type step struct {
	action        string
	path, from    string
	before, after string
}

// applySteps applies all the steps or none. If the guest is killed, the next one rolls them back.
func (c *call) applySteps(steps []step) error {
	if len(steps) == 0 {
		return nil
	}
	if len(steps) == 1 && steps[0].action != wire.FileMoved { // which is atomic without an undo log
		if err := c.applyAtomicStep(steps[0]); err != nil {
			return fmt.Errorf("no file was changed: %w", err)
		}
		return nil
	}
	transaction, err := c.journal.Begin()
	if err != nil {
		return fmt.Errorf("no file was changed: %w", err)
	}
	for _, s := range steps {
		if err = c.applyStep(transaction, s); err != nil {
			break
		}
	}
	if err == nil {
		err = transaction.Commit()
	}
	if err == nil {
		return nil
	}
	if rollbackErr := transaction.Rollback(); rollbackErr != nil {
		return fmt.Errorf("%w; and the changes before it could not all be rolled back: %w", err, rollbackErr)
	}
	return fmt.Errorf("no file was changed: %w", err)
}

func (c *call) applyAtomicStep(s step) error {
	if s.action == wire.FileDeleted {
		return wrapWriteError(s.path, os.Remove(s.path))
	}
	return c.replaceFile(s.path, s.after, func(*tempFile) error { return nil })
}

func (c *call) applyStep(transaction *journal.Transaction, s step) error {
	switch s.action {
	case wire.FileDeleted:
		return wrapWriteError(s.path, transaction.Delete(s.path))
	case wire.FileUpdated:
		return c.replaceFile(s.path, s.after, func(temp *tempFile) error {
			return transaction.PrepareUpdate(temp.Path, s.before, s.after, temp.inPlace)
		})
	}
	if err := transaction.MakeDirs(filepath.Dir(s.path)); err != nil {
		return wrapWriteError(s.path, err)
	}
	if s.action == wire.FileMoved {
		return wrapWriteError(s.from, transaction.Move(s.from, s.path))
	}
	return c.replaceFile(s.path, s.after, func(temp *tempFile) error { return transaction.PrepareCreate(temp.Path, s.after) })
}

// replaceFile writes a whole file. It calls beforeCommit once content is written, and before anyone can see it.
func (c *call) replaceFile(path, content string, beforeCommit func(*tempFile) error) error {
	path, old, err := followSymlinks(path)
	if err != nil {
		return err
	}
	temp, err := c.createTempFile(path, old)
	if err != nil {
		return err
	}
	defer temp.discard()
	_, writeErr := io.WriteString(temp, content)
	closeErr := temp.finish(0, time.Time{})
	if err := cmp.Or(writeErr, closeErr); err != nil {
		return err
	}
	if err := beforeCommit(temp); err != nil {
		return err
	}
	return temp.commit()
}
