package fstree

import "golang.org/x/sys/unix"

// RenameUnsupervised is renameat.
func RenameUnsupervised(oldDirFD int, oldPath string, newDirFD int, newPath string) error {
	return unix.Renameat(oldDirFD, oldPath, newDirFD, newPath)
}
