package kanban

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/filelock"
	"github.com/berth/berth/internal/reserve"
)

// A board's user_version is the number of migrations that it has had. A
// released migration is never edited: add the next, and raise schemaVersion.
//
//go:embed migrations
var migrations embed.FS

const (
	schemaVersion = 3
	// applicationID marks a file as a board. It spells "Brth".
	applicationID = 0x42727468
	// busyTimeout is how long a change waits for other writers.
	busyTimeout = time.Minute
	// maxCheckedFileSize is the size up to which reading the whole file costs too little to notice.
	maxCheckedFileSize = 1 << 20
	// reserveSize is the disk space that a board keeps, to be read and cleared on a full disk.
	reserveSize = 1 << 20
)

// Board is an open board. It is safe for concurrent use.
type Board struct {
	Location
	// Clock gives the time of changes.
	Clock func() time.Time

	mu         sync.Mutex
	conn       *sqlite3.Conn
	statements map[string]*sqlite3.Stmt
	// fatalErr, once set, is the answer to every call.
	fatalErr error
	file     fs.FileInfo
	// onReserve means that only its reserve let the board be opened.
	onReserve bool

	notifyFile *os.File
	changes    changeNotifier
}

// Open opens a board of a state root. An empty name is BERTH_KANBAN_BOARD, else
// the current board. The default board is created on first use; any other must exist.
func Open(root, name string) (*Board, error) {
	location, err := Locate(root, name)
	if err != nil {
		return nil, err
	}
	if !location.exists() && location.Slug != DefaultBoard {
		return nil, location.newNotFoundError()
	}
	return openBoard(location)
}

// OpenDurable is Open for a caller that acknowledges changes to a person or a worker: each commit is on the disk
// before it returns. A dispatcher does without, since it derives its changes again from the board and the workers.
func OpenDurable(root, name string) (*Board, error) {
	b, err := Open(root, name)
	if err != nil {
		return nil, err
	}
	if err := b.conn.Exec("PRAGMA synchronous = FULL"); err != nil {
		return nil, errors.Join(b.wrapError(err), b.Close())
	}
	return b, nil
}

func (l Location) getReservedSpace() reserve.Space {
	return reserve.Space{Dir: l.Dir(), Size: reserveSize}
}

func openBoard(location Location) (*Board, error) {
	b, err := connectBoard(location)
	if errors.Is(err, syscall.ENOSPC) && location.getReservedSpace().ReleaseIfDiskLow() {
		if b, err = connectBoard(location); err == nil {
			b.onReserve = true
			return b, nil
		}
	}
	if err == nil || errors.Is(err, syscall.ENOSPC) {
		location.getReservedSpace().Allocate()
	}
	return b, err
}

// ReleaseReserve lets changes use the board's reserve until done is called. It is for those that free space.
func (b *Board) ReleaseReserve() (done func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	wasOnReserve := b.onReserve
	released := b.getReservedSpace().ReleaseIfDiskLow()
	b.onReserve = false
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.onReserve = wasOnReserve
		if released {
			b.getReservedSpace().Allocate()
		}
	}
}

func connectBoard(location Location) (*Board, error) {
	if err := os.MkdirAll(location.Dir(), 0o700); err != nil {
		return nil, err
	}
	b := &Board{Location: location, Clock: time.Now, statements: map[string]*sqlite3.Stmt{}}
	f, err := os.OpenFile(location.Path(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	b.file, err = f.Stat()
	if err = errors.Join(err, f.Close()); err != nil {
		return nil, err
	}
	if b.notifyFile, err = os.OpenFile(location.getNotifyPath(), os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
		return nil, err
	}
	if b.conn, err = sqlite3.OpenFlags(location.Path(), sqlite3.OPEN_READWRITE); err == nil {
		err = b.prepareDatabase()
	}
	if err != nil {
		err = b.wrapError(err)
		_ = b.Close()
		return nil, err
	}
	return b, nil
}

func (b *Board) prepareDatabase() error {
	if err := b.conn.BusyTimeout(busyTimeout); err != nil {
		return err
	}
	version, err := b.readSchemaVersion()
	if err == nil && b.file.Size() <= maxCheckedFileSize {
		err = b.checkIntegrity(context.Background(), "PRAGMA quick_check(1)")
	}
	if err == nil && version < schemaVersion {
		err = b.migrateSchema()
	}
	if err != nil {
		return err
	}
	if err := b.conn.CreateFunction("contains_words", 2, sqlite3.DETERMINISTIC|sqlite3.DIRECTONLY, containsWords); err != nil {
		return err
	}
	return b.conn.Exec("PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 4000; " +
		"PRAGMA journal_size_limit = 33554432; PRAGMA cache_size = -16000")
}

func (b *Board) readSchemaVersion() (int64, error) {
	return viewValue(context.Background(), b, func(tx *Tx) (int64, error) {
		version := tx.queryNumber("PRAGMA user_version")
		switch {
		case tx.queryNumber("PRAGMA application_id") != applicationID &&
			(version != 0 || tx.queryNumber("SELECT count(*) FROM sqlite_schema") > 0):
			return 0, newRejection(ErrDamaged, "%s is not a Berth board; move it away, or bring in Hermes' boards with `berth import hermes`",
				b.Path())
		case version > schemaVersion:
			return 0, newRejection(ErrConflict, "%s has format %d, and this Berth knows up to %d; upgrade Berth", b.Path(), version, schemaVersion)
		}
		return version, nil
	})
}

// migrateSchema takes a lock of its own, since SQLite does not wait its turn to change the journal's mode.
func (b *Board) migrateSchema() error {
	unlock, err := filelock.Lock(context.Background(), filepath.Join(b.Dir(), "migrate.lock"))
	if err != nil {
		return err
	}
	defer unlock()
	version, err := b.readSchemaVersion()
	if err == nil && version == 0 {
		retry := backoff.Policy{Initial: time.Millisecond, Timeout: busyTimeout}
		retry.WaitUntil(context.Background(), func() bool {
			err = b.conn.Exec("PRAGMA journal_mode = WAL")
			return !errors.Is(err, sqlite3.BUSY)
		})
	}
	if err != nil || version == schemaVersion {
		return err
	}
	return b.Update(context.Background(), func(tx *Tx) error {
		for version++; version <= schemaVersion && tx.err == nil; version++ {
			var script []byte
			if script, tx.err = migrations.ReadFile(fmt.Sprintf("migrations/%d.sql", version)); tx.err == nil {
				tx.err = b.conn.Exec(fmt.Sprintf("%s; PRAGMA application_id = %d; PRAGMA user_version = %d", script, applicationID, version))
			}
		}
		return nil
	})
}

// Check reads the whole file, and reports any damage.
func (b *Board) Check(ctx context.Context) error {
	return b.checkIntegrity(ctx, "PRAGMA integrity_check(1)")
}

func (b *Board) checkIntegrity(ctx context.Context, pragma string) error {
	return b.View(ctx, func(tx *Tx) error {
		if found := tx.queryTexts(pragma); tx.err == nil && found[0] != "ok" {
			tx.err = fmt.Errorf("%w: %s", sqlite3.CORRUPT, found[0])
		}
		return nil
	})
}

// wrapError names the file in a failure. After damage nothing more is written to it.
func (b *Board) wrapError(err error) error {
	switch {
	case errors.As(err, new(requestError)):
		return err
	case errors.Is(err, sqlite3.CORRUPT) || errors.Is(err, sqlite3.NOTADB):
		if b.conn != nil {
			_, _ = b.conn.Config(sqlite3.DBCONFIG_NO_CKPT_ON_CLOSE, true)
		}
		b.fatalErr = newRejection(ErrDamaged, "the board's file %s is damaged (%v); restore it from a backup, or move it to start an empty board",
			b.Path(), err)
		return b.fatalErr
	case errors.Is(err, sqlite3.FULL) || errors.Is(err, sqlite3.IOERR) && isDiskFull(b.Dir()):
		return newRejection(syscall.ENOSPC, "the disk that holds %s is full; free some space, and try again", b.Path())
	}
	return newRejection(err, "%s: %v", b.Path(), err)
}

// isDiskFull is asked because SQLite gives no cause when it cannot grow its shared index.
func isDiskFull(dir string) bool {
	const indexBytes = 32 << 10
	return reserve.GetFreeBytes(dir) < indexBytes
}

// IsOutdated reports whether the board must be opened again: its file was found
// damaged, or has been removed or replaced.
func (b *Board) IsOutdated() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	current, err := os.Stat(b.Path())
	return b.fatalErr != nil || err != nil || !os.SameFile(current, b.file)
}

// Close ends the use of the board, and any WaitForEvents.
func (b *Board) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fatalErr = cmp.Or(b.fatalErr, fmt.Errorf("board %s: %w", b.Slug, fs.ErrClosed))
	b.changes.stop()
	for _, stmt := range b.statements {
		_ = stmt.Close()
	}
	clear(b.statements)
	_ = b.notifyFile.Close()
	if b.onReserve {
		defer b.getReservedSpace().Allocate()
	}
	return b.conn.Close()
}

// The board's settings.
const (
	// SettingName and SettingDescription are only shown.
	SettingName        = "name"
	SettingDescription = "description"
	// SettingWorkdir is the repository of a worktree task that names none.
	SettingWorkdir = "default_workdir"
)

// GetSetting returns one of the board's settings, or "".
func (tx *Tx) GetSetting(name string) string {
	return cmp.Or(tx.queryTexts("SELECT value FROM settings WHERE name = ?", name)...)
}

// SetSetting changes one of the board's settings.
func (b *Board) SetSetting(ctx context.Context, name, value string) error {
	if err := checkText(name, value, maxLine); err != nil {
		return err
	}
	return b.Update(ctx, func(tx *Tx) error { tx.exec("REPLACE INTO settings VALUES (?, ?)", name, value); return nil })
}
