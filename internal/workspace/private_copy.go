package workspace

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// A guarded directory past either limit is read-only, and is not copied.
const (
	maxCopiedEntries  = 500
	maxCopiedFileSize = 1 << 20
)

var errTooLarge = errors.New("the directory is too large to copy")

// copiedEntry is a file, a directory or a symbolic link.
type copiedEntry struct {
	// name is relative to the guarded directory.
	name    string
	mode    fs.FileMode
	content []byte
}

// guardWithCopy gives the sandbox a writable copy of the project's directory name, so that git and
// installers work on it. Each file that changes on the host replaces its copy, and nothing goes the other way.
func (p *planner) guardWithCopy(name string) error {
	path := filepath.Join(p.Project, name)
	entries, err := readEntries(p.projectRoot, name)
	if err != nil {
		p.addGuard(path, path, true)
		return nil //nolint:nilerr // it is guarded all the same
	}
	storeName := formatStoreName(path)
	source, err := p.store.ensureDir(storeName)
	if err != nil {
		return err
	}
	p.addGuard(path, source, false)
	previousHashes := map[string]string{}
	_ = json.Unmarshal([]byte(p.store.readBase(storeName+".json")), &previousHashes) // without them, every file is copied
	hashes := map[string]string{}
	for _, entry := range entries {
		p.watchContent(filepath.Join(path, entry.name))
		hashes[entry.name] = fmt.Sprintf("%v %x", entry.mode, sha256.Sum256(entry.content))
		if entry.name != "." && hashes[entry.name] != previousHashes[entry.name] {
			if err := writeEntry(p.store.own, filepath.Join(storeName, entry.name), entry); err != nil {
				p.addNotice("the sandbox's copy of %s is outdated: %v", filepath.Join(path, entry.name), err)
			}
		}
		delete(previousHashes, entry.name)
	}
	for deletedName := range previousHashes {
		_ = p.store.own.RemoveAll(filepath.Join(storeName, deletedName)) // git status shows one that stays
	}
	encoded, err := json.Marshal(hashes)
	if err != nil {
		return err
	}
	return p.store.writeBase(storeName+".json", string(encoded))
}

// readEntries returns the tree at dir in root, parents first.
func readEntries(root *os.Root, dir string) (entries []copiedEntry, err error) {
	err = fs.WalkDir(root.FS(), dir, func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := root.Lstat(name)
		if err != nil {
			return err
		}
		if len(entries) == maxCopiedEntries || info.Size() > maxCopiedFileSize {
			return errTooLarge
		}
		entry := copiedEntry{mode: info.Mode()}
		entry.name, _ = filepath.Rel(dir, name) // name is in dir
		switch info.Mode().Type() {
		case fs.ModeDir:
		case fs.ModeSymlink:
			var target string
			target, err = root.Readlink(name)
			entry.content = []byte(target)
		case 0:
			entry.content = readRegularFile(root, name)
		default:
			return nil
		}
		entries = append(entries, entry)
		return err
	})
	return entries, err
}

func writeEntry(root *os.Root, name string, entry copiedEntry) error {
	if info, err := root.Lstat(name); err == nil && info.IsDir() && entry.mode.IsDir() {
		return nil
	}
	if err := errors.Join(root.RemoveAll(name), root.MkdirAll(filepath.Dir(name), 0o755)); err != nil {
		return err
	}
	switch entry.mode.Type() {
	case fs.ModeDir:
		return root.Mkdir(name, 0o755)
	case fs.ModeSymlink:
		return root.Symlink(string(entry.content), name)
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, entry.mode.Perm())
	if err != nil {
		return err
	}
	_, err = file.Write(entry.content)
	return errors.Join(err, file.Close())
}
