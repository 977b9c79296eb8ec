package inherit

import (
	"bytes"
	"encoding/pem"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/berth/berth/internal/wire"
)

// SystemBundlePaths are where distributions have their certificate authorities. Most are symbolic links on some.
var SystemBundlePaths = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// systemStoreDirs hold the files that SystemBundlePaths resolve to.
var systemStoreDirs = []string{"/etc/ssl/", "/etc/pki/", "/etc/ca-certificates/", "/var/lib/ca-certificates/"}

// MayHoldAuthority reports whether the guest would add the sandbox's certificate authority to a regular file.
// path is clean, absolute and without symbolic links. An export applies RemoveAuthorities to each such file.
func MayHoldAuthority(path string, size int64) bool {
	return size <= maxBundleSize && slices.ContainsFunc(systemStoreDirs, func(dir string) bool { return strings.HasPrefix(path, dir) })
}

// RemoveAuthorities returns bundle without the certificate authority of any sandbox, and otherwise unchanged.
func RemoveAuthorities(bundle []byte) (filtered []byte) {
	for {
		block, rest := pem.Decode(bundle)
		if block == nil {
			return append(filtered, bundle...)
		}
		text := bundle[:len(bundle)-len(rest)]
		if block.Type == "CERTIFICATE" && bytes.Contains(block.Bytes, []byte(wire.AuthorityNamePrefix)) {
			text = text[:bytes.LastIndex(text, []byte("-----BEGIN "))]
		}
		filtered = append(filtered, text...)
		bundle = rest
	}
}

// ReplaceAuthority makes certificate, in PEM, the only sandbox's authority in the bundle at path. A fork's bundle has its parent's.
// It writes in place and only what differs, so the file keeps its owner, and a reader never misses the system's own certificates.
func ReplaceAuthority(path, certificate string) (err error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0) //nolint:gosec // one of SystemBundlePaths
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	current, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	updated := RemoveAuthorities(current)
	if len(updated) > 0 && updated[len(updated)-1] != '\n' {
		updated = append(updated, '\n')
	}
	updated = append(updated, certificate...)
	if !MayHoldAuthority(path, int64(len(updated))) || bytes.Equal(current, updated) {
		return nil
	}
	offset := 0
	for offset < min(len(current), len(updated)) && current[offset] == updated[offset] {
		offset++
	}
	if _, err := file.WriteAt(updated[offset:], int64(offset)); err != nil {
		return errors.Join(err, file.Truncate(int64(len(current)))) // a partial certificate would make the bundle unreadable
	}
	return file.Truncate(int64(len(updated)))
}
