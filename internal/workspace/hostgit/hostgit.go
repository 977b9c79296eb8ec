// Package hostgit runs the host's git on the user's repository and on Berth's own data, never on files that a sandbox can write.
// It also derives the git configuration that a sandbox gets.
package hostgit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Git runs git in one directory, with no hooks and no file system monitor.
type Git struct {
	Dir string
	// Env holds NAME=value pairs that are added to the environment.
	Env []string
}

// locationVariables would point git at another repository, as they do when Berth is run from a hook.
var locationVariables = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES",
	"GIT_NAMESPACE", "GIT_PREFIX", "GIT_EXTERNAL_DIFF", "GIT_DIFF_OPTS",
}

// WithEnv returns g with further NAME=value pairs.
func (g Git) WithEnv(pairs ...string) Git {
	g.Env = slices.Concat(g.Env, pairs)
	return g
}

// Stream runs git with the given stdin and stdout, either of which may be nil.
func (g Git) Stream(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	options := []string{"-C", g.Dir, "-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=false", "-c", "gc.auto=0"}
	cmd := exec.CommandContext(ctx, "git", append(options, args...)...) //nolint:gosec // the program is fixed
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.Contains(locationVariables, name)
	}), g.Env...)
	var stderr strings.Builder
	cmd.Stdin = stdin
	cmd.Stdout = stdout
	cmd.Stderr = &stderr
	switch err := cmd.Run(); {
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("install git on this machine, which needs it for projects: %w", err)
	case err != nil && reportsFullDisk(stderr.String()):
		return fmt.Errorf("git %s in %s: %w", findVerb(args), g.Dir, syscall.ENOSPC)
	case err != nil && reportsFailedWrite(stderr.String()):
		return fmt.Errorf("git %s in %s: %w: %.1000s; the disk may have no space left", findVerb(args), g.Dir, err,
			strings.TrimSpace(stderr.String()))
	case err != nil:
		return fmt.Errorf("git %s in %s: %w: %.1000s", findVerb(args), g.Dir, err, strings.TrimSpace(stderr.String()))
	}
	return nil
}

func reportsFullDisk(stderr string) bool {
	return strings.Contains(stderr, "No space left on device") || strings.Contains(stderr, "Out of diskspace")
}

// reportsFailedWrite recognizes the messages for a ref and for the index, in which git omits the cause.
func reportsFailedWrite(stderr string) bool {
	return strings.Contains(stderr, "couldn't write") || strings.Contains(strings.ToLower(stderr), "unable to write new")
}

func findVerb(args []string) string {
	for args[0] == "-c" {
		args = args[2:]
	}
	return args[0]
}

// RunWithInput runs git with stdin, and returns its stdout without the final newline.
func (g Git) RunWithInput(ctx context.Context, stdin string, args ...string) (string, error) {
	var stdout bytes.Buffer
	err := g.Stream(ctx, strings.NewReader(stdin), &stdout, args...)
	return strings.TrimSuffix(stdout.String(), "\n"), err
}

// Run is RunWithInput with no input.
func (g Git) Run(ctx context.Context, args ...string) (string, error) {
	return g.RunWithInput(ctx, "", args...)
}

// GetExitCode returns the exit code of the git that returned err, 0 for nil, and -1 if git did not exit by itself.
func GetExitCode(err error) int {
	if exitErr, isExit := errors.AsType[*exec.ExitError](err); isExit {
		return exitErr.ExitCode()
	}
	if err != nil {
		return -1
	}
	return 0
}

// SplitNUL splits output that is terminated by NUL bytes.
func SplitNUL(output string) []string {
	return strings.FieldsFunc(output, func(c rune) bool { return c == 0 })
}

// InitScratch creates an empty bare repository in dir that none of the user's settings apply to.
// objectFormat is "sha1" or "sha256".
func InitScratch(dir, objectFormat string) (Git, error) {
	for _, name := range []string{"objects/info", "objects/pack", "refs/heads"} {
		if err := os.MkdirAll(filepath.Join(dir, name), 0o700); err != nil {
			return Git{}, fmt.Errorf("create a temporary repository: %w", err)
		}
	}
	config := "[core]\nrepositoryformatversion=1\nbare=true\nfsync=none\nattributesFile=" + os.DevNull +
		"\n[extensions]\nobjectformat=" + objectFormat + "\n[pack]\ncompression=0\n[fastimport]\nunpackLimit=0\n"
	for name, content := range map[string]string{"HEAD": "ref: refs/heads/main\n", "config": config} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return Git{}, fmt.Errorf("create a temporary repository: %w", err)
		}
	}
	env := []string{"GIT_DIR=" + dir, "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1"}
	// fast-import allocates zlib's state for each file. By default glibc returns it to the kernel each time, which is most of the work.
	env = append(env, "MALLOC_TRIM_THRESHOLD_=16777216")
	return Git{Dir: dir, Env: env}, nil
}
