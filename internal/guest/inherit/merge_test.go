package inherit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
)

func TestMergedBundleHasEachCertificateOnceAndNothingElse(t *testing.T) {
	formatBlock := func(kind, body string) string {
		return "-----BEGIN " + kind + "-----\n" + body + "\n-----END " + kind + "-----\n"
	}
	first := formatBlock("CERTIFICATE", "AAAA")
	second := formatBlock("TRUSTED CERTIFICATE", strings.Repeat("B", 40_000))
	third := strings.ReplaceAll(formatBlock("CERTIFICATE", "CCCC"), "\n", "\r\n")
	key := formatBlock("PRIVATE KEY", "KKKK")
	truncatedKey, _, _ := strings.Cut(key, "-----END")

	directory := t.TempDir()
	imagePath := filepath.Join(directory, "image.pem")
	imageBundle := "\ufeff" + first + "# comment\n" + key + truncatedKey + second + "-----END CERTIFICATE-----"
	if err := os.WriteFile(imagePath, []byte(imageBundle), 0o600); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(directory, bundleName)
	hostCertificates := iotest.OneByteReader(strings.NewReader(first + strings.TrimSpace(third)))
	if err := writeMergedBundle(path, hostCertificates, []string{imagePath, filepath.Join(directory, "missing")}); err != nil {
		t.Fatal(err)
	}
	merged, err := os.ReadFile(path)
	if expected := first + second + strings.TrimSpace(third) + "\n"; err != nil || string(merged) != expected {
		t.Errorf("got %.200q, %v; expected %.200q", merged, err, expected)
	}
}
