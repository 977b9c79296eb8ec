package template

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire"
)

const (
	// MaxUploadBytes bounds the archive of one COPY step.
	MaxUploadBytes = 8 << 30
	// uploadRetention is how long an upload stays cached after its last use.
	uploadRetention = 7 * 24 * time.Hour
	hashLength      = 64
)

func isHash(text string) bool {
	return len(text) == hashLength && strings.Trim(text, "0123456789abcdef") == ""
}

// getUploadPath returns the file of an upload. The SDK computes hash, and Berth cannot verify it, so profiles share no uploads.
func (c *Catalog) getUploadPath(hash string) (string, error) {
	if !isHash(hash) {
		return "", wire.Errorf(wire.Invalid, "the hash %.80q is not %d hexadecimal digits", hash, hashLength)
	}
	settings, err := c.manager.LoadSettings()
	if err != nil {
		return "", err
	}
	return filepath.Join(settings.CacheDir(), "e2b-uploads", settings.Profile, hash), nil
}

// HasUpload reports whether the upload with hash is cached, and if so keeps it for another uploadRetention.
func (c *Catalog) HasUpload(hash string) (bool, error) {
	uploadPath, err := c.getUploadPath(hash)
	if err != nil {
		return false, err
	}
	err = os.Chtimes(uploadPath, time.Time{}, time.Now())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// StoreUpload caches archive, which is a tar archive with or without gzip, and deletes the uploads that have expired.
func (c *Catalog) StoreUpload(hash string, archive io.Reader) error {
	uploadPath, err := c.getUploadPath(hash)
	if err != nil {
		return err
	}
	directory := filepath.Dir(uploadPath)
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return fmt.Errorf("create the directory of uploads: %w", err)
	}
	fstree.RemoveOldEntries(directory, uploadRetention)
	file, err := renameio.NewPendingFile(uploadPath, renameio.WithTempDir(directory), renameio.WithPermissions(0o600))
	if err != nil {
		return fmt.Errorf("create %s: %w", uploadPath, err)
	}
	defer func() { _ = file.Cleanup() }() // or it expires
	if _, err := io.Copy(file, archive); err != nil {
		return fmt.Errorf("write %s: %w", uploadPath, err)
	}
	return file.CloseAtomicallyReplace()
}

// writeContext writes one tar archive that has each upload in the directory that is named for its hash.
func (c *Catalog) writeContext(w io.Writer, hashes []string) error {
	archive := tar.NewWriter(w)
	for _, hash := range hashes {
		if err := c.appendUpload(archive, hash); err != nil {
			return fmt.Errorf("read the upload %s: %w", hash, err)
		}
	}
	return archive.Close()
}

func (c *Catalog) appendUpload(archive *tar.Writer, hash string) error {
	uploadPath, err := c.getUploadPath(hash)
	if err != nil {
		return err
	}
	file, err := os.Open(uploadPath) //nolint:gosec // hash has been validated
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	buffered := bufio.NewReader(file)
	var source io.Reader = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		if source, err = gzip.NewReader(buffered); err != nil {
			return err
		}
	}
	upload := tar.NewReader(io.LimitReader(source, MaxUploadBytes))
	for {
		header, err := upload.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		header.Format = tar.FormatPAX
		header.Name = joinBelow(hash, header.Name)
		if header.Typeflag == tar.TypeLink {
			header.Linkname = joinBelow(hash, header.Linkname)
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(archive, upload); err != nil { //nolint:gosec // MaxUploadBytes bounds it
			return err
		}
	}
}
