package agent

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/berth/berth/internal/fstree"
)

// unusedVersionLifetime is how long a version stays after its last start, for an agent that still runs it.
const unusedVersionLifetime = 3 * 24 * time.Hour

// storeInstallation puts the files of source into a subdirectory of programsDir, each at its path on the host, and returns its name.
// So a sandbox sees nothing that lies beside them, and keeps working when the host updates or removes the agent.
func storeInstallation(source *installation, programsDir string) (version string, err error) {
	digest := sha256.New()
	for _, path := range []string{source.entry, filepath.Join(source.paths[0], "package.json"), source.paths[0], source.node} {
		if info, err := os.Stat(path); err == nil {
			_, _ = fmt.Fprintln(digest, path, info.Size(), info.ModTime().UnixNano())
		}
	}
	version = fmt.Sprintf("%.6x", digest.Sum(nil))
	versionDir := filepath.Join(programsDir, version)
	if os.Chtimes(versionDir, time.Time{}, time.Now()) == nil {
		return version, nil
	}
	fstree.RemoveOldEntries(programsDir, unusedVersionLifetime)
	stagedDir, err := os.MkdirTemp(programsDir, ".new-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(stagedDir) }()
	for _, path := range source.paths {
		err := filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || isCredentialFile(entry.Name()) && !entry.IsDir() {
				return err
			}
			return linkEntry(path, entry, stagedDir)
		})
		if err != nil {
			return "", err
		}
	}
	if err := os.Chmod(stagedDir, 0o755); err != nil { //nolint:gosec // any user of an image runs it
		return "", err
	}
	if err := os.Rename(stagedDir, versionDir); err != nil && !errors.Is(err, fs.ErrExist) { // another process may have stored it
		return "", err
	}
	return version, nil
}

// linkEntry creates the file at path below root too, as a hard link if it can. Any user can read the result.
func linkEntry(path string, entry fs.DirEntry, root string) error {
	target := filepath.Join(root, path)
	if _, err := os.Lstat(target); err == nil { // a package and its dependency may both contain it
		return nil
	}
	if err := makePublicDir(filepath.Dir(target)); err != nil {
		return err
	}
	info, err := entry.Info()
	switch {
	case err != nil:
		return err
	case info.Mode().Type() == fs.ModeSymlink:
		destination, err := os.Readlink(path)
		if err != nil {
			return err
		}
		return os.Symlink(destination, target)
	case !info.Mode().IsRegular():
		return nil
	case info.Mode()&0o004 != 0 && os.Link(path, target) == nil:
		return nil
	}
	return copyFile(path, target, getPublicMode(info.Mode()))
}

// getPublicMode returns the mode that lets any user read a file, and execute it if its owner can.
func getPublicMode(mode fs.FileMode) fs.FileMode {
	if mode&0o100 != 0 {
		return 0o755
	}
	return 0o644
}

// makePublicDir is os.MkdirAll without the umask.
func makePublicDir(dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := makePublicDir(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	return os.Chmod(dir, 0o755) //nolint:gosec // any user of an image reads it
}

func copyFile(sourcePath, targetPath string, mode fs.FileMode) error {
	source, err := os.Open(sourcePath)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	target, err := os.OpenFile(targetPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Chmod(mode), target.Close())
}
