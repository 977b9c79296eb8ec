package projectcopy

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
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

// The files and directories that a copy's .git gets, besides its objects, index, HEAD, configuration and progressMetadata.
// Hooks are left out, and so are FETCH_HEAD and the branches' reflogs, which may hold URLs with credentials.
var (
	commonMetadata   = []string{"refs", "packed-refs", "reftable", "shallow", "logs/refs/stash"}
	worktreeMetadata = []string{"refs/worktree", sparsePatternsName}
)

// gitTexts holds the content of small files, by their paths in a git directory.
type gitTexts map[string]string

// addTree adds the file, or the files below the directory, at name in gitDir. A missing one is no error.
func (t gitTexts) addTree(gitDir, name string) error {
	err := fs.WalkDir(os.DirFS(gitDir), name, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasSuffix(name, ".lock") {
			return t.addFile(filepath.Join(gitDir, name), name)
		}
		if worktree.IsAbsent(err) {
			return nil
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("read %s: %w", gitDir, err)
	}
	return nil
}

func (t gitTexts) addFile(sourcePath, name string) error {
	content, err := os.ReadFile(sourcePath) //nolint:gosec // it is in the user's repository
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	t[name] = string(content)
	return err
}

// addIndex adds the repository's index, with the shared part of a split one.
func (t gitTexts) addIndex(repository sourceRepository) error {
	sharedIndexes, err := fs.Glob(os.DirFS(repository.GitDir), "sharedindex.*")
	for _, name := range sharedIndexes {
		err = errors.Join(err, t.addTree(repository.GitDir, name))
	}
	return errors.Join(err, t.addTree(repository.GitDir, "index"))
}

// writeTo writes the files into one of Berth's temporary repositories.
func (t gitTexts) writeTo(gitDir string) error {
	for name, text := range t {
		target := filepath.Join(gitDir, name)
		err := os.MkdirAll(filepath.Dir(target), 0o700)
		if err == nil {
			err = os.WriteFile(target, []byte(text), 0o600)
		}
		if err != nil {
			return fmt.Errorf("fill a temporary repository: %w", err)
		}
	}
	return nil
}

func (t gitTexts) listUploads(prefix string) (uploads []upload) {
	for _, name := range slices.Sorted(maps.Keys(t)) {
		uploads = append(uploads, upload{path: prefix + name, text: t[name], isGitData: true})
	}
	return uploads
}

func (r sourceRepository) usesReftable() bool {
	_, err := os.Stat(filepath.Join(r.CommonDir, "reftable"))
	return err == nil
}

// listGitDir lists a .git directory that needs nothing outside itself, whatever the layout of the repository is.
func (o *operation) listGitDir(ctx context.Context, repository sourceRepository) ([]upload, error) {
	config, err := o.buildConfig(ctx, repository)
	if err != nil {
		return nil, err
	}
	o.baseline.setSentConfig(repository.prefix, config.Config)
	texts := gitTexts{"info/exclude": config.Exclude, "info/attributes": config.Attributes}
	texts.addConfig(repository.prefix, config.Config, config)
	for _, name := range commonMetadata {
		err = errors.Join(err, texts.addTree(repository.CommonDir, name))
	}
	for _, name := range worktreeMetadata {
		err = errors.Join(err, texts.addTree(repository.GitDir, name))
	}
	maps.Copy(texts, repository.progress)
	switch {
	case !repository.usesReftable():
		texts["HEAD"] = repository.head.Format()
	case repository.GitDir != repository.CommonDir:
		return nil, wire.Errorf(wire.Unsupported, "%s stores its refs as a reftable, so only its main worktree can be copied", repository.Dir)
	default:
		err = errors.Join(err, texts.addTree(repository.GitDir, "HEAD"))
	}
	if err := errors.Join(err, texts.addIndex(repository)); err != nil {
		return nil, err
	}
	return listGitFiles(repository, texts)
}

// buildConfig returns the configuration for a new copy of repository. At the top of the project, it reports what that lacks.
func (o *operation) buildConfig(ctx context.Context, repository sourceRepository) (hostgit.SandboxConfig, error) {
	config, err := repository.BuildSandboxConfig(ctx)
	if repository.prefix == "" {
		for _, notice := range config.Notices {
			o.Notify(notice)
		}
	}
	return config, err
}

// listGitFiles lists a git directory of texts and the repository's objects. Those are listed last, so they have all that texts name.
func listGitFiles(repository sourceRepository, texts gitTexts) ([]upload, error) {
	prefix := repository.prefix + ".git/"
	uploads, err := listObjectFiles(repository.Repository, prefix)
	for _, name := range []string{"hooks", "objects/info", "objects/pack", "refs"} {
		uploads = append(uploads, upload{path: prefix + name, isDir: true, isGitData: true})
	}
	return append(uploads, texts.listUploads(prefix)...), err
}

// listObjectFiles lists the repository's objects, those of its alternates, and its LFS content. Their paths start with prefix.
func listObjectFiles(repository hostgit.Repository, prefix string) ([]upload, error) {
	var uploads []upload
	isListed := map[string]bool{}
	addDir := func(sourceDir, destination string) error {
		return fs.WalkDir(os.DirFS(sourceDir), ".", func(name string, entry fs.DirEntry, err error) error {
			if worktree.IsAbsent(err) {
				return nil
			}
			if target := destination + name; err == nil && !entry.IsDir() && isObjectFile(target) && !isListed[target] {
				isListed[target] = true
				uploads = append(uploads, upload{path: prefix + target, sourceDir: sourceDir, sourceName: name, isGitData: true})
			}
			return err
		})
	}
	err := addDir(filepath.Join(repository.CommonDir, "lfs", "objects"), lfsObjectsPrefix)
	for _, dir := range repository.ListObjectDirs() {
		err = errors.Join(err, addDir(dir, "objects/"))
	}
	if err != nil {
		return nil, fmt.Errorf("list the objects of %s: %w", repository.Dir, err)
	}
	return uploads, nil
}

const lfsObjectsPrefix = "lfs/objects/"

// isObjectFile reports whether a path in a git directory is that of a loose object, a part of a pack, or LFS content.
// The name of each determines its content.
func isObjectFile(name string) bool {
	dir, base := path.Split(name)
	switch {
	case dir == "objects/pack/":
		isPackPart := slices.Contains([]string{".pack", ".idx", ".promisor", ".mtimes"}, path.Ext(base))
		return isPackPart && !strings.HasPrefix(base, ".") && !strings.HasPrefix(base, "tmp_")
	case strings.HasPrefix(dir, lfsObjectsPrefix):
		return len(base) == 64 && isObjectID(base) && dir == lfsObjectsPrefix+base[:2]+"/"+base[2:4]+"/"
	}
	return path.Dir(path.Dir(name)) == "objects" && len(dir) == len("objects/00/") && isObjectID(path.Base(dir)+base)
}

// isObjectID reports whether text is a SHA-1 or a SHA-256 in lower case.
func isObjectID(text string) bool {
	return (len(text) == 40 || len(text) == 64) && strings.Trim(text, "0123456789abcdef") == ""
}
