package layer

import (
	"os"

	"golang.org/x/sys/unix"
)

// syncFilesystem writes the dirty data of the file system of path to disk.
func syncFilesystem(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return unix.Syncfs(int(file.Fd()))
}
