package store

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/berth/berth/internal/filelock"
)

// Slots is a profile's table of the sandboxes that are starting, with its lock held. They count towards
// terminal.max_sandboxes before an engine reports them. Each reservation is a locked file, so it ends with its process.
type Slots struct {
	baseDir string
	// dir has a file for each reservation.
	dir    string
	unlock func()
}

// LockSlots waits for the lock of the profile's table. The caller must call Unlock.
func (id Identity) LockSlots() (Slots, error) {
	dir := filepath.Join(id.Home.CacheDir(), "slots-"+hashParts(id.BaseDir))
	unlock, err := filelock.LockDir(context.Background(), dir)
	if err != nil {
		return Slots{}, err
	}
	return Slots{baseDir: id.BaseDir, dir: dir, unlock: unlock}, nil
}

// Unlock releases the table. Reservations outlast it.
func (s Slots) Unlock() { s.unlock() }

// CountDirectories returns an upper bound on the number of the profile's records, without reading one.
func (s Slots) CountDirectories() int { return len(listSandboxDirs(s.baseDir)) }

// ListReserved returns the set of the directories of the sandboxes that are starting.
func (s Slots) ListReserved() (map[string]bool, error) {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, fmt.Errorf("list the starting sandboxes: %w", err)
	}
	reserved := map[string]bool{}
	for _, entry := range entries {
		for dir := range strings.FieldsFuncSeq(readReservation(filepath.Join(s.dir, entry.Name())), isSeparator) {
			reserved[dir] = true
		}
	}
	return reserved, nil
}

func isSeparator(c rune) bool { return c == 0 }

// readReservation returns the content of a reservation that is in force. It deletes one whose process was killed.
func readReservation(path string) string {
	file, err := os.Open(path) //nolint:gosec // it is in Berth's cache
	if err != nil {
		return "" // it has been released
	}
	defer func() { _ = file.Close() }()
	if syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil {
		_ = os.Remove(path)
		return ""
	}
	content, _ := io.ReadAll(file)
	return string(content)
}

// Reserve adds the sandboxes with the directories dirs to the table, until release is called.
func (s Slots) Reserve(dirs []string) (release func(), err error) {
	file, err := os.CreateTemp(s.dir, "")
	if err != nil {
		return nil, fmt.Errorf("reserve a sandbox: %w", err)
	}
	release = func() {
		_ = os.Remove(file.Name())
		_ = file.Close()
	}
	if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err == nil {
		_, err = file.WriteString(strings.Join(dirs, "\x00"))
	}
	if err != nil {
		release()
		return nil, fmt.Errorf("reserve a sandbox in %s: %w", file.Name(), err)
	}
	return release, nil
}
