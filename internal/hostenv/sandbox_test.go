package hostenv_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// createIdentity returns a self-signed certificate for 127.0.0.1 and its private key, both as PEM.
func createIdentity(t *testing.T) (certificate, privateKey string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testbed.Must(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: rand.Text()}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	certificateDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testbed.Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	testbed.Must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificateDER})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

// tlsServer serves the identity in server.pem on the sandbox's loopback, and prints its port. It answers as an npm registry.
const tlsServer = `
import http.server, ssl
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = b'{"name": "a", "dist-tags": {"latest": "1.2.3"}, "versions": {"1.2.3": {"name": "a", "version": "1.2.3"}}}'
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("server.pem")
server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
`

func startTLSServer(fixture *testbed.Fixture, identity string) {
	fixture.OK("exec", "cat >server.pem <<'END'\n"+identity+"END\ncat >server.py <<'END'"+tlsServer+"END\n"+
		`rm -f port; mkfifo port; python3 server.py >port 2>/dev/null & read -r number <port; url=https://127.0.0.1:$number`)
}

func TestHostCertificateAuthoritiesAreTrusted(t *testing.T) {
	t.Parallel()
	applies := func(target testbed.Target) bool {
		return slices.Contains([]string{"native", "docker", "podman", "kubernetes", "singularity"}, target.Name)
	}
	testbed.EachIf(t, applies, func(t *testing.T, fixture *testbed.Fixture) {
		certificate, privateKey := createIdentity(t)
		fixture.Env = append(fixture.Env, "NODE_EXTRA_CA_CERTS="+fixture.Write("company.pem", privateKey+certificate))
		startTLSServer(fixture, privateKey+certificate)
		clients := []string{
			`curl -sS $url`,
			`python3 -c 'import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read())' $url`,
			// apt ignores no_proxy, and Apptainer has no second user for it to become.
			`env -u http_proxy -u https_proxy /usr/lib/apt/apt-helper -o APT::Sandbox::User=root download-file $url/a /tmp/a >&2 && cat /tmp/a`,
		}
		if _, err := exec.LookPath("npm"); err == nil && fixture.Target.Name == "native" {
			clients = append(clients, `npm view --no-update-notifier --fetch-retries 0 --registry $url a version`)
		}
		for _, client := range clients {
			testbed.Contains(t, fixture.OK("exec", client), "1.2.3")
		}
		fixture.OK("exec", `git ls-remote $url`)

		// The public roots stay trusted, and a key in the host's file stays on the host.
		bundle := fixture.OK("exec", `cat "$SSL_CERT_FILE"`)
		testbed.Equal(t, strings.Count(bundle, "BEGIN CERTIFICATE") > 1, true)
		testbed.Equal(t, strings.Contains(bundle, "PRIVATE KEY"), false)

		// After a restart without the variable, the authority is not trusted.
		fixture.OK("stop")
		fixture.Env = fixture.Env[:len(fixture.Env)-1]
		startTLSServer(fixture, privateKey+certificate)
		const curlUntrustedCertificate = 60
		testbed.Equal(t, fixture.Berth("exec", clients[0]).Code, curlUntrustedCertificate)
	})
}

func TestHostTimeZoneIsFollowed(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, fixture *testbed.Fixture) {
		const printOffsets = `for seconds in 1700000000 1720000000; do date -d @$seconds +%z; done` // in November and July
		fixture.Env = append(fixture.Env, "TZ=America/New_York")
		testbed.Equal(t, fixture.OK("exec", printOffsets), "-0500\n-0400\n")

		fixture.OK("stop")
		path := filepath.Join(fixture.Home, "config.yaml")
		settings, _ := os.ReadFile(path) // a target may have none
		fixture.Write(path, string(settings)+"timezone: Asia/Kolkata\n")
		testbed.Equal(t, fixture.OK("exec", printOffsets), "+0530\n+0530\n")

		// The shell's own value wins, and persists.
		fixture.OK("exec", "export TZ=JST-9")
		fixture.OK("stop")
		testbed.Equal(t, fixture.OK("exec", printOffsets), "+0900\n+0900\n")
	})
}
