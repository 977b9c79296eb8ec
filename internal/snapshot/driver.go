package snapshot

import (
	"context"

	"github.com/berth/berth/internal/backend"
)

// Driver copies a sandbox's files on disk, apart from the user's mounts. A backend
// has snapshots and forks if it implements Driver. dir is a Snapshot's directory.
//
// A restore is StageRestore, CommitRestore and CleanRestore. The caller records its
// progress before each, so after a kill it either repeats CommitRestore or skips it,
// and the sandbox has its old files or the snapshot's, whole.
type Driver interface {
	// SaveSnapshot copies a sandbox in any state, and leaves it running if it was.
	SaveSnapshot(ctx context.Context, s *backend.Sandbox, dir string) error
	// StageRestore builds the state of the snapshot in dir, which may be another
	// sandbox's, beside the state of s. It changes nothing that s uses, and s may be
	// running. Every reason to refuse the restore is reported here: a damaged snapshot,
	// an entry that cannot be extracted, too little disk space or too few inodes.
	// Nothing is staged when it is called.
	StageRestore(ctx context.Context, s *backend.Sandbox, dir string) error
	// CommitRestore ends the sandbox, and leaves it as if it had been parked with the
	// staged state. It needs no more disk space than StageRestore took. Repeating it,
	// after it has failed or succeeded, has the same result.
	CommitRestore(ctx context.Context, s *backend.Sandbox, dir string) error
	// CleanRestore deletes what was staged and not committed, and what a commit has
	// replaced. It changes nothing that s uses. Cleaning twice is no error.
	CleanRestore(ctx context.Context, s *backend.Sandbox) error
	// ReleaseSnapshot deletes what a snapshot, whole or not, holds outside its directory.
	ReleaseSnapshot(ctx context.Context, dir string) error
}

// ForkDriverProvider is a Driver with a faster variant for a fork.
type ForkDriverProvider interface {
	GetForkDriver() ForkDriver
}

// ForkDriver is a Driver for a sandbox that has no state, and that is deleted after a failure or a kill.
// So its StageRestore may leave any work and any error to CommitRestore, which is never repeated.
type ForkDriver interface {
	Driver
	// CommitAndCreate is CommitRestore and backend.Backend's Create, which it may run concurrently.
	CommitAndCreate(ctx context.Context, s *backend.Sandbox, dir string) error
}

// Measurer is a Driver whose snapshots take disk space on this machine outside their directories.
type Measurer interface {
	// MeasureSnapshot returns the bytes that the snapshot which was just saved in dir has added there.
	MeasureSnapshot(dir string) int64
}
