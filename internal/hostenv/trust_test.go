package hostenv

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSystemBundleYieldsOnlyCertificates(t *testing.T) {
	const certificate = "-----BEGIN CERTIFICATE-----\nYQ==\n-----END CERTIFICATE-----\n"
	const privateKey = "-----BEGIN PRIVATE KEY-----\nYg==\n-----END PRIVATE KEY-----\n"
	path := filepath.Join(t.TempDir(), "bundle.pem")
	for content, expected := range map[string]string{
		certificate:              certificate,
		certificate + privateKey: certificate,
		"\ufeff" + strings.ReplaceAll(certificate, "\n", "\r\n"): certificate,
		"# no certificate\n": "",
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if actual := readSystemBundle(path); actual != expected {
			t.Errorf("readSystemBundle of %q is %q, expected %q", content, actual, expected)
		}
	}
}
