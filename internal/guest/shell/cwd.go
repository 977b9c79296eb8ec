package shell

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/wire"
)

// fileID identifies a file for as long as it exists or is in use.
type fileID struct{ device, inode uint64 }

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() && unix.Access(path, unix.X_OK) == nil
}

// findNearestDir returns path, or the closest of its parents that can be entered.
func findNearestDir(path string) string {
	for !isDir(path) && path != "/" {
		path = filepath.Dir(path)
	}
	return path
}

// expandHome replaces a leading ~ in dir with the state's HOME.
func (s *state) expandHome(dir string) string {
	if home, _ := s.lookUpScalar("HOME"); home != "" && (dir == "~" || strings.HasPrefix(dir, "~/")) {
		return home + dir[1:]
	}
	return dir
}

// resolveWorkdir finds a directory, starting at the shell's own.
func (s *state) resolveWorkdir(dir string) (string, error) {
	if len(dir) > wire.MaxPath {
		return "", wire.Errorf(wire.Invalid, "the workdir is %d bytes, and the limit is %d", len(dir), wire.MaxPath)
	}
	dir = s.expandHome(dir)
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(s.Cwd, dir)
	}
	if !isDir(dir) {
		return "", wire.Errorf(wire.NotFound, "workdir %s is not a directory in the sandbox that the shell may enter", dir)
	}
	return dir, nil
}

// recoverCwd deals with a working directory that was deleted. If it has been
// recreated, the shell enters the new one. If not, the command runs in a
// deleted directory, so that a relative path can land nowhere else, and
// recoverCwd returns the lost path.
func (m *Manager) recoverCwd(ctx context.Context, l *lease) (deletedDir string, err error) {
	if !l.live.missedCwd && !l.live.isInDeletedDir(l.state.Cwd) {
		return "", nil
	}
	cwd := l.state.Cwd
	if isDir(cwd) {
		l.live.missedCwd = false
		return "", l.runInternal(ctx, m.buildCdCommand(l.state, cwd), captureNothing)
	}
	if l.live.missedCwd {
		l.live.missedCwd = false
		tempDir := m.fifos.nextPath()
		if err := os.Mkdir(tempDir, 0o700); err != nil {
			return "", err
		}
		err = errors.Join(l.runInternal(ctx, m.buildCdCommand(l.state, tempDir)+"PWD="+shellword.Quote(cwd), captureNothing), os.Remove(tempDir))
	}
	return cwd, err
}

// leaveDeletedDir moves a shell that is still in a deleted directory to the nearest parent.
func (m *Manager) leaveDeletedDir(ctx context.Context, l *lease, deletedDir string) (notices []string) {
	if l.state.Cwd != deletedDir && isDir(l.state.Cwd) {
		return nil
	}
	next := *l.state
	next.Cwd = findNearestDir(deletedDir)
	if l.live != nil && l.runInternal(context.WithoutCancel(ctx), m.buildCdCommand(&next, next.Cwd), captureNothing) != nil {
		l.dropProcess()
	}
	if l.state = &next; next.Cwd == deletedDir {
		return nil
	}
	return []string{fmt.Sprintf("the working directory %s no longer exists; the shell is now in %s", deletedDir, next.Cwd)}
}

// buildCdCommand changes directory, and leaves OLDPWD as s has it.
func (m *Manager) buildCdCommand(s *state, dir string) string {
	old, _ := s.lookUpScalar("OLDPWD")
	return m.dialect.getBuiltinPrefix() + "cd " + shellword.Quote(dir) + ";OLDPWD=" + shellword.Quote(old) + ";"
}

// setStepWorkdir has a step run in dir, and the shell return afterwards.
func (m *Manager) setStepWorkdir(s *step, from *state, dir string) error {
	dir, err := from.resolveWorkdir(dir)
	if err != nil {
		return err
	}
	s.before, s.after = m.dialect.getBuiltinPrefix()+"cd "+shellword.Quote(dir)+"&&", m.buildCdCommand(from, from.Cwd)
	s.scope = max(s.scope, captureVariables)
	return nil
}
