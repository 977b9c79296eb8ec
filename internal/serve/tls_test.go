package serve_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"os"
	"testing"

	"github.com/berth/berth/internal/egress/authority"
	"github.com/berth/berth/internal/testbed"
)

func TestTLSAuthorityIsValidOnlyForTheE2BDomain(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.Env = append(fixture.Env, "NODE_EXTRA_CA_CERTS=", "SSL_CERT_FILE=")
	testbed.Contains(t, fixture.Berth("serve", "--tls", "--e2b-domain", "../a", "--print-env").Stderr, "the E2B domain must be")
	s := startServer(t, fixture, "--tls", "--e2b-domain", "e2b.test")
	testbed.Equal(t, s.variables["E2B_API_URL"], "")
	certificate, err := os.ReadFile(s.variables["NODE_EXTRA_CA_CERTS"])
	testbed.Must(t, err)
	bundle, err := os.ReadFile(s.variables["SSL_CERT_FILE"])
	testbed.Must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	if len(bundle) <= len(certificate) {
		t.Error("SSL_CERT_FILE lacks the system's authorities")
	}

	s.client.Transport.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS13}
	const sandboxID = "aaaaaaaaaaaaaaaaaaaa"
	domain := s.variables["E2B_DOMAIN"]
	s.expectStatus(http.StatusNotFound, "DELETE https://api."+domain+"/sandboxes/"+sandboxID, nil, "X-API-Key", s.variables["E2B_API_KEY"])
	s.expectStatus(http.StatusBadGateway, "GET https://49983-"+sandboxID+"."+domain+"/health", nil)
	s.expectStatus(http.StatusOK, "GET /sandboxes", nil)

	keyPair, err := os.ReadFile(fixture.Home + "/serve/e2b.test.key")
	testbed.Must(t, err)
	for _, host := range []string{"example.com", "127.0.0.1", "::1"} {
		leaf, err := authority.New(keyPair).IssueCertificate(host)
		testbed.Must(t, err)
		_, err = leaf.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host})
		if invalid, _ := errors.AsType[x509.CertificateInvalidError](err); invalid.Reason != x509.CANotAuthorizedForThisName {
			t.Errorf("a certificate for %s gave %v, expected a name constraint's error", host, err)
		}
	}
}
