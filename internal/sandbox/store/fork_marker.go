package store

import (
	"fmt"
	"os"
	"path/filepath"
)

const forkMarkerPrefix = "forking-"

// ForkMarker commits several forks in one step. It is one file with a hard link in each fork's directory.
// While it is not empty, their records are read as being in PhaseForking, so a kill leaves all of the forks or none.
type ForkMarker struct{ paths []string }

// getForkMarkerPath has the instance ID, so that a marker that outlasts its record cannot apply to a later sandbox.
func getForkMarkerPath(dir string, record *Record) string {
	return filepath.Join(dir, forkMarkerPrefix+record.Sandbox.InstanceID)
}

func isUncommittedFork(dir string, record *Record) bool {
	info, err := os.Lstat(getForkMarkerPath(dir, record))
	return err == nil && info.Size() > 0
}

// AddFork keeps record, which is locked and in PhaseForking, in that phase for every reader until Commit.
func (m *ForkMarker) AddFork(record *Record) (err error) {
	path := getForkMarkerPath(record.Sandbox.Dir, record)
	if len(m.paths) == 0 {
		err = os.WriteFile(path, []byte("\n"), 0o600)
	} else {
		err = os.Link(m.paths[0], path)
	}
	if err != nil {
		return fmt.Errorf("mark the fork as uncommitted: %w", err)
	}
	m.paths = append(m.paths, path)
	return nil
}

// Commit empties the marker, of which there is at least one link. It is durable, since a rollback would delete the forks' later work.
func (m *ForkMarker) Commit() error {
	file, err := os.OpenFile(m.paths[0], os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return fmt.Errorf("commit the forks: %w", err)
	}
	defer func() { _ = file.Close() }()
	if err := file.Sync(); err != nil {
		return fmt.Errorf("commit the forks: %w", err)
	}
	for _, path := range m.paths {
		_ = os.Remove(path) // an empty marker has no effect
	}
	return nil
}
