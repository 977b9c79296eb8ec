package projectcopy

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire/ignore"
	"github.com/berth/berth/internal/wire/worktree"
	"github.com/berth/berth/internal/workspace/hostgit"
)

// upload is a file or a directory for the copy.
type upload struct {
	// path is relative to the copy.
	path string
	// sourceName is relative to sourceDir. Without a sourceDir, text is the content.
	sourceDir, sourceName, text string
	isDir                       bool
	// isGitData means that it belongs in a git directory, and not in the baseline.
	isGitData bool
}

// listing is what a project consists of.
type listing struct {
	files        []upload
	repositories []sourceRepository
	// gitDirs are the git directories inside the project that are not named .git.
	gitDirs []string
	// unreadablePaths are the directories that could not be listed, and the files that have turned out to be unreadable.
	unreadablePaths []string
}

func (l *listing) addUnreadable(path string) { l.unreadablePaths = append(l.unreadablePaths, path) }

// sourceRepository is the project's repository, a submodule, or another repository inside the project.
type sourceRepository struct {
	hostgit.Repository
	// prefix is empty at the top of the project, and otherwise a relative path with a final slash.
	prefix string
	head   hostgit.Head
	// progress holds the files of progressMetadata.
	progress gitTexts
	// originHeadRef is the host's current branch, for a Checkout.
	originHeadRef string
}

// readUploads calls consume for each upload, except for files of the working tree that no longer exist.
// Those that are unreadable go to skipUnreadable, or are an error if that is nil.
func readUploads(uploads []upload, skipUnreadable func(path string), consume func(upload, worktree.Entry, io.Reader) error) error {
	var reader uploadReader
	defer reader.close()
	for _, file := range uploads {
		err := reader.read(file, func(entry worktree.Entry, content io.Reader) error {
			if entry.Mode == 0 && file.isGitData {
				return fmt.Errorf("%s/%s was deleted meanwhile, as by git gc; try again", file.sourceDir, file.sourceName)
			}
			if entry.IsUnreadable() {
				if skipUnreadable == nil || file.isGitData {
					return newUnreadableError(file.sourceDir, file.sourceName)
				}
				skipUnreadable(file.path)
			}
			if !entry.IsFile() && !entry.IsDir() {
				return nil
			}
			return consume(file, entry, content)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// uploadReader keeps the last source directory open. It must be closed.
type uploadReader struct {
	dir  string
	root *worktree.Root
}

func (r *uploadReader) close() {
	if r.root != nil {
		r.root.Close()
	}
	r.root = nil
}

func (r *uploadReader) read(file upload, consume func(worktree.Entry, io.Reader) error) (err error) {
	switch {
	case file.isDir:
		return consume(worktree.Entry{Path: file.path, Mode: worktree.TypeDir | 0o755}, strings.NewReader(""))
	case file.sourceDir == "":
		entry := worktree.Entry{Path: file.path, Mode: worktree.TypeRegular | 0o644, Size: int64(len(file.text))}
		return consume(entry, strings.NewReader(file.text))
	case r.root == nil || r.dir != file.sourceDir:
		r.close()
		r.dir = file.sourceDir
		if r.root, err = worktree.OpenRoot(r.dir); err != nil {
			return err
		}
	}
	return r.root.ReadIfPermitted(file.sourceName, func(entry worktree.Entry, content io.Reader) error {
		entry.Path = file.path
		return consume(entry, content)
	})
}

// HasRepository reports whether dir has a .git with any content. Some tools make an empty one to stop git's search.
func HasRepository(dir string) bool {
	dotGit := filepath.Join(dir, ".git")
	info, err := os.Stat(dotGit)
	if err == nil && info.IsDir() {
		info, err = os.Lstat(filepath.Join(dotGit, "HEAD"))
	}
	return err == nil && info.Size() > 0
}

// listSource lists the project's files, sorted by path, and its repositories.
func (o *operation) listSource(ctx context.Context) (*listing, error) {
	result := &listing{}
	var err error
	if HasRepository(o.Source.Dir) {
		err = o.listWorkingTree(ctx, result, "")
	} else {
		err = o.listPlainDir(ctx, result)
	}
	if err == nil && len(o.Source.Include) > 0 {
		err = o.walkSource(result, worktree.Walker{Include: o.Source.Include, VisitFile: func(name string, isIncluded bool) error {
			if isIncluded {
				result.addFile(o.Source.Dir, "", name)
			}
			return nil
		}})
	}
	if err != nil {
		return nil, err
	}
	for _, repository := range result.repositories {
		for _, gitDir := range []string{repository.CommonDir, repository.GitDir} {
			if name, isInside := strings.CutPrefix(gitDir, o.Source.Dir+"/"); isInside && !isReservedPath(name) {
				result.gitDirs = append(result.gitDirs, name)
			}
		}
	}
	excluded := slices.Concat(result.gitDirs, o.Guest.Exclude)
	result.files = slices.DeleteFunc(result.files, func(file upload) bool {
		return fstree.IsWithinAny(file.path, excluded) || strings.Contains(file.path, worktree.TempPrefix)
	})
	slices.SortStableFunc(result.files, func(a, b upload) int { return strings.Compare(a.path, b.path) })
	result.files = slices.CompactFunc(result.files, func(a, b upload) bool { return a.path == b.path })
	return result, nil
}

// addFile adds the file at name in dir. prefix is the path of dir in the copy.
func (l *listing) addFile(dir, prefix, name string) {
	l.files = append(l.files, upload{path: prefix + name, sourceDir: dir, sourceName: name})
}

func (o *operation) walkSource(result *listing, walker worktree.Walker) error {
	walker.VisitUnreadableDir = func(name string) error {
		result.addUnreadable(name)
		return nil
	}
	root, err := worktree.OpenRoot(o.Source.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return walker.Walk(root)
}

func (o *operation) listPlainDir(ctx context.Context, result *listing) error {
	globalExcludes := hostgit.Git{Dir: o.Source.Dir}.ReadGlobalExcludes(ctx)
	return o.walkSource(result, worktree.Walker{
		BaseRules: (*ignore.Rules)(nil).AddText(o.Source.Dir+"/", globalExcludes),
		Exclude:   o.Guest.Exclude,
		VisitFile: func(name string, _ bool) error {
			result.addFile(o.Source.Dir, "", name)
			return ctx.Err()
		},
		VisitDir: func(name string, isRepository bool) (bool, error) {
			result.files = append(result.files, upload{path: name, isDir: true})
			if isRepository && HasRepository(filepath.Join(o.Source.Dir, name)) {
				return false, o.listWorkingTree(ctx, result, name+"/")
			}
			return true, nil
		},
	})
}

// listWorkingTree adds the repository at prefix, with the files that git tracks or does not ignore.
func (o *operation) listWorkingTree(ctx context.Context, result *listing, prefix string) error {
	repository, err := hostgit.OpenRepository(ctx, filepath.Join(o.Source.Dir, prefix))
	if err != nil {
		return err
	}
	head, err := repository.ReadHead(ctx)
	if err != nil {
		return err
	}
	progress, err := readProgress(repository.GitDir)
	if err != nil {
		return err
	}
	head.ProgressDigest = digestProgress(progress)
	result.repositories = append(result.repositories, sourceRepository{Repository: repository, prefix: prefix, head: head, progress: progress})
	tracked, err := listIndex(ctx, repository.Git)
	if err != nil {
		return err
	}
	untracked, err := repository.Run(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return err
	}
	var nestedDirs []string
	for _, entry := range tracked {
		result.addFile(repository.Dir, prefix, entry.name)
		if entry.isSubmodule {
			nestedDirs = append(nestedDirs, entry.name)
		}
	}
	for _, name := range hostgit.SplitNUL(untracked) {
		if dir, isRepository := strings.CutSuffix(name, "/"); isRepository {
			nestedDirs = append(nestedDirs, dir)
		} else {
			result.addFile(repository.Dir, prefix, name)
		}
	}
	for _, name := range slices.Compact(nestedDirs) {
		if dir := filepath.Join(repository.Dir, name); HasRepository(dir) && !fstree.IsWithinAny(prefix+name, o.Guest.Exclude) {
			if err := o.listWorkingTree(ctx, result, prefix+name+"/"); err != nil {
				return err
			}
		}
	}
	return nil
}

type indexEntry struct {
	name, objectID string
	isSubmodule    bool
}

func listIndex(ctx context.Context, git hostgit.Git) (entries []indexEntry, err error) {
	output, err := git.Run(ctx, "ls-files", "-z", "--stage")
	for _, record := range hostgit.SplitNUL(output) {
		attributes, name, _ := strings.Cut(record, "\t")
		mode, rest, _ := strings.Cut(attributes, " ")
		objectID, _, _ := strings.Cut(rest, " ")
		entries = append(entries, indexEntry{name: name, objectID: objectID, isSubmodule: mode == "160000"})
	}
	return entries, err
}

// newTempWorkTree returns a git that has an empty working tree, in its Dir, and an index of its own in the repository.
func (o *operation) newTempWorkTree(repository hostgit.Repository) (git hostgit.Git, indexPath string, err error) {
	tempDir, err := o.makeTempDir()
	if err != nil {
		return git, "", err
	}
	git.Dir = filepath.Join(tempDir, "tree")
	indexPath = filepath.Join(tempDir, "index")
	git.Env = []string{
		"GIT_DIR=" + repository.GitDir, "GIT_WORK_TREE=" + git.Dir, "GIT_INDEX_FILE=" + indexPath,
		"GIT_CONFIG_PARAMETERS='core.sparseCheckout=false' 'core.splitIndex=false' 'submodule.recurse=false'",
	}
	return git, indexPath, os.Mkdir(git.Dir, 0o700)
}
