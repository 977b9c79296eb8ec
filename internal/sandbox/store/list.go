package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
)

// ListRecords reads every record of a profile. A damaged one is reported, and hides no other.
func ListRecords(profile *config.Config) (records []*Record, firstErr error) {
	baseDir, err := config.RealPath(profile.SandboxDir())
	if err != nil {
		return nil, err
	}
	if _, err := os.ReadDir(baseDir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the sandboxes: %w", err)
	}
	for _, dir := range listSandboxDirs(baseDir) {
		record, err := readRecordIn(dir)
		firstErr = cmp.Or(firstErr, err)
		if record == nil {
			continue
		}
		id := Identity{Home: profile.Home, BaseDir: baseDir, Task: string(record.Task), Mount: string(record.Mount)}
		if filepath.Dir(dir) != baseDir {
			id.nonce = filepath.Base(dir)
		}
		if id.Dir() == dir { // another state root may share baseDir
			record.Bind(id)
			records = append(records, record)
		}
	}
	return records, firstErr
}

// ListRecordsOfAllProfiles reads the records of profile and of the others in its state root.
// What cannot be read is reported, and hides nothing else.
func ListRecordsOfAllProfiles(profile *config.Config) ([]*Record, error) {
	records, firstErr := ListRecords(profile)
	homes, err := profile.ListProfiles()
	firstErr = cmp.Or(firstErr, err)
	for _, home := range homes {
		other, err := config.Load(home)
		if err == nil && other.SandboxDir() != profile.SandboxDir() {
			var otherRecords []*Record
			otherRecords, err = ListRecords(other)
			records = append(records, otherRecords...)
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return records, firstErr
}

// RemoveStaleFiles deletes a profile's partial records, the directories that have no record, and stale tombstones.
func RemoveStaleFiles(ctx context.Context, profile *config.Config) {
	removeStaleTombstones(profile.Home)
	baseDir, _ := config.RealPath(profile.SandboxDir())
	for _, dir := range listSandboxDirs(baseDir) {
		if unlock, _ := tryLockDir(ctx, baseDir, dir); unlock != nil {
			hasRecord := isPresent(filepath.Join(dir, recordName))
			_ = removeFilesIn(dir, func(name string) bool { // the next sweep retries
				return strings.HasPrefix(name, "."+recordName) || !hasRecord && strings.HasPrefix(name, forkMarkerPrefix)
			})
			unlock()
		}
	}
}

// listSandboxDirs lists the directories that may hold a record.
func listSandboxDirs(baseDir string) (dirs []string) {
	for _, dir := range fstree.ListSubdirs(baseDir) {
		if strings.HasPrefix(filepath.Base(dir), expiryIndexPrefix) {
			continue
		}
		dirs = append(dirs, listPrivateDirs(dir)...)
		dirs = append(dirs, dir)
	}
	return dirs
}

func listPrivateDirs(dir string) []string { return fstree.ListSubdirs(filepath.Join(dir, PrivateDir)) }
