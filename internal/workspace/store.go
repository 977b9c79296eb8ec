package workspace

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/wire/livemount"
)

// A sandbox's store has two directories.
const (
	// ownDir is writable in the sandbox, at livemount.StoreDir. So the host treats its content as untrusted.
	ownDir = "own"
	// baseDir holds what the host last derived from the user's files, to tell which side has changed.
	baseDir = "base"
	// linkSuffix names the symbolic link to a config file in ownDir. Git follows a link before it replaces the file.
	linkSuffix = ".link"
)

// SystemConfigPath is the file with the user's settings for every repository in the sandbox, for GIT_CONFIG_SYSTEM.
const SystemConfigPath = livemount.StoreDir + "/" + systemConfigName

const systemConfigName = "gitconfig"

// settingsStore holds a sandbox's own git settings, hooks and copies.
type settingsStore struct {
	dir string
	own *os.Root
}

func openStore(dir string) (store settingsStore, err error) {
	if err := errors.Join(os.MkdirAll(filepath.Join(dir, ownDir), 0o700), os.MkdirAll(filepath.Join(dir, baseDir), 0o700)); err != nil {
		return store, err
	}
	if store.dir, err = filepath.EvalSymlinks(dir); err != nil {
		return store, err
	}
	store.own, err = os.OpenRoot(filepath.Join(store.dir, ownDir))
	return store, err
}

// formatStoreName returns the name in the store for the host path.
func formatStoreName(path string) string {
	return fmt.Sprintf("%.6x-%s", sha256.Sum256([]byte(path)), strings.TrimPrefix(filepath.Base(path), "."))
}

// ensureDir makes name a directory in ownDir, whatever the sandbox left there, and returns its host path.
func (s settingsStore) ensureDir(name string) (path string, err error) {
	if info, statErr := s.own.Lstat(name); statErr != nil || !info.IsDir() {
		_ = s.own.Remove(name) // or Mkdir fails
		err = s.own.Mkdir(name, 0o755)
	}
	return filepath.Join(s.own.Name(), name), err
}

// writeFile makes name a file with content in ownDir, and returns its host path.
func (s settingsStore) writeFile(name, content string) (path string, err error) {
	if !hasContent(s.own, name, content) {
		if info, err := s.own.Lstat(name); err == nil && info.IsDir() {
			_ = s.own.RemoveAll(name) // or the rename fails
		}
		err = writeAtomically(s.own, name, content, 0o644)
	}
	return filepath.Join(s.own.Name(), name), err
}

// ensureLink makes the symbolic link to the file name in ownDir.
func (s settingsStore) ensureLink(name string) error {
	target := livemount.StoreDir + "/" + name
	if current, _ := s.own.Readlink(name + linkSuffix); current == target {
		return nil
	}
	return errors.Join(s.own.RemoveAll(name+linkSuffix), s.own.Symlink(target, name+linkSuffix))
}

func (s settingsStore) getBasePath(name string) string { return filepath.Join(s.dir, baseDir, name) }

// readBase returns "" for a file that has not been written.
func (s settingsStore) readBase(name string) string {
	content, _ := os.ReadFile(s.getBasePath(name))
	return string(content)
}

// writeBase writes in place, because nothing can be mounted over the mount of a replaced file.
func (s settingsStore) writeBase(name, content string) error {
	return os.WriteFile(s.getBasePath(name), []byte(content), 0o644) //nolint:gosec // the sandbox's user reads it
}

// HasOwnSettings reports whether guards give a sandbox settings of its own, which those of Berth 1.0 do not.
func HasOwnSettings(guards []config.Volume) bool {
	return len(guards) > 0 && guards[0].Target == livemount.StoreDir
}

// IsConfigGuard reports whether guard is a read-only config file, which ConvertToLiveMount makes a link to a writable one.
func (p Plan) IsConfigGuard(guard config.Volume) bool {
	return filepath.Dir(guard.Source) == filepath.Join(p.storeDir, baseDir)
}

// ConvertToLiveMount returns guard with its source as the running sandbox sees it.
func (p Plan) ConvertToLiveMount(guard config.Volume) livemount.Mount {
	mount := livemount.Mount{Source: guard.Target, Target: guard.Target, ReadOnly: guard.ReadOnly}
	if p.IsConfigGuard(guard) {
		mount.Source = livemount.StoreDir + "/" + filepath.Base(guard.Source) + linkSuffix
	} else if name, isOwn := strings.CutPrefix(guard.Source, filepath.Join(p.storeDir, ownDir)); isOwn {
		mount.Source = livemount.StoreDir + name
	}
	return mount
}

// GetStoreDir returns the directory of the sandbox's own git settings.
func GetStoreDir(s *backend.Sandbox) string { return filepath.Join(s.Dir, "git") }
