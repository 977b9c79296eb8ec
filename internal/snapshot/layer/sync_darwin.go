package layer

import "golang.org/x/sys/unix"

// syncFilesystem writes the dirty data of every file system to disk.
func syncFilesystem(string) error { return unix.Sync() }
