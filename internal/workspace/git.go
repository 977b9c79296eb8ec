package workspace

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/workspace/hostgit"
)

// FindRepository returns the nearest of dir and its parents that has a .git, with symlinks resolved, or "".
// An empty dir is the current directory.
func FindRepository(dir string) string {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	for ; err == nil && dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	return ""
}

// IsRepositorySubdirectory reports whether dir is below the top of a repository that PlanMounts may show: one without the home directory.
func IsRepositorySubdirectory(dir string) bool {
	workTree := FindRepository(dir)
	return workTree != "" && workTree != dir && !containsHome(workTree)
}

func containsHome(dir string) bool {
	home, _ := os.UserHomeDir() // without one, there is none to protect
	return fstree.IsWithin(resolveFrom("/", home), dir)
}

// ReadGitIdentity returns the variables that give commits in the sandbox the name and email that they have in project.
func ReadGitIdentity(ctx context.Context, project string) (env []string) {
	if project == "" {
		return nil
	}
	output, _ := hostgit.Git{Dir: project}.Run(ctx, "config", "--null", "--get-regexp", `^user\.(name|email)$`) // it may be unset
	for _, entry := range hostgit.SplitNUL(output) {
		if key, value, ok := strings.Cut(entry, "\n"); ok {
			field := strings.ToUpper(strings.TrimPrefix(key, "user."))
			env = append(env, "GIT_AUTHOR_"+field+"="+value, "GIT_COMMITTER_"+field+"="+value)
		}
	}
	return env
}

// walkGitDirs calls fn for dir, for each submodule's git directory below it, and for the directories
// that lead to those: modules, and the parts of a submodule's name. Parents come first.
func walkGitDirs(project *os.Root, dir string, fn func(dir string, isRepository bool) error) error {
	isInModules := strings.Contains("/"+dir, "/modules")
	info, err := project.Lstat(dir + "/config")
	isRepository := err == nil && (!info.IsDir() || !isInModules) // a submodule may be named config
	if err := fn(dir, isRepository); err != nil {
		return err
	}
	entries, err := fs.ReadDir(project.FS(), dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		child := path.Join(dir, entry.Name())
		if !entry.IsDir() {
			continue
		}
		// The sandbox can create a config file in a parent of a submodule's git directory, so that does not end the walk.
		if isRepository && entry.Name() == "modules" || isInModules && (!isRepository || containsGitDir(project, child)) {
			if err := walkGitDirs(project, child, fn); err != nil {
				return err
			}
		}
	}
	return nil
}

// containsGitDir reports whether dir is a git directory or has one below it. It does not search git's own large trees.
func containsGitDir(project *os.Root, dir string) bool {
	hasEntry := func(name string) bool {
		_, err := project.Lstat(dir + "/" + name)
		return err == nil
	}
	if hasEntry("config") && (hasEntry("hooks") || hasEntry("HEAD")) {
		return true
	}
	if slices.Contains([]string{"objects", "refs", "logs", "lfs"}, path.Base(dir)) {
		return false
	}
	entries, _ := fs.ReadDir(project.FS(), dir) // git cannot read them either
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return entry.IsDir() && containsGitDir(project, dir+"/"+entry.Name())
	})
}

// openRegularFile rejects any other file, and does not block on a FIFO. The sandbox may have made it.
func openRegularFile(root *os.Root, name string) (*os.File, error) {
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	return file, nil
}

// readRegularFile returns up to 1 MiB of a regular file, and nil for any other.
func readRegularFile(root *os.Root, name string) []byte {
	file, err := openRegularFile(root, name)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	text, _ := io.ReadAll(io.LimitReader(file, 1<<20))
	return text
}
