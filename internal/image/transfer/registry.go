package transfer

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/wire"
)

const (
	// dialTimeout bounds connecting to a registry.
	dialTimeout = 15 * time.Second
	// idleTimeout ends a connection on which nothing has been sent or received.
	idleTimeout = 2 * time.Minute
	// certificatesDir has a directory of certificate authorities for each registry, as Docker defines it.
	certificatesDir = "/etc/docker/certs.d"
)

// registryClient is a connection to one repository.
type registryClient struct {
	reference name.Reference
	options   []remote.Option
	hasLogin  bool
}

// newRegistryClient resolves the login for reference from Docker's configuration and credential helpers.
func newRegistryClient(ctx context.Context, reference image.Reference) (*registryClient, error) {
	parsed, err := name.ParseReference(reference.String())
	if err != nil {
		return nil, wire.Errorf(wire.Invalid, "%v", err)
	}
	login, err := authn.Resolve(ctx, authn.DefaultKeychain, parsed.Context())
	if err != nil {
		return nil, fmt.Errorf("read the login for %s from Docker's configuration: %w", reference.Registry, err)
	}
	return &registryClient{reference: parsed, hasLogin: login != authn.Anonymous, options: []remote.Option{
		remote.WithContext(ctx), remote.WithAuth(login), remote.WithUserAgent("berth"), remote.WithJobs(parallelLayerCount),
		remote.WithTransport(newTransport(parsed.Context().RegistryStr())),
	}}, nil
}

// secureTransport refuses plain HTTP to a registry that is not on the loopback.
// go-containerregistry would fall back to it, and send the password, for any private address.
type secureTransport struct {
	*http.Transport
	registry string
}

func newTransport(registry string) secureTransport {
	authorities, err := x509.SystemCertPool()
	if err != nil {
		authorities = x509.NewCertPool()
	}
	entries, _ := os.ReadDir(filepath.Join(certificatesDir, registry)) // the directory is optional
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".crt") {
			certificates, _ := os.ReadFile(filepath.Join(certificatesDir, registry, entry.Name())) // a failed handshake reports the lack
			authorities.AppendCertsFromPEM(certificates)
		}
	}
	return secureTransport{registry: registry, Transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dialWithIdleTimeout,
		TLSClientConfig:     &tls.Config{RootCAs: authorities, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: dialTimeout,
		MaxIdleConnsPerHost: parallelLayerCount,
	}}
}

// RoundTrip implements http.RoundTripper.
func (t secureTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme == "http" && request.URL.Host == t.registry && !isLoopback(request.URL.Hostname()) {
		return nil, errors.New("plain HTTP is used only on the loopback")
	}
	return t.Transport.RoundTrip(request)
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost")
}

// idleTimeoutConn fails a read or write once the connection has been idle for idleTimeout.
type idleTimeoutConn struct{ net.Conn }

func dialWithIdleTimeout(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return idleTimeoutConn{conn}, nil
}

func (c idleTimeoutConn) Read(buffer []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(idleTimeout)) // Read reports a closed connection
	return c.Conn.Read(buffer)
}

func (c idleTimeoutConn) Write(data []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(idleTimeout)) // Write reports a closed connection
	return c.Conn.Write(data)
}

// describeError replaces an error of go-containerregistry with its cause and the next step.
func (c *registryClient) describeError(err error) error {
	registry := strings.Replace(c.reference.Context().RegistryStr(), name.DefaultRegistry, "docker.io", 1)
	if certificateErr, isMatch := errors.AsType[*tls.CertificateVerificationError](err); isMatch {
		return fmt.Errorf("the TLS certificate of %s is not trusted (%w); add its authority to the system's, or name it in SSL_CERT_FILE",
			registry, certificateErr.Err)
	}
	if response, isMatch := errors.AsType[*transport.Error](err); isMatch {
		return c.describeResponse(registry, response)
	}
	if requestErr, isMatch := errors.AsType[*url.Error](err); isMatch {
		return fmt.Errorf("the registry %s is unreachable: %w", registry, requestErr.Err)
	}
	return err
}

func (c *registryClient) describeResponse(registry string, response *transport.Error) error {
	isDenied := response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden
	repository := c.reference.Context().RepositoryStr()
	switch {
	case isDenied && c.hasLogin:
		return wire.Errorf(wire.Denied, "%s rejected the stored login: the password is wrong, or it has no access to a repository %s; "+
			"run `docker login %[1]s`", registry, repository)
	case isDenied:
		return wire.Errorf(wire.Denied, "%s denied anonymous access to the repository %s, and no login for it is stored; "+
			"check the name, or run `docker login %[1]s`", registry, repository)
	case response.StatusCode == http.StatusNotFound && response.Request != nil && strings.Contains(response.Request.URL.Path, "/manifests/"):
		return wire.Errorf(wire.NotFound, "%s has no image %s with the tag or digest %s", registry, repository, c.reference.Identifier())
	case len(response.Errors) > 0:
		return fmt.Errorf("%s responded with status %d: %.300q", registry, response.StatusCode, response.Errors[0].Message)
	}
	return fmt.Errorf("%s responded with status %d %s", registry, response.StatusCode, http.StatusText(response.StatusCode))
}
