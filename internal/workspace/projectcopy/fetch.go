package projectcopy

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/worktree"
	"github.com/berth/berth/internal/workspace/hostgit"
)

// fetchCommits fetches the objects and LFS content of the copy's HEAD into the project's repository, and returns that commit, if any.
// It does the same for each submodule whose HEAD has moved, and points submoduleRef at it there.
func (o *operation) fetchCommits(ctx context.Context, submoduleRef string) (commit string, err error) {
	if _, isRepository := o.baseline.Heads[""]; !isRepository {
		return "", wire.Errorf(wire.Invalid, "%s was not a git repository when it was copied", o.Source.Dir)
	}
	for _, prefix := range slices.Sorted(maps.Keys(o.baseline.Heads)) {
		copied, err := o.readGuestRepository(ctx, prefix)
		switch {
		case err != nil:
		case prefix == "" && copied == nil:
			err = wire.Errorf(wire.NotFound, "the sandbox's copy has no .git; apply its changes to the working tree instead")
		case prefix == "" && copied.usesReftable():
			err = wire.Errorf(wire.Unsupported, "the sandbox's repository uses a reftable; apply its changes to the working tree instead")
		case prefix == "":
			commit = copied.head.Commit
			err = o.fetchHead(ctx, prefix, copied, "")
		case copied != nil && copied.head.Commit != o.baseline.Heads[prefix].Commit:
			err = o.fetchHead(ctx, prefix, copied, submoduleRef)
		}
		if err != nil {
			return "", err
		}
	}
	return commit, nil
}

func (o *operation) fetchHead(ctx context.Context, prefix string, copied *guestRepository, ref string) error {
	if copied.head.Commit == "" {
		return nil
	}
	repository, err := hostgit.OpenRepository(ctx, filepath.Join(o.Source.Dir, prefix))
	if err != nil {
		return err
	}
	return o.fetchCommit(ctx, repository, copied, copied.head.Commit, ref)
}

// fetchCommit lets the host's git fetch from a mirror, and so check each object as it would a remote's. ref may be empty.
func (o *operation) fetchCommit(ctx context.Context, repository hostgit.Repository, copied *guestRepository, commit, ref string) error {
	mirror, err := o.createMirror(ctx, repository, copied)
	if err != nil {
		return err
	}
	if err := (gitTexts{"refs/heads/main": commit + "\n"}).writeTo(mirror.Dir); err != nil {
		return err
	}
	_, err = repository.Run(ctx, "-c", "fetch.fsckObjects=true", "-c", "protocol.file.allow=always", "fetch", "--quiet", "--no-tags",
		"--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc", "--no-prune", mirror.Dir, "+refs/heads/main:"+ref)
	if err != nil {
		return err
	}
	return fetchLFSContent(ctx, repository, copied)
}

// createMirror returns a temporary repository with the copy's objects, and nothing else of its git directory.
func (o *operation) createMirror(ctx context.Context, repository hostgit.Repository, copied *guestRepository) (hostgit.Git, error) {
	mirror, err := o.newScratchRepository(repository.ObjectFormat)
	if err != nil {
		return mirror, err
	}
	objectDirs := repository.ListObjectDirs()
	texts := gitTexts{"objects/info/alternates": objectDirs[0] + "\n"}
	if err := texts.addTree(repository.CommonDir, "shallow"); err != nil {
		return mirror, err
	}
	if err := texts.writeTo(mirror.Dir); err != nil {
		return mirror, err
	}
	root, err := worktree.OpenRoot(mirror.Dir)
	if err != nil {
		return mirror, err
	}
	defer root.Close()
	return mirror, copied.read(ctx, copied.listMissingFiles("objects/", objectDirs), func(entry worktree.Entry, content io.Reader) error {
		_, err := root.Create(worktree.Entry{Path: entry.Path, Mode: worktree.TypeRegular | 0o600, Size: entry.Size}, bufio.NewReader(content))
		return err
	})
}

// listMissingFiles lists the object files whose paths start with prefix, and that none of hostDirs has.
func (r *guestRepository) listMissingFiles(prefix string, hostDirs []string) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(r.files)) {
		relativeName, hasPrefix := strings.CutPrefix(name, prefix)
		if hasPrefix && isObjectFile(name) && !slices.ContainsFunc(hostDirs, func(dir string) bool {
			_, err := os.Lstat(filepath.Join(dir, relativeName))
			return err == nil
		}) {
			names = append(names, name)
		}
	}
	return names
}

// fetchLFSContent stores the copy's LFS objects that the repository lacks, each only if its name is its SHA-256.
func fetchLFSContent(ctx context.Context, repository hostgit.Repository, copied *guestRepository) error {
	missing := copied.listMissingFiles(lfsObjectsPrefix, []string{filepath.Join(repository.CommonDir, lfsObjectsPrefix)})
	if len(missing) == 0 {
		return nil
	}
	root, err := worktree.OpenRoot(repository.CommonDir)
	if err != nil {
		return err
	}
	defer root.Close()
	return copied.read(ctx, missing, func(entry worktree.Entry, content io.Reader) error {
		hash := sha256.New()
		temp := worktree.Entry{Path: "lfs/tmp/berth-" + rand.Text(), Mode: worktree.TypeRegular | 0o644, Size: entry.Size}
		defer func() { _ = root.Remove(temp.Path) }()
		if _, err := root.Create(temp, bufio.NewReader(io.TeeReader(content, hash))); err != nil {
			return err
		}
		if hex.EncodeToString(hash.Sum(nil)) != path.Base(entry.Path) {
			return fmt.Errorf("the sandbox's LFS object %s is corrupt", path.Base(entry.Path))
		}
		return root.Rename(temp.Path, entry.Path, true)
	})
}
