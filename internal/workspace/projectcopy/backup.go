package projectcopy

import (
	"context"
	"crypto/sha1" //nolint:gosec // it is git's object format
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire/worktree"
	"github.com/berth/berth/internal/workspace/hostgit"
)

const (
	// backupsDirName, in a git directory of the host, has a directory for each apply that discarded uncommitted files.
	backupsDirName = "berth-backups"
	// backupLifetime is the age at which a later backup deletes one.
	backupLifetime = 30 * 24 * time.Hour
)

// backup is a directory with the host's versions of paths, which are relative to it.
type backup struct {
	dir   string
	paths []string
}

// backUpDiscardedFiles saves the host's uncommitted files that updates delete or revert, as they do after a `git stash`,
// `git checkout` or `git clean` in the sandbox. Git could not restore those. described describes updates.
// After an error, the caller must remove the backups that it returns.
func (o *operation) backUpDiscardedFiles(ctx context.Context, updates []change, described []Change) (backups []backup, err error) {
	isRenamed := map[string]bool{}
	for _, one := range described {
		isRenamed[one.OldPath] = true
	}
	updatesByPrefix := map[string][]change{}
	for _, update := range updates {
		if prefix, isInRepository := o.findRepositoryPrefix(update.path); isInRepository && update.base.isFile() && !isRenamed[update.path] {
			update.path = strings.TrimPrefix(update.path, prefix)
			updatesByPrefix[prefix] = append(updatesByPrefix[prefix], update)
		}
	}
	for prefix, candidates := range updatesByPrefix {
		dir := filepath.Join(o.Source.Dir, prefix)
		if !HasRepository(dir) {
			continue
		}
		discarded, err := selectDiscardedFiles(ctx, hostgit.Git{Dir: dir}, candidates)
		if err != nil {
			return backups, err
		}
		if len(discarded) == 0 {
			continue
		}
		backupDir, err := createBackupDir(ctx, dir)
		if err != nil {
			return backups, err
		}
		backups = append(backups, backup{dir: backupDir, paths: listChangedPaths(discarded)})
		if err := writeBaseVersions(backupDir, discarded); err != nil {
			return backups, fmt.Errorf("back up uncommitted files in %s: %w", backupDir, err)
		}
	}
	return backups, nil
}

// findRepositoryPrefix returns the prefix of the innermost repository that contains name.
func (o *operation) findRepositoryPrefix(name string) (prefix string, isFound bool) {
	for candidate := range o.baseline.Heads {
		if strings.HasPrefix(name, candidate) && len(candidate) >= len(prefix) {
			prefix = candidate
			isFound = true
		}
	}
	return prefix, isFound
}

// selectDiscardedFiles returns the updates that delete a file, or set it to the index's version, while it differs from the index.
func selectDiscardedFiles(ctx context.Context, git hostgit.Git, updates []change) (selected []change, err error) {
	entries, err := listIndex(ctx, git)
	if err != nil {
		return nil, err
	}
	objectIDs := make(map[string]string, len(entries))
	for _, entry := range entries {
		objectIDs[entry.name] = entry.objectID
	}
	output, err := git.Run(ctx, "ls-files", "-z", "--modified")
	if err != nil {
		return nil, err
	}
	isModified := map[string]bool{}
	for _, name := range hostgit.SplitNUL(output) {
		isModified[name] = true
	}
	for _, update := range updates {
		objectID := objectIDs[update.path]
		if objectID != "" && !isModified[update.path] {
			continue
		}
		isReverted, err := isRevertedTo(ctx, git, update, objectID)
		if err != nil {
			return nil, err
		}
		if isReverted || !update.next.isFile() {
			selected = append(selected, update)
		}
	}
	return selected, nil
}

// isRevertedTo reports whether git would store update's new file as objectID, which may be empty.
// That is either its exact content, or the result of the path's filters and line ending conversion.
func isRevertedTo(ctx context.Context, git hostgit.Git, update change, objectID string) (bool, error) {
	isExact, err := update.next.isBlob(objectID)
	if isExact || err != nil || objectID == "" || !update.next.isRegular() {
		return isExact, err
	}
	var output strings.Builder
	err = git.Stream(ctx, update.next.openContent(), &output, "hash-object", "--stdin", "--path="+update.path)
	return strings.TrimSpace(output.String()) == objectID, err
}

// isBlob reports whether v is a file whose content has the git object id objectID, which may be empty.
func (v version) isBlob(objectID string) (bool, error) {
	if !v.isFile() || objectID == "" {
		return false, nil
	}
	hash := sha256.New()
	if len(objectID) == hex.EncodedLen(sha1.Size) {
		hash = sha1.New() //nolint:gosec // it is git's object format
	}
	_, _ = fmt.Fprintf(hash, "blob %d\x00", v.size) // a hash never fails
	err := v.writeContent(hash)
	return hex.EncodeToString(hash.Sum(nil)) == objectID, err
}

// createBackupDir returns a new directory in the git directory of repositoryDir, and deletes those that are older than backupLifetime.
func createBackupDir(ctx context.Context, repositoryDir string) (string, error) {
	repository, err := hostgit.OpenRepository(ctx, repositoryDir)
	if err != nil {
		return "", err
	}
	parent := filepath.Join(repository.GitDir, backupsDirName)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", fmt.Errorf("create the directory of backups: %w", err)
	}
	fstree.RemoveOldEntries(parent, backupLifetime)
	return os.MkdirTemp(parent, time.Now().Format("20060102-150405-"))
}

func writeBaseVersions(dir string, changes []change) error {
	root, err := worktree.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, one := range changes {
		if _, err := one.base.create(root, one.path); err != nil {
			return err
		}
	}
	return nil
}

// removeBackups deletes the backups of an apply that has changed nothing.
func removeBackups(backups []backup) {
	for _, one := range backups {
		_ = os.RemoveAll(one.dir) // it expires anyway
	}
}
