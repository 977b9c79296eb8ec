package sandbox

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/sandbox/store"
)

// SeedWorkspace gives a task the files that its first sandbox finds in /workspace and the
// home directory, on a backend that keeps those on this machine. fill writes them to two
// empty directories. A task that has a sandbox or persistent files is left alone, and the
// error is fs.ErrExist.
func (o Operations) SeedWorkspace(ctx context.Context, fill func(workspaceDir, homeDir string) error) error {
	id := o.client.Identity
	return o.withLock(ctx, func() error {
		if existing, err := id.ReadRecord(); err != nil {
			return err
		} else if existing != nil {
			return fmt.Errorf("task %.80q: %w", id.Task, fs.ErrExist)
		}
		record := id.NewRecord(store.PhaseRemoved)
		if _, err := o.client.resolver.resolve(record); err != nil { // which gives it a backend
			return err
		}
		if err := fillPersistentDirs(id.Dir(), fill); err != nil {
			return err
		}
		return record.Save()
	})
}

// fillPersistentDirs moves the directories into sandboxDir only once fill has completed them.
func fillPersistentDirs(sandboxDir string, fill func(workspaceDir, homeDir string) error) error {
	tempDir := filepath.Join(sandboxDir, "seeding")
	if err := fstree.Remove(tempDir); err != nil {
		return err
	}
	defer func() { _ = fstree.Remove(tempDir) }()
	workspaceDir := filepath.Join(tempDir, backend.WorkspaceDir)
	homeDir := filepath.Join(tempDir, backend.HomeDir)
	for _, dir := range []string{tempDir, workspaceDir, homeDir} {
		if err := fstree.MakeDir(dir); err != nil {
			return err
		}
	}
	if err := fill(workspaceDir, homeDir); err != nil {
		return err
	}
	for _, dir := range []string{workspaceDir, homeDir} {
		if err := os.Rename(dir, filepath.Join(sandboxDir, filepath.Base(dir))); err != nil {
			return err
		}
	}
	return nil
}
