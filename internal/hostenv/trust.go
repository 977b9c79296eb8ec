package hostenv

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/guest/inherit"
	"github.com/berth/berth/internal/wire"
)

// systemCertificateDirectory holds the same certificates as the system bundle.
const systemCertificateDirectory = "/etc/ssl/certs"

var (
	// extraBundleVariables are read on the host. In a sandbox, their clients read one of inherit.BundleVariables.
	extraBundleVariables = []string{"npm_config_cafile", "NPM_CONFIG_CAFILE", "CONDA_SSL_CERT_FILE"}
	// directoryVariables each name a list of directories of PEM files.
	directoryVariables = []string{"SSL_CERT_DIR", "GIT_SSL_CAPATH"}
	// anchorDirectories are where an administrator adds certificate authorities to the system bundle.
	anchorDirectories = []string{
		"/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors", "/etc/pki/trust/anchors",
		"/etc/ca-certificates/trust-source/anchors",
	}
)

// collectTrust returns nil for a host with no certificate authority of its own, so that the image's trust stays as it is.
// sharesSystem means that the sandbox already has the host's system bundle.
func collectTrust(c *config.Config, sharesSystem bool, warn func(error)) *wire.Trust {
	systemBundle := inherit.FindSystemBundle()
	customized := slices.ContainsFunc(anchorDirectories, func(directory string) bool { return len(listFiles(directory)) > 0 })
	var bundle inherit.Bundle
	for _, name := range slices.Concat(inherit.BundleVariables, extraBundleVariables) {
		path, _ := c.Lookup(name)
		if path == "" {
			continue
		}
		customized = true
		if isSameFile(path, systemBundle) {
			continue
		}
		if err := bundle.AddFile(path); err != nil {
			warn(fmt.Errorf("the sandbox does not trust the certificates of %s: %w", name, err))
		}
	}
	for _, name := range directoryVariables {
		directories, _ := c.Lookup(name)
		for _, directory := range filepath.SplitList(directories) {
			customized = true
			if isSameFile(directory, systemCertificateDirectory) {
				continue
			}
			for _, path := range listFiles(directory) {
				_ = bundle.AddFile(path) // TLS clients skip an unreadable entry too
			}
		}
	}
	if !customized {
		return nil
	}
	certificates := string(convertTrustedCertificates(bundle.PEM()))
	if !sharesSystem {
		certificates += readSystemBundle(systemBundle)
	}
	return &wire.Trust{HasCertificates: certificates != "", PEM: certificates}
}

// readSystemBundle returns the certificates in the file at path, or "" if it cannot be read. Decoding and encoding
// them would take a sixth of a cold start, so a file that has only CERTIFICATE blocks is returned as it is.
func readSystemBundle(path string) string {
	text, _ := os.ReadFile(path) // a host may have none
	count := bytes.Count(text, []byte("-----BEGIN CERTIFICATE-----\n"))
	if count > 0 && count == bytes.Count(text, []byte("-----BEGIN ")) {
		return string(text)
	}
	var bundle inherit.Bundle
	bundle.Add(text)
	return string(convertTrustedCertificates(bundle.PEM()))
}

func listFiles(directory string) []string {
	entries, _ := os.ReadDir(directory)
	var paths []string
	for _, entry := range entries {
		paths = append(paths, filepath.Join(directory, entry.Name()))
	}
	return paths
}

func isSameFile(firstPath, secondPath string) bool {
	first, firstErr := os.Stat(firstPath)
	second, secondErr := os.Stat(secondPath)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
