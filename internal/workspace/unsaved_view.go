package workspace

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
	"time"

	"github.com/berth/berth/internal/workspace/hostgit"
)

// repositoryView lets the host's git read an untrusted repository. It is a temporary git directory with a config of its own
// and no hooks, which shares only the repository's data: objects, refs and index.
type repositoryView struct {
	repository
	directory Directory
	tempDir   string
}

// openRepositoryView creates the view. The caller removes it with close.
func openRepositoryView(ctx context.Context, directory Directory, repo repository) (*repositoryView, error) {
	repo.commonDir = repo.gitDir
	if stored, err := readGitFile(directory, filepath.Join(repo.gitDir, "commondir")); err == nil {
		repo.commonDir = resolvePath(directory, repo.gitDir, stored)
	}
	if repo.gitDir == "" || repo.commonDir == "" {
		return nil, errors.New("its git directory is outside " + directory.MountPoint)
	}
	tempDir, err := os.MkdirTemp("", "berth-git-")
	if err != nil {
		return nil, fmt.Errorf("create a temporary git directory: %w", err)
	}
	view := &repositoryView{repository: repo, directory: directory, tempDir: tempDir}
	if err := view.populate(ctx); err != nil {
		view.close()
		return nil, err
	}
	return view, nil
}

func (v *repositoryView) close() { _ = os.RemoveAll(v.tempDir) }

func (v *repositoryView) getHostPath(elements ...string) string {
	return filepath.Join(v.directory.Path, filepath.Join(elements...))
}

func (v *repositoryView) populate(ctx context.Context) error {
	head, err := readGitFile(v.directory, filepath.Join(v.gitDir, "HEAD"))
	if err != nil {
		return err
	}
	config, err := v.buildConfig(ctx)
	if err != nil {
		return err
	}
	for name, content := range map[string]string{"HEAD": head + "\n", "config": config} {
		if err := os.WriteFile(filepath.Join(v.tempDir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	for _, name := range []string{"objects", "refs", "packed-refs", "reftable", "shallow"} {
		if err := os.Symlink(v.getHostPath(v.commonDir, name), filepath.Join(v.tempDir, name)); err != nil {
			return err
		}
	}
	return nil
}

// buildConfig takes nothing from the repository's config but its storage formats.
func (v *repositoryView) buildConfig(ctx context.Context) (string, error) {
	config := "[core]\nrepositoryformatversion = 1\n[extensions]\n"
	file, err := v.directory.openFile(filepath.Join(v.commonDir, "config"))
	if errors.Is(err, fs.ErrNotExist) {
		return config, nil
	}
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	cmd := v.buildCommand(ctx, "config", "--file=-", "--no-includes", "--list", "--null")
	cmd.Stdin = file
	output, err := captureGitOutput(cmd)
	entries := strings.Split(output, "\x00")
	if slices.Contains(entries, "extensions.objectformat\nsha256") {
		config += "objectformat = sha256\n"
	}
	if slices.Contains(entries, "extensions.refstorage\nreftable") {
		config += "refstorage = reftable\n"
	}
	return config, err
}

// buildCommand leaves out the user's and the system's config too, since the work tree's .gitattributes could select a filter from them.
func (v *repositoryView) buildCommand(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", args...) //nolint:gosec // the arguments are constants
	cmd.Dir = v.tempDir
	cmd.Env = []string{
		"GIT_DIR=" + v.tempDir, "GIT_INDEX_FILE=" + v.getHostPath(v.gitDir, "index"), "PATH=" + os.Getenv("PATH"), "LC_ALL=C",
		"GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_OPTIONAL_LOCKS=0", "GIT_NO_REPLACE_OBJECTS=1",
	}
	if v.workTree != "" {
		cmd.Env = append(cmd.Env, "GIT_WORK_TREE="+v.getHostPath(v.workTree))
	}
	return cmd
}

// getOriginGit returns git for the user's own repository, which is trusted.
func (v *repositoryView) getOriginGit() hostgit.Git {
	return hostgit.Git{Dir: v.getOrigin(), Env: []string{"GIT_NO_LAZY_FETCH=1"}}
}

// captureGitOutput returns the command's stdout. An unreadable file or directory is an error, although git only warns of it.
func captureGitOutput(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	message := strings.Join(strings.Fields(stderr.String()), " ")
	if message != "" && (err != nil || strings.Contains(message, "Permission denied")) {
		return "", errors.New("git: " + message)
	}
	if err != nil {
		return "", fmt.Errorf("run git: %w", err)
	}
	return string(output), nil
}
