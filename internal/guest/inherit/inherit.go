// Package inherit applies the host's certificate authorities and time zone inside a sandbox.
//
// A sandbox's own certificate authority is appended to the image's system bundle, whose status is checked before each call. A
// mount there would make update-ca-certificates fail, since that replaces the bundle by rename.
package inherit

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/wire"
)

// Apply writes the files that settings need below directory, and returns the NAME=value pairs that select them.
// The caller must then call WriteCertificates.
func Apply(settings wire.Inherited, directory string) ([]string, error) {
	trustEnv, err := applyTrust(settings.Trust, directory)
	if err != nil {
		return nil, fmt.Errorf("select the host's certificate authorities: %w", err)
	}
	zoneEnv, err := applyTimeZone(settings.TimeZone, ZoneDirectory, directory)
	if err != nil {
		return nil, fmt.Errorf("install the host's time zone: %w", err)
	}
	return append(trustEnv, zoneEnv...), nil
}

// WriteCertificates writes the certificate authorities that Apply has selected. certificates is the data of the Boot call.
func WriteCertificates(trust *wire.Trust, certificates io.Reader, directory string) error {
	if trust == nil || !trust.HasCertificates {
		return nil
	}
	// Most of the variables replace a client's roots, so the file also holds what the image trusts.
	imagePaths := []string{FindSystemBundle()}
	for _, name := range BundleVariables {
		imagePaths = append(imagePaths, os.Getenv(name))
	}
	slices.Sort(imagePaths)
	bundlePath := filepath.Join(directory, bundleName)
	err := writeMergedBundle(bundlePath, certificates, slices.Compact(imagePaths))
	if err == nil && trust.HasAuthority {
		err = writeKeyStore(bundlePath)
	}
	if err != nil {
		return fmt.Errorf("install the host's certificate authorities: %w", err)
	}
	return nil
}

// writePublicFile creates a file and its parents, readable by every user: apt, for one, downloads as a user of its own.
func writePublicFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil { //nolint:gosec // the content is public
		return err
	}
	return os.WriteFile(path, content, 0o644) //nolint:gosec // the content is public
}
