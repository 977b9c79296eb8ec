package native_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"
	"time"

	"github.com/berth/berth/internal/testbed"
)

// hostName is the host's loopback, as a sandbox's proxy knows it.
const hostName = "host.berth.internal"

// serveTLS serves the fixture's Dir, and leaves its certificate there as ca.pem.
func serveTLS(t *testing.T, fixture *testbed.Fixture) (host string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testbed.Must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: hostName}, DNSNames: []string{hostName}, NotAfter: time.Now().Add(time.Hour),
		NotBefore: time.Now().Add(-time.Hour), IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testbed.Must(t, err)
	fixture.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	server := httptest.NewUnstartedServer(http.FileServer(http.Dir(fixture.Dir)))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return fmt.Sprint(hostName, ":", server.Listener.Addr().(*net.TCPAddr).Port)
}

func buildMapFS(prefix string, pairs ...string) fstest.MapFS {
	files := fstest.MapFS{}
	for i := 0; i < len(pairs); i += 2 {
		files[prefix+pairs[i]] = &fstest.MapFile{Data: []byte(pairs[i+1]), Mode: 0o755}
	}
	return files
}

func buildZip(t *testing.T, files fstest.MapFS) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for name, file := range files {
		entry, err := w.Create(name)
		testbed.Must(t, err)
		_, _ = entry.Write(file.Data)
	}
	testbed.Must(t, w.Close())
	return out.String()
}

func buildTarball(t *testing.T, files fstest.MapFS) string {
	var out bytes.Buffer
	packed := gzip.NewWriter(&out)
	w := tar.NewWriter(packed)
	testbed.Must(t, errors.Join(w.AddFS(files), w.Close(), packed.Close()))
	return out.String()
}

// TestInstallThroughTheProxy uses the machine's own tools against registries on its loopback.
func TestInstallThroughTheProxy(t *testing.T) {
	fixture := newFixture(t)
	host := serveTLS(t, fixture)
	url := "https://" + host

	fixture.Write("simple/hello/index.html", `<a href="/hello-1-py3-none-any.whl">hello-1-py3-none-any.whl</a>`)
	fixture.Write("hello-1-py3-none-any.whl", buildZip(t, buildMapFS("hello", ".py", `def main(): print("pip")`,
		"-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: hello\nVersion: 1\n", "-1.dist-info/RECORD", "",
		"-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"-1.dist-info/entry_points.txt", "[console_scripts]\nhello-pip = hello:main\n")))
	manifest := `{"name": "hello", "version": "1.0.0", "bin": {"hello-npm": "main.js"}, "dist": {"tarball": "` + url + `/hello.tgz"}}`
	fixture.Write("npm/hello", `{"name": "hello", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": `+manifest+`}}`)
	fixture.Write("hello.tgz",
		buildTarball(t, buildMapFS("package/", "package.json", manifest, "main.js", "#!/usr/bin/env node\nconsole.log('npm')\n")))
	const module, modFile = "example.test/hello-go", "module example.test/hello-go\n"
	fixture.Write("go/"+module+"/@v/list", "v1.0.0\n")
	fixture.Write("go/"+module+"/@v/v1.0.0.info", `{"Version": "v1.0.0"}`)
	fixture.Write("go/"+module+"/@v/v1.0.0.mod", modFile)
	fixture.Write("go/"+module+"/@v/v1.0.0.zip",
		buildZip(t, buildMapFS(module+"@v1.0.0/", "go.mod", modFile, "main.go", `package main; func main() { println("go") }`)))
	fixture.Write("repo/file", "git\n")
	repo := exec.Command("sh", "-ec", "git init -q; git add .; git -c user.name=n -c user.email=e@example.com commit -qm m; git update-server-info")
	repo.Dir = filepath.Join(fixture.Dir, "repo")
	testbed.Equal(t, testbed.Run(t, repo).Code, 0)
	fixture.Write("page", "curl\n")

	fixture.Set("container_cpu", "0", "network_allow", `["`+host+`"]`, "docker_volumes", `["`+fixture.Dir+`/ca.pem:/ca.pem:ro"]`)
	fixture.OK("exec", "export GIT_SSL_CAINFO=/ca.pem PIP_CERT=/ca.pem NODE_EXTRA_CA_CERTS=/ca.pem SSL_CERT_FILE=/ca.pem CURL_CA_BUNDLE=/ca.pem")
	for _, c := range []struct{ program, install, run string }{
		{"curl", "curl -fsSO " + url + "/page", "cat page"},
		{"git", "git clone " + url + "/repo/.git clone", "cat clone/file"},
		{"pip", "pip install --disable-pip-version-check --index-url " + url + "/simple hello", "hello-pip"},
		{"npm", "npm install --global --no-audit --no-update-notifier --registry " + url + "/npm hello", "hello-npm"},
		{"go", "GOPROXY=" + url + "/go GOSUMDB=off go install " + module + "@v1.0.0", "hello-go 2>&1"},
	} {
		t.Run(c.program, func(t *testing.T) {
			if fixture.Berth("exec", "command -v "+c.program).Code != 0 {
				testbed.Skip(t, "needs "+c.program)
			}
			fixture.OK("exec", c.install)
			fixture.OK("stop")
			testbed.Equal(t, fixture.OK("exec", c.run), c.program+"\n")
		})
	}
}
