package guest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/berth/berth/internal/guest/shell"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/archive"
)

const (
	// maxTemporarySeedBytes bounds what each start copies into /tmp, and into /var/tmp, where many images have leftovers of their build.
	maxTemporarySeedBytes = 64 << 20
	// omissionFileName is a file that says why a temporary directory lacks the image's files.
	omissionFileName = "berth-omitted-files.txt"
	// seedBufferSize is small because the garbage of the boot stays in an idle guest's memory. A smaller one copies more slowly.
	seedBufferSize = 16 << 10
)

// mayShellNeedDirs reports whether finding or loading a shell with env may read dirs, as with PATH, LD_PRELOAD or a link at /bin/bash.
func mayShellNeedDirs(dirs, env []string) bool {
	if slices.ContainsFunc(dirs, wire.IsTemporaryDir) { // a checkpoint's working directory may be there
		return true
	}
	for _, dir := range dirs {
		if slices.ContainsFunc(env, func(pair string) bool { return !strings.HasPrefix(pair, "HOME=") && strings.Contains(pair, dir) }) {
			return true
		}
	}
	return len(dirs) > 0 && shell.LookPath("bash", "/bin:/usr/bin") == ""
}

// seedFromImage calls copyCoveredFiles for each of dirs.
func seedFromImage(dirs []string) error {
	for _, dir := range dirs {
		if err := copyCoveredFiles(dir); err != nil {
			return fmt.Errorf("copy the image's %s into the sandbox: %w", dir, err)
		}
	}
	return nil
}

// copyCoveredFiles copies into dir the files of the root tree that its mount covers.
func copyCoveredFiles(dir string) error {
	isTemporary := wire.IsTemporaryDir(dir)
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	source, err := os.OpenRoot(fmt.Sprintf("/proc/self/fd/%d%s", wire.ImageRoot, dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	if entries, err := fs.ReadDir(source.FS(), "."); len(entries) == 0 {
		return err
	}
	if isTemporary {
		if limit := getTemporarySeedLimit(dir); exceedsSize(source.FS(), limit) {
			message := fmt.Sprintf("The image's files in %s were not copied into memory, since they exceed %d MiB. "+
				"Build the image with them in another directory.\n", dir, limit>>20)
			return os.WriteFile(filepath.Join(dir, omissionFileName), []byte(message), 0o644) //nolint:gosec // every user may read it
		}
	}
	reader, writer := io.Pipe()
	defer func() { _ = reader.Close() }()
	options := archive.PackOptions{FIFOs: true, BufferSize: seedBufferSize}
	go func() { writer.CloseWithError(archive.Pack(source, ".", writer, options)) }()
	return unpackSeed(dir, reader)
}

// getTemporarySeedLimit returns how many bytes the image may have in dir: at most a quarter of its file system.
func getTemporarySeedLimit(dir string) int64 {
	var fileSystem syscall.Statfs_t
	if syscall.Statfs(dir, &fileSystem) != nil {
		return maxTemporarySeedBytes
	}
	return int64(min(maxTemporarySeedBytes, fileSystem.Blocks*uint64(fileSystem.Bsize)/4)) //nolint:gosec // both are small and positive
}

// exceedsSize reports whether the files of tree take more than limit bytes, with a page for each entry.
func exceedsSize(tree fs.FS, limit int64) bool {
	var total int64
	_ = fs.WalkDir(tree, ".", func(_ string, entry fs.DirEntry, err error) error { // the copy reports what is unreadable
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		total += info.Size() + int64(os.Getpagesize())
		if total > limit {
			return fs.SkipAll
		}
		return nil
	})
	return total > limit
}
