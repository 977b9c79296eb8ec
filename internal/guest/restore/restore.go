// Package restore saves a persistent directory as an archive, and replaces its contents with one.
// The directory may be a mount point, so an archive is staged inside it, and its entries are swapped one by one.
package restore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire/archive"
)

const (
	stagingDir = ".berth-restore"
	stagedTree = stagingDir + "/tree"
	// stagedMarker holds the snapshot's id and the tree's fingerprint. It exists only while the tree is complete.
	stagedMarker = stagingDir + "/complete"
	// undeletablePrefix starts the name of a replaced entry that this user cannot delete.
	undeletablePrefix = ".berth-replaced"
)

// Directory is a persistent directory.
type Directory struct {
	Root *os.Root
	// Excluded holds the clean paths in Root that are neither read nor changed, such as mount points.
	Excluded []string
}

func (d Directory) isExcluded(name string) bool {
	return name == stagingDir || fstree.IsWithinAny(name, d.Excluded)
}

func (d Directory) containsExcluded(name string) bool {
	return slices.ContainsFunc(d.Excluded, func(excluded string) bool { return fstree.IsBelow(excluded, name) })
}

// Save writes the directory as an archive.
func (d Directory) Save(w io.Writer) error {
	isOmitted := func(name string) bool {
		return d.isExcluded(name) || strings.HasPrefix(path.Base(name), undeletablePrefix)
	}
	return archive.Pack(d.Root, ".", w, archive.PackOptions{FIFOs: true, OverrideModes: true, Skip: isOmitted})
}

// Stage extracts an archive for Commit. After a failure nothing is staged.
func (d Directory) Stage(r io.Reader, snapshotID string) (err error) {
	if err := d.Clean(); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = d.Clean() // or the host repeats it
		}
	}()
	if err := d.Root.MkdirAll(stagedTree, 0o700); err != nil {
		return err
	}
	tree, err := d.Root.OpenRoot(stagedTree)
	if err != nil {
		return err
	}
	defer func() { _ = tree.Close() }()
	var fingerprint uint64
	options := archive.Options{Top: ".", Owners: true, FIFOs: true, Skip: d.isExcluded, Fingerprint: &fingerprint}
	if err := archive.Unpack(tree, r, options); err != nil {
		return err
	}
	return d.Root.WriteFile(stagedMarker, fmt.Append(nil, snapshotID, " ", fingerprint), 0o600)
}

// Clean deletes what is staged.
func (d Directory) Clean() error { return archive.RemoveAll(d.Root, stagingDir) }

// isStaged reports whether Stage has completed for snapshotID, and with verify that nothing has changed the tree since.
func (d Directory) isStaged(snapshotID string, verify bool) bool {
	marker, err := d.Root.ReadFile(stagedMarker)
	if err != nil || !verify {
		return strings.HasPrefix(string(marker), snapshotID+" ")
	}
	fingerprint, err := archive.ComputeFingerprint(d.Root, stagedTree)
	return err == nil && string(marker) == fmt.Sprint(snapshotID, " ", fingerprint)
}

// Commit deletes the directory's contents, and reports whether it has replaced them with the staged tree of snapshotID.
// If not, as after an interrupted Commit, the caller stages again, and that needs space for only one copy.
// verify must be false then, since a file system that rounds times never matches the fingerprint.
func (d Directory) Commit(snapshotID string, verify bool) (isCommitted bool, err error) {
	if !d.isStaged(snapshotID, verify) {
		return false, d.removeEverything()
	}
	if err := d.removeContents("."); err != nil {
		return false, err
	}
	if err := d.Root.Remove(stagedMarker); err != nil {
		return false, err
	}
	top, err := d.Root.Lstat(stagedTree)
	if err != nil {
		return false, err
	}
	if err := d.resolveConflicts(); err != nil {
		return false, err
	}
	err = archive.MoveContents(d.Root, stagedTree, ".")
	if errors.Is(err, syscall.EXDEV) && verify { // the restart has made the tree part of a lower layer of an overlay
		return false, d.removeEverything()
	}
	if err != nil {
		return false, err
	}
	if err := d.Clean(); err != nil {
		return false, err
	}
	// Only the directory's owner may set these, which is no reason to fail the restore.
	owner := top.Sys().(*syscall.Stat_t)
	_ = d.Root.Chtimes(".", top.ModTime(), top.ModTime())
	_ = d.Root.Chown(".", int(owner.Uid), int(owner.Gid))
	_ = d.Root.Chmod(".", top.Mode())
	return true, nil
}

// removeEverything deletes the staged tree and the directory's contents.
func (d Directory) removeEverything() error {
	if err := d.Clean(); err != nil {
		return err
	}
	return d.removeContents(".")
}

// resolveConflicts deletes from the staged tree the excluded paths, and any file that has the name of a remaining parent of one.
func (d Directory) resolveConflicts() error {
	if err := d.Root.Chmod(stagedTree, 0o700); err != nil {
		return err
	}
	tree, err := d.Root.OpenRoot(stagedTree)
	if err != nil {
		return err
	}
	defer func() { _ = tree.Close() }()
	for _, excluded := range d.Excluded {
		name := ""
		for element := range strings.SplitSeq(excluded, "/") {
			name = path.Join(name, element)
			staged, stagedErr := tree.Lstat(name)
			if _, err := d.Root.Lstat(name); err != nil || stagedErr != nil {
				break
			}
			if name == excluded || !staged.IsDir() {
				if err := archive.RemoveAll(tree, name); err != nil {
					return err
				}
			} else {
				_ = d.Root.Chmod(name, staged.Mode()|0o700) // only its owner may
			}
		}
	}
	return nil
}

// removeContents empties dir, except for the excluded paths and their parents. It follows no link.
func (d Directory) removeContents(dir string) error {
	if info, err := d.Root.Lstat(dir); err == nil && info.Mode()&0o700 != 0o700 {
		_ = d.Root.Chmod(dir, info.Mode()|0o700) // if another user owns it, the next call reports the error
	}
	names, err := archive.ListNames(d.Root, dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := d.removeEntry(path.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

func (d Directory) removeEntry(name string) error {
	if d.isExcluded(name) {
		return nil
	}
	if info, err := d.Root.Lstat(name); err == nil && info.IsDir() && d.containsExcluded(name) {
		err := d.removeContents(name)
		_ = d.Root.Remove(name) // if it is empty
		return err
	}
	err := archive.RemoveAll(d.Root, name)
	if errors.Is(err, fs.ErrPermission) { // it has files of another user, as after sudo
		return d.Root.Rename(name, path.Join(path.Dir(name), undeletablePrefix+archive.TempName()))
	}
	return err
}
