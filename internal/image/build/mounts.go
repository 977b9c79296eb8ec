package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth/internal/image/build/plan"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire"
)

const (
	// contentName is what a mount shows. It lies in a directory that belongs to the caller, whoever comes to own the content.
	contentName = "content"
	// lockPollInterval is how often a step tries to lock a cache mount that another is using.
	lockPollInterval = 20 * time.Millisecond
)

// mountSet holds the mounts of one RUN. It must be released.
type mountSet struct {
	*builder
	entries    []wire.Entry
	cacheLocks []*flock.Flock
	// scratchDirs hold the copies that bind mounts show.
	scratchDirs []string
}

// prepare sets m.entries. sources has an element for each of run.Mounts.
func (m *mountSet) prepare(ctx context.Context, run *plan.Run, sources []*source, base layer.Chain) error {
	if run.Script != nil {
		if err := m.addScript(run.Script); err != nil {
			return err
		}
	}
	if len(run.Mounts) == 0 {
		return nil
	}
	// The jail follows no symbolic link in a target.
	request := plan.PathsRequest{BaseDirs: m.layers.ListPaths(base)}
	for _, mount := range run.Mounts {
		request.Paths = append(request.Paths, mount.Target)
	}
	var targets []string
	if err := m.runOperation(ctx, layer.Call{Operation: plan.OperationResolve, Request: request, Result: &targets}); err != nil {
		return err
	}
	if err := m.lockCaches(ctx, run.Mounts, sources); err != nil {
		return err
	}
	for index, mount := range run.Mounts {
		entry, err := m.createEntry(ctx, mount, sources[index])
		if err == nil && targets[index] == "/" {
			err = errors.New("it is a symbolic link to /")
		}
		if err != nil {
			return fmt.Errorf("mount %s: %w", mount.Target, err)
		}
		entry.Target = targets[index]
		entry.ReadOnly = mount.ReadOnly
		m.entries = append(m.entries, entry)
	}
	return nil
}

func (m *mountSet) release(ctx context.Context) {
	for _, lock := range m.cacheLocks {
		_ = lock.Close()
	}
	_ = m.layers.Discard(context.WithoutCancel(ctx), m.scratchDirs...) // or they are deleted after the session
}

func (m *mountSet) addScript(script *plan.InlineFile) error {
	dir, err := m.session.CreateScratchDir()
	if err != nil {
		return err
	}
	scriptPath := filepath.Join(dir, contentName)
	if err := os.WriteFile(scriptPath, script.Content, 0o600); err != nil {
		return err
	}
	target := path.Join(plan.ScriptDir, script.Name)
	m.entries = append(m.entries, wire.Entry{Kind: wire.Bind, Source: scriptPath, Target: target, ReadOnly: true})
	return os.Chmod(scriptPath, 0o755) //nolint:gosec // any user of the image may run it
}

func (m *mountSet) createEntry(ctx context.Context, mount plan.Mount, files *source) (wire.Entry, error) {
	if mount.Type == plan.MountTmpfs {
		entry := wire.Entry{Kind: wire.Tmpfs, Source: "mode=1777"}
		if size := cmp.Or(mount.Size, int64(m.Spec.Limits.MemoryMB)<<20); size > 0 {
			entry.Source += fmt.Sprint(" size=", size)
		}
		return entry, nil
	}
	cacheDir := m.getCacheMountDir(mount, files)
	cacheEntry := wire.Entry{Kind: wire.Bind, Source: filepath.Join(cacheDir, contentName)}
	if _, err := os.Lstat(cacheDir); mount.Type == plan.MountCache && err == nil {
		markUsed(cacheDir)
		return cacheEntry, nil
	}
	scratchDir, err := m.session.CreateScratchDir()
	if err != nil {
		return wire.Entry{}, err
	}
	m.scratchDirs = append(m.scratchDirs, scratchDir)
	destination := plan.Destination{Path: "/" + contentName, CopyTopDir: true}
	if files == nil {
		destination = plan.Destination{Path: "/" + contentName, CreateDir: true, Owner: mount.Owner, Mode: mount.Mode}
	}
	if _, err := m.writeFiles(ctx, plan.WriteRequest{OutputDir: scratchDir, Destination: destination}, files.writeTo); err != nil {
		return wire.Entry{}, err
	}
	if mount.Type == plan.MountBind {
		return wire.Entry{Kind: wire.Bind, Source: filepath.Join(scratchDir, contentName)}, nil
	}
	if err := os.Rename(scratchDir, cacheDir); err != nil && !errors.Is(err, fs.ErrExist) { // a concurrent build may be first
		return wire.Entry{}, err
	}
	return cacheEntry, nil
}

func (m *mountSet) getCacheMountDir(mount plan.Mount, files *source) string {
	return filepath.Join(getCacheDir(m.layers, mountsDir), m.cache.computeKey(mount.CacheID, mount.Owner, mount.Mode, files.getDigest()))
}

// lockCaches locks the cache mounts among mounts, in an order that all builds share. A shared lock keeps only pruning out.
func (m *mountSet) lockCaches(ctx context.Context, mounts []plan.Mount, sources []*source) error {
	isExclusiveByDir := map[string]bool{}
	for index, mount := range mounts {
		if mount.Type == plan.MountCache {
			dir := m.getCacheMountDir(mount, sources[index])
			isExclusiveByDir[dir] = isExclusiveByDir[dir] || mount.IsExclusive
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(isExclusiveByDir)) {
		if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
			return fmt.Errorf("create the build cache: %w", err)
		}
		lock := flock.New(dir + lockSuffix)
		m.cacheLocks = append(m.cacheLocks, lock)
		acquireLock := lock.TryRLockContext
		if isExclusiveByDir[dir] {
			acquireLock = lock.TryLockContext
		}
		if _, err := acquireLock(ctx, lockPollInterval); err != nil {
			return fmt.Errorf("lock a cache mount: %w", err)
		}
	}
	return nil
}
