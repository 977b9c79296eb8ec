// Package layer stores immutable directory trees that sandboxes, snapshots and images share.
//
// A layer is a directory in the format of overlayfs with userxattr. A Chain of layers is a tree. A layer exists while a
// lease lists it or an open Session has pinned it. All work on the files of a tree runs in the program berth-layers, as
// root of a user namespace; package tree implements it.
//
// Layers have no reference counts to repair: the collector searches for leases, and deletes nothing while any is unreadable.
package layer

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/idmap"
)

// DirName is the name of the store's directory, which is beside the sandbox directory of each profile.
const DirName = ".layers"

// The subdirectories of the store.
const (
	layersDir   = "layers"
	sessionsDir = "sessions"
	trashDir    = "trash"
	holdersDir  = "holders"
)

// The entries of a layer's directory.
const (
	treeName  = "fs"
	sideName  = "side"
	usageName = "usage"
	// unsyncedName is a symbolic link to the id of the boot that wrote the layer. It is deleted once the layer is on disk.
	unsyncedName = "unsynced"
)

var (
	// ErrMissing means that a layer is not in the store.
	ErrMissing = errors.New("the layer is missing from the store")
	// ErrDamaged means that the machine went down before all of a layer was on disk.
	ErrDamaged = errors.New("the layer is incomplete, because the machine went down while it was written to disk")
)

// ID names a layer. It is 32 hexadecimal digits.
type ID string

const idByteCount = 16

// NewID returns a random ID.
func NewID() ID {
	var random [idByteCount]byte
	_, _ = rand.Read(random[:]) // it never fails
	return ID(fmt.Sprintf("%x", random))
}

// Validate rejects a malformed ID.
func (id ID) Validate() error {
	if len(id) != 2*idByteCount || strings.Trim(string(id), "0123456789abcdef") != "" {
		return fmt.Errorf("layer id %.80q is not %d hexadecimal digits", id, 2*idByteCount)
	}
	return nil
}

// Chain is a list of layers, lowest first. An empty chain is an empty directory.
type Chain []ID

// CountCommonLayers returns the number of layers with which both chains start.
func CountCommonLayers[Layer comparable](first, second []Layer) (layerCount int) {
	for layerCount < min(len(first), len(second)) && first[layerCount] == second[layerCount] {
		layerCount++
	}
	return layerCount
}

// Store is the layers of all profiles whose sandbox directories have the same parent.
// Any number of goroutines and processes may use it at once, and may be killed at any point.
type Store struct {
	dir         string
	findProgram func(context.Context) (string, error)
	getMapping  func() idmap.Mapping
}

// Open returns the store in sandboxRoot, the absolute path of the parent of each profile's sandbox directory. It does no I/O.
// findProgram returns the path of berth-layers. The store uses the mapping of idmap.DetectMapping.
func Open(sandboxRoot string, findProgram func(context.Context) (string, error)) *Store {
	return &Store{dir: filepath.Join(sandboxRoot, DirName), findProgram: findProgram, getMapping: idmap.DetectMapping}
}

// WithMapping returns the same store, with mapping for its operations. With idmap.NewSingleMapping, for trees whose files all
// belong to the caller, it needs no newuidmap. Layers with such files are valid under every mapping of the caller.
func (s *Store) WithMapping(mapping idmap.Mapping) *Store {
	return &Store{dir: s.dir, findProgram: s.findProgram, getMapping: func() idmap.Mapping { return mapping }}
}

// WithProgram returns the same store, whose Run starts another program that calls Serve.
func (s *Store) WithProgram(findProgram func(context.Context) (string, error)) *Store {
	return &Store{dir: s.dir, findProgram: findProgram, getMapping: s.getMapping}
}

// Mapping returns the id mapping of the store's operations.
func (s *Store) Mapping() idmap.Mapping { return s.getMapping() }

// Dir returns the store's directory, which may not exist.
func (s *Store) Dir() string { return s.dir }

// DeriveID returns the ID of the layer whose content is determined by keys and by the store's mapping.
func (s *Store) DeriveID(keys ...string) ID {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %q", s.Mapping().Key(), keys))
	return ID(fmt.Sprintf("%x", sum[:idByteCount]))
}

// Path returns the root directory of a layer's files.
func (s *Store) Path(id ID) string { return filepath.Join(s.getLayerDir(id), treeName) }

// ListPaths returns the Path of each layer of chain, lowest first.
func (s *Store) ListPaths(chain Chain) []string {
	paths := make([]string, len(chain))
	for index, id := range chain {
		paths[index] = s.Path(id)
	}
	return paths
}

// SideDir returns a directory for the caller's own files about a layer. They count in Size, and are deleted with the layer.
func (s *Store) SideDir(id ID) string { return filepath.Join(s.getLayerDir(id), sideName) }

// HoldersDir returns a directory for leases that belong to no sandbox, such as those of images. They may be at any depth.
func (s *Store) HoldersDir() string { return filepath.Join(s.dir, holdersDir) }

func (s *Store) getLayerDir(id ID) string { return filepath.Join(s.dir, layersDir, string(id)) }

// Size returns the disk space of the layers, counting each once. It walks no tree, and skips a missing layer.
func (s *Store) Size(ids []ID) (byteCount int64) {
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		usage, _ := s.readUsage(id)
		byteCount += usage.AllocatedBytes
		entries, _ := os.ReadDir(s.SideDir(id))
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil {
				byteCount += info.Size()
			}
		}
	}
	return byteCount
}

// NewSizeCache returns a form of [Store.Size] that measures each layer only once, for a list of images that share layers.
func (s *Store) NewSizeCache() func(ids []ID) int64 {
	sizesByID := map[ID]int64{}
	return func(ids []ID) (byteCount int64) {
		for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
			if _, isCached := sizesByID[id]; !isCached {
				sizesByID[id] = s.Size([]ID{id})
			}
			byteCount += sizesByID[id]
		}
		return byteCount
	}
}

// ListLayers returns every layer in the store, leased or not.
func (s *Store) ListLayers() ([]ID, error) {
	names, err := listNames(filepath.Join(s.dir, layersDir))
	var ids []ID
	for _, name := range names {
		if ID(name).Validate() == nil {
			ids = append(ids, ID(name))
		}
	}
	return ids, err
}

// createDirs creates the store's directories.
func (s *Store) createDirs() error {
	for _, name := range []string{layersDir, sessionsDir, trashDir, holdersDir} {
		if err := os.MkdirAll(filepath.Join(s.dir, name), 0o700); err != nil {
			return fmt.Errorf("create the layer store: %w", err)
		}
	}
	return nil
}

// listNames returns the names in dir. A directory that does not exist is empty.
func listNames(dir string) ([]string, error) {
	file, err := os.Open(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return file.Readdirnames(0)
}

// fileLock is a flock on a file or directory. The kernel releases it when its process dies.
type fileLock struct{ file *os.File }

// acquireLock locks path with the flock operation. With LOCK_NB, a lock that is held elsewhere gives unix.EWOULDBLOCK.
func acquireLock(path string, operation int) (fileLock, error) {
	file, err := os.Open(path)
	if err != nil {
		return fileLock{}, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), operation)
	}
	if err != nil {
		_ = file.Close()
		return fileLock{}, fmt.Errorf("lock %s: %w", path, err)
	}
	return fileLock{file}, nil
}

// release unlocks explicitly, since a child between fork and exec shares the descriptor.
func (l fileLock) release() {
	_ = unix.Flock(int(l.file.Fd()), unix.LOCK_UN)
	_ = l.file.Close()
}

// runWithoutCollection runs fn while no collection can delete a layer or a session.
func (s *Store) runWithoutCollection(fn func() error) error {
	lock, err := acquireLock(filepath.Join(s.dir, layersDir), unix.LOCK_SH)
	if errors.Is(err, os.ErrNotExist) {
		if err := s.createDirs(); err != nil {
			return err
		}
		lock, err = acquireLock(filepath.Join(s.dir, layersDir), unix.LOCK_SH)
	}
	if err != nil {
		return err
	}
	defer lock.release()
	return fn()
}
