package sandbox

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/archive"
)

const (
	// maxCopyBytes and copyTimeout bound one call of FileReader.CopyDirectory.
	maxCopyBytes = 256 << 20
	copyTimeout  = 2 * time.Minute
)

// FileReader reads the files of one sandbox. It starts nothing, and leaves the time of last use in the record unchanged.
type FileReader struct {
	backend.Storage
	// ConfiguredDir is terminal.cwd. Shells that started before it was set are in Storage.StartDir.
	ConfiguredDir string
	// IsRunning means that CopyDirectory works.
	IsRunning bool
	// HasSuspendedTmpfs means that the sandbox's tmpfs files exist, although its guest cannot answer.
	HasSuspendedTmpfs bool
	sandbox           resolvedSandbox
}

// OpenHostView returns a host directory with the files of the persistent directory name, as backend.LayeredStorage does.
// The directory does not exist if the backend stores those files elsewhere.
func (i Inventory) OpenHostView(ctx context.Context, name string, isExcluded func(string) bool) (dir string, release func(), err error) {
	driver, _ := i.profile.NewBackend(i.record.Backend) // GetInventory and ListInventories have reported the error
	if storage, isLayering := driver.(backend.LayeredStorage); isLayering {
		return storage.OpenHostView(ctx, &i.record.Sandbox, name, isExcluded)
	}
	return filepath.Join(i.StorageDir, name), func() {}, nil
}

// OpenFileReader queries the engine for the state of the sandbox, unless it has been removed.
// After an error, the reader is that of a sandbox which is not running.
func (i Inventory) OpenFileReader(ctx context.Context) (reader FileReader, err error) {
	reader.sandbox, err = i.profile.NewClientOf(i.record.Identity).resolver.resolve(i.record)
	if err != nil {
		return reader, err
	}
	if reader.Storage, err = reader.sandbox.locateStorage(); err != nil {
		return reader, err
	}
	if cwd := reader.sandbox.settings.Terminal.Cwd; cwd != "" && !i.SharedFileSystem {
		reader.ConfiguredDir = cwd
	}
	if i.record.Phase == store.PhaseRemoved {
		return reader, nil
	}
	status, err := reader.sandbox.FindStatus(ctx)
	reader.IsRunning = status.State == backend.Running
	reader.HasSuspendedTmpfs = status.State == backend.Paused || i.record.Phase.IsPending()
	return reader, err
}

// CopyDirectory copies the contents of the sandbox's guestDir into hostDir. excluded holds paths relative to guestDir,
// and isExcluded selects further entries of guestDir by name. A missing guestDir is a wire.NotFound error.
func (r FileReader) CopyDirectory(ctx context.Context, guestDir, hostDir string, excluded []string, isExcluded func(string) bool) error {
	request := wire.TreeRequest{Path: []byte(guestDir), Exclude: slices.Clone(excluded)}
	listRequest := wire.ListRequest{PathRef: request.PathRef, Limit: wire.MaxResults}
	conn, listing, err := callOnNewConn(ctx, r.sandbox, activityTimeout, wire.ListDir, listRequest)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if listing.Total == 0 {
		return nil
	}
	for _, entry := range listing.Entries {
		if name := string(entry.Path); isExcluded(name) {
			request.Exclude = append(request.Exclude, name)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	pipeReader, pipeWriter := io.Pipe()
	var export errgroup.Group
	export.Go(func() error {
		_, err := wire.ExportTree.Stream(ctx, conn, request, wire.IO{Stdout: pipeWriter})
		return pipeWriter.CloseWithError(err)
	})
	limited := &io.LimitedReader{R: pipeReader, N: maxCopyBytes}
	err = unpackExportedTree(limited, hostDir)
	cancel()
	_ = pipeReader.Close()
	_ = export.Wait() // its error went through the pipe
	if limited.N == 0 {
		return fmt.Errorf("it is larger than %d MiB", maxCopyBytes>>20)
	}
	return err
}

// unpackExportedTree extracts the output of wire.ExportTree, and reads it to its end.
func unpackExportedTree(exported io.Reader, hostDir string) error {
	root, err := os.OpenRoot(hostDir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	input := bufio.NewReader(exported)
	if _, err := input.ReadBytes('\n'); err != nil { // the modes of unreadable files
		return err
	}
	return archive.Unpack(root, input, archive.Options{Top: "."})
}
