package guest

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/guest/restore"
	"github.com/berth/berth/internal/wire"
)

// registerDirectoryHandlers adds the methods of the archive driver.
func (s *server) registerDirectoryHandlers(h wire.Handlers) {
	wire.SaveDirectory.Handle(h, withDirectory(s, saveDirectory))
	wire.StageDirectory.Handle(h, withDirectory(s, stageDirectory))
	wire.CommitDirectory.Handle(h, withDirectory(s, s.commitDirectory))
	wire.CleanDirectory.Handle(h, withDirectory(s, cleanDirectory))
}

func saveDirectory(d restore.Directory, req wire.DirectoryRequest, stream *wire.Stream) (wire.None, error) {
	if req.Dir == "" { // recovering a journal elsewhere or later would undo newer writes
		d.Excluded = append(d.Excluded, "journal", "mirror-journal")
	}
	return wire.None{}, d.Save(stream)
}

func stageDirectory(d restore.Directory, req wire.DirectoryRequest, stream *wire.Stream) (wire.None, error) {
	return wire.None{}, d.Stage(stream, req.SnapshotID)
}

func cleanDirectory(d restore.Directory, _ wire.DirectoryRequest, _ *wire.Stream) (wire.None, error) {
	return wire.None{}, d.Clean()
}

// withDirectory adapts a function on the request's directory to a handler. The calls
// run one at a time and never during Boot, since that of a killed host may still be running.
func withDirectory[Result any](
	s *server, run func(restore.Directory, wire.DirectoryRequest, *wire.Stream) (Result, error),
) func(context.Context, wire.DirectoryRequest, *wire.Stream) (Result, error) {
	return func(ctx context.Context, req wire.DirectoryRequest, stream *wire.Stream) (result Result, err error) {
		s.booting.Lock()
		defer s.booting.Unlock()
		if err := ctx.Err(); err != nil {
			return result, err
		}
		d, err := s.openDirectory(req)
		if err != nil {
			return result, err
		}
		defer func() { _ = d.Root.Close() }()
		return run(d, req, stream)
	}
}

// openDirectory creates the directory if it is missing.
func (s *server) openDirectory(req wire.DirectoryRequest) (d restore.Directory, err error) {
	dir := expandHome(req.Dir)
	if req.Dir == "" {
		dir = s.State
		d.Excluded = []string{proc.MarkerName} // it identifies this guest's processes, on a machine that a fork may share
	}
	if info, err := os.Lstat(dir); err == nil && !info.IsDir() && strings.HasPrefix(req.Dir, "~/") {
		return d, wire.Errorf(wire.Invalid, "%s has been replaced with a link or a file, which Berth does not own; make it a directory", dir)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil { //nolint:gosec // as Boot makes it
		return d, err
	}
	realDir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return d, err
	}
	for _, mount := range listMountsBelow(realDir) {
		d.Excluded = append(d.Excluded, strings.TrimPrefix(mount, realDir+"/"))
	}
	for _, excluded := range req.Exclude {
		if name, isBelow := strings.CutPrefix(expandHome(excluded), dir+"/"); isBelow {
			d.Excluded = append(d.Excluded, name)
		}
	}
	d.Root, err = os.OpenRoot(realDir)
	return d, err
}

func expandHome(path string) string {
	if relativePath, isInHome := strings.CutPrefix(path, "~/"); isInHome {
		return filepath.Join(os.Getenv("HOME"), relativePath)
	}
	return filepath.Clean(path)
}

func (s *server) commitDirectory(d restore.Directory, req wire.DirectoryRequest, _ *wire.Stream) (result wire.CommitResult, err error) {
	if s.booted.Load() != nil {
		return result, errAlreadyBooted
	}
	result.IsCommitted, err = d.Commit(req.SnapshotID, req.Verify)
	if result.IsCommitted && req.OldText != "" {
		err = replaceInRecords(d.Root, req.OldText, req.NewText)
	}
	return result, err
}

// replaceInRecords replaces text, which needs no quoting, in the records of shells, jobs, services and code contexts.
func replaceInRecords(state *os.Root, oldText, newText string) error {
	var names []string
	for _, pattern := range []string{"shells/*", serviceDirName + "/*", jobDirName + "/*/*.json", contextDirName + "/*"} {
		matches, _ := fs.Glob(state.FS(), pattern) // the patterns are valid
		names = append(names, matches...)
	}
	for _, name := range names {
		data, err := state.ReadFile(name)
		if err != nil || !bytes.Contains(data, []byte(oldText)) { // its reader reports a damaged one
			continue
		}
		if err := state.WriteFile(name, bytes.ReplaceAll(data, []byte(oldText), []byte(newText)), 0o600); err != nil {
			return fmt.Errorf("rewrite the paths in %s: %w", name, err)
		}
	}
	return nil
}
