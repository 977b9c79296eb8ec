package inherit

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/berth/berth/internal/wire"
)

// maxBundleSize is the largest file that certificates are read from.
const maxBundleSize = 4 << 20

// TrustedCertificateType is the PEM type of a certificate with OpenSSL's trust settings.
const TrustedCertificateType = "TRUSTED CERTIFICATE"

// bundleName is the file that holds the sandbox's certificate authorities.
const bundleName = "ca-certificates.crt"

// UpdateDir is in the scratch directory, and holds the certificate authorities that were installed after the boot.
const UpdateDir = "trust"

// RequestsBundleVariable is set only if the image sets it. Python's requests falls back on CURL_CA_BUNDLE,
// and its own variable would override a CURL_CA_BUNDLE that the user exports.
const RequestsBundleVariable = "REQUESTS_CA_BUNDLE"

// BundleVariables each name a PEM file of certificate authorities, for one family of TLS clients.
var BundleVariables = []string{
	"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", RequestsBundleVariable, "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "AWS_CA_BUNDLE",
	"CARGO_HTTP_CAINFO", "DENO_CERT", "NIX_SSL_CERT_FILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HTTPLIB2_CA_CERTS",
}

// FindSystemBundle returns the path of the operating system's certificate authorities, or "" if it has none.
func FindSystemBundle() string {
	for _, path := range SystemBundlePaths {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// Bundle is a set of certificates. Its zero value is empty.
type Bundle struct {
	encoded bytes.Buffer
	seen    map[string]bool
}

// Add adds the certificates in text. Everything else, such as a private key in the same file, is left out.
// It reports whether text has any certificate.
func (b *Bundle) Add(text []byte) (hasCertificate bool) {
	if b.seen == nil {
		b.seen = map[string]bool{}
	}
	for block, rest := pem.Decode(bytes.TrimPrefix(text, []byte("\ufeff"))); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "X509 CERTIFICATE" { // OpenSSL's legacy name
			block.Type = "CERTIFICATE"
		}
		if block.Type != "CERTIFICATE" && block.Type != TrustedCertificateType {
			continue
		}
		hasCertificate = true
		if key := block.Type + string(block.Bytes); !b.seen[key] {
			b.seen[key] = true
			b.encoded.Write(pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes}))
		}
	}
	return hasCertificate
}

func openBundleFile(path string) (*os.File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxBundleSize {
		return nil, fmt.Errorf("%s is not a regular file of at most %d MiB", path, maxBundleSize>>20)
	}
	return os.Open(path)
}

// AddFile adds the certificates in the regular file at path.
func (b *Bundle) AddFile(path string) error {
	file, err := openBundleFile(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(file)
	if err == nil && !b.Add(text) {
		return fmt.Errorf("%s has no certificate in PEM format", path)
	}
	return err
}

// PEM returns the certificates in the order in which they were added.
func (b *Bundle) PEM() []byte { return b.encoded.Bytes() }

func applyTrust(trust *wire.Trust, directory string) (env []string, err error) {
	if trust == nil {
		return nil, nil
	}
	path := FindSystemBundle()
	if trust.HasCertificates {
		path = filepath.Join(directory, bundleName)
		if env, err = configureGnuTLSClients(path); err != nil {
			return nil, err
		}
	}
	if trust.HasAuthority { // only then, since Java prints a line to stderr about its variable
		env = append(env, formatJavaOptions(path))
	}
	if path == "" {
		return nil, nil
	}
	for _, name := range BundleVariables {
		if name != RequestsBundleVariable || os.Getenv(name) != "" {
			env = append(env, name+"="+path)
		}
	}
	return env, nil
}

// configureGnuTLSClients points apt and wget, which read no bundle variable, at bundlePath through configuration files.
func configureGnuTLSClients(bundlePath string) ([]string, error) {
	var env []string
	for _, client := range []struct{ variable, replacedPath, fileName, setting string }{
		{"APT_CONFIG", "", "apt.conf", `Acquire::https::CaInfo "` + bundlePath + `";`},
		{"SYSTEM_WGETRC", "/etc/wgetrc", "wgetrc", "ca_certificate = " + bundlePath},
	} {
		if os.Getenv(client.variable) != "" {
			continue
		}
		replaced, _ := os.ReadFile(client.replacedPath) // it is optional
		path := filepath.Join(filepath.Dir(bundlePath), client.fileName)
		if err := writePublicFile(path, append([]byte(client.setting+"\n"), replaced...)); err != nil {
			return nil, err
		}
		env = append(env, client.variable+"="+path)
	}
	return env, nil
}
