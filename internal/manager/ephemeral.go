package manager

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/sandbox/store"
)

// An ephemeral sandbox has its server's owner ID as an annotation, from the first write of its record. The server locks a file
// that is named for that ID, so another server can tell that it was killed. An owner ID is CLIENT_PID-RANDOM.
const ownerAnnotation = store.OwnerAnnotation

// ephemeralOwner is a server's claim on its ephemeral sandboxes.
type ephemeralOwner struct {
	// creationLock is read-locked during each creation, so that a purge waits for those in progress.
	creationLock sync.RWMutex
	isClosed     bool
	// purgeLock makes PurgeEphemeral wait for PurgeOrphans.
	purgeLock sync.Mutex

	fileLock sync.Mutex
	// file is nil until the first creation.
	file *flock.Flock
	id   string
}

// parentPID is read at the start, since it changes when the parent exits.
var parentPID = os.Getppid()

// getClientPID returns the process that may use the server's sandboxes after the server is killed: an SDK starts another.
func (m *Manager) getClientPID() int {
	if m.isTrusted {
		return parentPID
	}
	return os.Getpid()
}

func (m *Manager) getOwnersDir() string { return filepath.Join(m.home.Dir(), "serve", "owners") }

// ensureOwnerID returns the server's owner ID, and needs creationLock. The ID's file is locked before it has its name.
func (m *Manager) ensureOwnerID() (string, error) {
	owner := &m.ephemeral
	owner.fileLock.Lock()
	defer owner.fileLock.Unlock()
	if owner.isClosed {
		return "", berth.ErrClosed
	}
	if owner.file != nil {
		return owner.id, nil
	}
	if err := os.MkdirAll(m.getOwnersDir(), 0o700); err != nil {
		return "", err
	}
	id := strconv.Itoa(m.getClientPID()) + "-" + rand.Text()
	file := flock.New(filepath.Join(m.getOwnersDir(), "."+id))
	if err := file.Lock(); err != nil {
		return "", fmt.Errorf("lock %s: %w", file.Path(), err)
	}
	if err := os.Rename(file.Path(), filepath.Join(m.getOwnersDir(), id)); err != nil {
		return "", errors.Join(err, file.Close())
	}
	owner.file = file
	owner.id = id
	return id, nil
}

// beginEphemeral returns the annotations of a new ephemeral sandbox. end must follow its creation.
func (m *Manager) beginEphemeral() (annotations map[string]string, end func(), err error) {
	m.ephemeral.creationLock.RLock()
	id, err := m.ensureOwnerID()
	if err != nil {
		m.ephemeral.creationLock.RUnlock()
		return nil, nil, err
	}
	return map[string]string{ownerAnnotation: id}, m.ephemeral.creationLock.RUnlock, nil
}

// movePersistentFiles frees the task that options select, so that the purge of an ephemeral sandbox cannot delete what `rm` has kept.
func movePersistentFiles(ctx context.Context, options berth.Options) error {
	client, err := sandbox.LoadClient(sandbox.Options(options), sandbox.ExistingOnly)
	if err != nil {
		return err
	}
	_, err = client.Operations().FreeTask(ctx)
	return err
}

// discardIfCancelled purges new ephemeral sandboxes if their request has ended, since its caller then has no handle to close.
func discardIfCancelled(requestCtx context.Context, clients ...*berth.Sandbox) error {
	err := requestCtx.Err()
	if err == nil {
		return nil
	}
	for _, client := range clients {
		removeErr := client.Remove(context.WithoutCancel(requestCtx), berth.RemoveOptions{Purge: true})
		err = errors.Join(err, removeErr, client.Close())
	}
	return err
}

func getAddress(client *berth.Sandbox) Address {
	return Address{Task: client.Task(), Mount: client.ProjectDir()}
}

// PurgeOrphans purges the ephemeral sandboxes of killed servers whose clients have exited too.
func (m *Manager) PurgeOrphans() error { return m.purgeUnlockedOwners(0) }

// PurgeEphemeral waits for the ephemeral sandboxes that are being created, and rejects further ones.
// It purges them, those of the killed servers of the same client, and what PurgeOrphans does.
func (m *Manager) PurgeEphemeral() error {
	m.ephemeral.creationLock.Lock()
	defer m.ephemeral.creationLock.Unlock()
	m.ephemeral.isClosed = true
	if m.ephemeral.file == nil {
		return m.purgeUnlockedOwners(m.getClientPID())
	}
	defer func() { _ = m.ephemeral.file.Close() }() // it was only locked
	return m.purgeUnlockedOwners(m.getClientPID(), m.ephemeral.id)
}

// purgeUnlockedOwners purges the sandboxes of ownerIDs, and those of each killed server whose client is clientPID or has exited.
func (m *Manager) purgeUnlockedOwners(clientPID int, ownerIDs ...string) error {
	m.ephemeral.purgeLock.Lock()
	defer m.ephemeral.purgeLock.Unlock()
	entries, _ := os.ReadDir(m.getOwnersDir()) // it is absent until a server has had an ephemeral sandbox
	for _, entry := range entries {
		pidText, _, _ := strings.Cut(entry.Name(), "-")
		pid, err := strconv.Atoi(pidText)
		if err != nil || pid != clientPID && syscall.Kill(pid, 0) == nil {
			continue
		}
		file := flock.New(filepath.Join(m.getOwnersDir(), entry.Name()), flock.SetFlag(os.O_RDONLY))
		if isLocked, _ := file.TryLock(); isLocked { // otherwise its server runs, or another has purged it
			defer func() { _ = file.Close() }() //nolint:gocritic // the lock is held until the purge ends
			ownerIDs = append(ownerIDs, entry.Name())
		}
	}
	if len(ownerIDs) == 0 {
		return nil
	}
	return m.purgeOwners(ownerIDs)
}

// purgeOwners purges the sandboxes of ownerIDs. After a failure their files remain, so that a later server tries again.
func (m *Manager) purgeOwners(ownerIDs []string) error {
	profile, err := sandbox.LoadProfile(m.getProfileOptions())
	if err != nil {
		return err
	}
	selection, err := profile.SelectAnnotated(ownerAnnotation, ownerIDs)
	for _, result := range selection.Run(context.Background(), sandbox.Operations.RemoveWithFiles) {
		if result.Err != nil && !errors.Is(result.Err, berth.ErrNoSandbox) {
			err = errors.Join(err, fmt.Errorf("purge the sandbox %.200q: %w", result.Task, result.Err))
		}
	}
	if err != nil {
		return err
	}
	for _, id := range ownerIDs {
		if err := os.Remove(filepath.Join(m.getOwnersDir(), id)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
