package layer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/detach"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/idmap"
)

// The store has three locks, each on one of its directories:
//   - layersDir is shared by whatever adds a reference, and exclusive while a collector decides what is garbage.
//   - trashDir is held by the one collector that runs.
//   - sessionsDir is held by the one background collector that waits for its turn, so that a burst of deletions starts few processes.

// collectCommand is the first argument of berth-layers as a background collector. The second is the argument of Open.
const collectCommand = "collect"

// Garbage is the layers that nothing references.
type Garbage struct {
	Layers []ID
	// ByteCount is their disk space.
	ByteCount int64
}

// FindGarbage returns what Collect would delete.
func (s *Store) FindGarbage() (Garbage, error) {
	ids, err := s.ListLayers()
	if err == nil {
		ids, err = s.filterUnreferenced(ids)
	}
	return Garbage{Layers: ids, ByteCount: s.Size(ids)}, err
}

// filterUnreferenced returns the candidates that no open session and no lease lists.
func (s *Store) filterUnreferenced(candidates []ID) ([]ID, error) {
	if len(candidates) == 0 {
		return nil, nil
	}
	// Pins come first, because a session leases its layers before it ends.
	isReferenced := map[ID]bool{}
	sessions, err := os.ReadDir(filepath.Join(s.dir, sessionsDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the sessions of the layer store: %w", err)
	}
	for _, session := range sessions {
		dir := filepath.Join(s.dir, sessionsDir, session.Name())
		if !session.IsDir() || isUnlocked(dir) {
			continue
		}
		pins, err := os.ReadFile(filepath.Join(dir, pinsName))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("read pinned layers: %w", err)
		}
		for id := range strings.FieldsSeq(string(pins)) {
			isReferenced[ID(id)] = true
		}
	}
	leases, err := s.ListLeases()
	if err != nil {
		return nil, fmt.Errorf("no layer is deleted while a lease is unreadable: %w", err)
	}
	for _, lease := range leases {
		for _, id := range lease.Layers {
			isReferenced[id] = true
		}
	}
	return slices.DeleteFunc(candidates, func(id ID) bool { return isReferenced[id] }), nil
}

// isUnlocked reports whether path exists and no process has locked it exclusively.
func isUnlocked(path string) bool {
	lock, err := acquireLock(path, unix.LOCK_SH|unix.LOCK_NB)
	if err == nil {
		lock.release()
	}
	return err == nil
}

// Collect deletes the layers that nothing references, the files of ended sessions, and the trash, and returns those layers.
// It first waits for a collection that is running.
func (s *Store) Collect(ctx context.Context) (Garbage, error) {
	return s.collect(ctx, func() {})
}

// collect is Collect. It calls onStart when its turn has come.
func (s *Store) collect(ctx context.Context, onStart func()) (Garbage, error) {
	lock, err := acquireLock(filepath.Join(s.dir, trashDir), unix.LOCK_EX)
	if errors.Is(err, fs.ErrNotExist) {
		return Garbage{}, nil
	}
	if err != nil {
		return Garbage{}, err
	}
	defer lock.release()
	onStart()
	// The first search blocks nobody, and usually finds nothing. The second is exact except for a holder that is
	// renamed while it runs, which the first has seen.
	garbage, searchErr := s.FindGarbage()
	garbage, moveErr := s.moveGarbageToTrash(garbage.Layers)
	return garbage, errors.Join(searchErr, moveErr, s.emptyTrash(ctx))
}

// moveGarbageToTrash moves ended sessions, and the candidates that are still unreferenced, to the trash.
func (s *Store) moveGarbageToTrash(candidates []ID) (Garbage, error) {
	lock, err := acquireLock(filepath.Join(s.dir, layersDir), unix.LOCK_EX)
	if err != nil {
		return Garbage{}, err
	}
	defer lock.release()
	ids, searchErr := s.filterUnreferenced(candidates)
	garbage := Garbage{Layers: ids, ByteCount: s.Size(ids)}
	sessionNames, listErr := listNames(filepath.Join(s.dir, sessionsDir))
	var paths []string
	for _, id := range ids {
		paths = append(paths, s.getLayerDir(id))
	}
	for _, name := range sessionNames {
		if path := filepath.Join(s.dir, sessionsDir, name); isUnlocked(path) {
			paths = append(paths, path)
		}
	}
	errs := []error{searchErr, listErr}
	for _, path := range paths {
		errs = append(errs, s.moveToTrash(path))
	}
	return garbage, errors.Join(errs...)
}

// moveToTrash renames path into the trash, if it exists.
func (s *Store) moveToTrash(path string) error {
	err := os.Rename(path, s.newTrashPath())
	if _, statErr := os.Lstat(path); err != nil && !errors.Is(statErr, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (s *Store) newTrashPath() string { return filepath.Join(s.dir, trashDir, string(NewID())) }

func (s *Store) emptyTrash(ctx context.Context) error {
	names, err := listNames(filepath.Join(s.dir, trashDir))
	if err != nil || len(names) == 0 {
		return err
	}
	for index, name := range names {
		names[index] = filepath.Join(s.dir, trashDir, name)
	}
	return s.Remove(ctx, names...)
}

// Remove deletes the trees at paths before it returns, whatever their modes, and whichever of the caller's ids own them.
func (s *Store) Remove(ctx context.Context, paths ...string) error {
	err := s.WithMapping(idmap.DetectMapping()).Run(ctx, Call{Operation: OperationRemove, Request: paths})
	if err == nil || ctx.Err() != nil {
		return err
	}
	// Without user namespaces, the caller can still delete its own files.
	for _, path := range paths {
		if fstree.Remove(path) != nil {
			return err
		}
	}
	return nil
}

// Discard renames each of paths that exists into the trash, and starts a collection, which outlives this process.
// A path that cannot be renamed, as on another file system, is deleted before Discard returns.
func (s *Store) Discard(ctx context.Context, paths ...string) error {
	paths = slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		_, err := os.Lstat(path)
		return errors.Is(err, fs.ErrNotExist)
	})
	if len(paths) == 0 {
		return nil
	}
	defer s.StartCollection(ctx)
	_ = s.createDirs() // without a trash directory, the renames fail
	for _, path := range paths {
		if s.WithMapping(idmap.DetectMapping()).Rename(ctx, path, s.newTrashPath()) != nil {
			if err := s.Remove(ctx, path); err != nil {
				return err
			}
		}
	}
	return nil
}

// StartCollection runs Collect in a process that outlives this one. If that cannot start, the next collection does its work.
func (s *Store) StartCollection(ctx context.Context) {
	queueLock, err := acquireLock(filepath.Join(s.dir, sessionsDir), unix.LOCK_EX|unix.LOCK_NB)
	if err != nil { // there is no store, or a collector is waiting and has not yet searched
		return
	}
	defer func() { _ = queueLock.file.Close() }() // the child keeps the lock
	program, err := s.findProgram(ctx)
	if err != nil {
		return
	}
	cmd := &exec.Cmd{
		Path: program, Args: []string{programName, collectCommand, filepath.Dir(s.dir)}, ExtraFiles: []*os.File{queueLock.file},
		Env: []string{"PATH=" + os.Getenv("PATH"), "USER=" + os.Getenv("USER"), "HOME=" + os.Getenv("HOME")}, // for idmap.DetectMapping
	}
	_ = detach.Start(cmd)
}

// runCollector is the process that StartCollection starts. After the collection it flushes new layers to disk.
func (s *Store) runCollector(ctx context.Context) error {
	queueLock := fileLock{detach.OpenExtraFile(0, "queue lock")}
	_, collectErr := s.collect(ctx, queueLock.release)
	return errors.Join(collectErr, s.syncLayers())
}
