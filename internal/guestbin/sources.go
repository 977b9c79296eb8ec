package guestbin

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"sync"
)

// Sources is the part of the module from which the programs build.
type Sources struct {
	files   fs.FS
	getHash func() (string, error)
}

// NewSources returns the Sources in files, which must not change. Their hash is computed once, since every start of a sandbox needs it.
func NewSources(files fs.FS) Sources {
	return Sources{files: files, getHash: sync.OnceValues(func() (string, error) { return hashFiles(files) })}
}

func hashFiles(files fs.FS) (string, error) {
	hash := sha256.New()
	buffer := make([]byte, 32<<10)
	err := fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := files.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		size, err := io.CopyBuffer(hash, file, buffer)
		_, _ = fmt.Fprintf(hash, "\n%s %d\n", path, size)
		return err
	})
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}
