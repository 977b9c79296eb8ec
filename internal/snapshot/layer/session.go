package layer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// pinsName is the file in a session's directory that lists its pinned layers, each on a line.
const pinsName = "pins"

// Session creates layers, and keeps the layers that it creates or pins in the store until Close or the end of the process.
// Lease them before that. Its methods may be called concurrently.
type Session struct {
	store *Store
	dir   string
	lock  fileLock
	pins  *os.File
	// needsCollection is set once the session has created files, which may be garbage and are not yet on disk.
	needsCollection atomic.Bool
}

// NewSession starts a session, and creates the store if necessary.
func (s *Store) NewSession() (*Session, error) {
	session := &Session{store: s, dir: filepath.Join(s.dir, sessionsDir, string(NewID()))}
	if err := s.createDirs(); err != nil {
		return nil, err
	}
	err := s.runWithoutCollection(func() (err error) {
		if err := os.Mkdir(session.dir, 0o700); err != nil {
			return err
		}
		if session.lock, err = acquireLock(session.dir, unix.LOCK_EX); err != nil {
			return err
		}
		session.pins, err = os.OpenFile(filepath.Join(session.dir, pinsName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			session.lock.release()
		}
		return err
	})
	if err != nil {
		_ = os.Remove(session.dir)
		return nil, fmt.Errorf("start a session in the layer store: %w", err)
	}
	return session, nil
}

// Close ends the session. Its scratch files and its unleased layers are deleted in the background.
func (s *Session) Close() {
	_ = s.pins.Close()
	_ = os.Remove(s.pins.Name())
	_ = os.Remove(s.dir) // the collector deletes one that is not empty
	s.lock.release()
	if s.needsCollection.Load() {
		s.store.StartCollection(context.Background())
	}
}

// Pin keeps ids in the store for the rest of the session. It fails as Store.Verify does.
func (s *Session) Pin(ctx context.Context, ids ...ID) error {
	return s.store.runWithoutCollection(func() error {
		if err := s.store.Verify(ctx, ids...); err != nil {
			return err
		}
		return s.appendPins(ids...)
	})
}

func (s *Session) appendPins(ids ...ID) error {
	var lines []byte
	for _, id := range ids {
		lines = fmt.Appendf(lines, "\n%s\n", id) // the first newline ends a line that a full disk has truncated
	}
	if _, err := s.pins.Write(lines); err != nil {
		return fmt.Errorf("pin layers: %w", err)
	}
	return nil
}

// CreateScratchDir returns a new directory on the store's file system. It is deleted after the session, whoever owns its files.
func (s *Session) CreateScratchDir() (string, error) {
	s.needsCollection.Store(true)
	return os.MkdirTemp(s.dir, "")
}

// Draft is a layer that is being written.
type Draft struct {
	// TreeDir becomes Store.Path. It starts empty, with mode 0755.
	TreeDir string
	// SideDir becomes Store.SideDir.
	SideDir string
}

func (d Draft) getDir() string { return filepath.Dir(d.TreeDir) }

// NewDraft returns an empty draft. One that is not committed is deleted after the session.
func (s *Session) NewDraft() (Draft, error) {
	dir, err := s.CreateScratchDir()
	draft := Draft{TreeDir: filepath.Join(dir, treeName), SideDir: filepath.Join(dir, sideName)}
	if err == nil {
		err = os.Mkdir(draft.SideDir, 0o700)
	}
	if err == nil {
		err = os.Mkdir(draft.TreeDir, 0o700)
	}
	if err == nil {
		// These undo the umask, and a group that a set-group-ID ancestor has passed down.
		err = errors.Join(os.Chown(draft.TreeDir, -1, os.Getegid()), os.Chmod(draft.TreeDir, 0o755))
	}
	if err != nil {
		return Draft{}, fmt.Errorf("create a layer: %w", err)
	}
	return draft, nil
}

// Commit atomically makes draft the layer id, and pins it. If the store already has that layer, it keeps that one.
func (s *Session) Commit(ctx context.Context, draft Draft, id ID) error {
	usage, err := s.store.Measure(ctx, draft.TreeDir)
	if err != nil {
		return err
	}
	return s.commitMeasured(ctx, draft, id, usage)
}

func (s *Session) commitMeasured(ctx context.Context, draft Draft, id ID, usage Usage) error {
	err := s.store.runWithoutCollection(func() error {
		if err := s.appendPins(id); err != nil {
			return err
		}
		switch err := s.store.Verify(ctx, id); {
		case errors.Is(err, ErrDamaged):
			if err := s.store.moveToTrash(s.store.getLayerDir(id)); err != nil {
				return err
			}
		case !errors.Is(err, ErrMissing):
			return err
		}
		if err := writeMetadata(draft.getDir(), usage); err != nil {
			return err
		}
		if err := os.Rename(draft.getDir(), s.store.getLayerDir(id)); !errors.Is(err, os.ErrExist) {
			return err
		}
		return nil
	})
	if err != nil {
		return s.abortDraft(ctx, draft, fmt.Errorf("commit layer %s: %w", id, err))
	}
	return nil
}

// abortDraft returns the error for a draft that failed with cause. On a full disk it first deletes the draft.
func (s *Session) abortDraft(ctx context.Context, draft Draft, cause error) error {
	if !errors.Is(cause, syscall.ENOSPC) && !errors.Is(cause, syscall.EDQUOT) {
		return cause
	}
	_ = s.store.Remove(ctx, draft.getDir()) // or the collector does
	return fmt.Errorf("the disk of %s is full; `berth prune` frees disk space: %w", s.store.dir, cause)
}

// Create pins the layer id. If the store lacks it, Create calls fill on a new draft and commits that.
// Concurrent creators of one id wait for the first, and do not repeat its work.
func (s *Session) Create(ctx context.Context, id ID, fill func(Draft) error) error {
	const pollInterval = 5 * time.Millisecond
	isAbsent := func(err error) bool { return errors.Is(err, ErrMissing) || errors.Is(err, ErrDamaged) }
	if err := s.Pin(ctx, id); !isAbsent(err) {
		return err
	}
	// The lock only saves work, so it is harmless that it can be deleted while another creator waits.
	lock := flock.New(filepath.Join(s.store.dir, sessionsDir, string(id)+".lock"))
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		return fmt.Errorf("wait for the creator of layer %s: %w", id, err)
	}
	defer func() {
		_ = os.Remove(lock.Path())
		_ = lock.Close()
	}()
	if err := s.Pin(ctx, id); !isAbsent(err) {
		return err
	}
	draft, err := s.NewDraft()
	if err != nil {
		return err
	}
	if err := fill(draft); err != nil {
		return s.abortDraft(ctx, draft, err)
	}
	return s.Commit(ctx, draft, id)
}

// Adopt renames upperDir, the upper directory of an overlay that is no longer in use, into a new pinned layer.
// It must be on the store's file system. A kill before the layer is leased loses its files, so use Save for a user's data.
func (s *Session) Adopt(ctx context.Context, upperDir string) (ID, error) {
	draft, err := s.NewDraft()
	if err != nil {
		return "", err
	}
	if err := s.store.Rename(ctx, upperDir, draft.TreeDir); err != nil {
		return "", err
	}
	id := NewID()
	return id, s.Commit(ctx, draft, id)
}
