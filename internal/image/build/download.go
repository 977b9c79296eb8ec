package build

import (
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"hash"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth/berth/internal/clip"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/egress/launcher"
	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/image/build/plan"
	"github.com/berth/berth/internal/wire"
)

// maxDownloadBytes is the size of the largest layer that can be pulled.
const maxDownloadBytes = image.MaxLayerBytes

// responseHeaderTimeout is how long a server has to start its response.
const responseHeaderTimeout = 2 * time.Minute

// download is a URL of ADD. Once it is fetched, it has a path and a Checksum.
type download struct {
	plan.Download
	path    string
	size    int64
	modTime time.Time
}

// fetchURL saves file in a scratch directory. It connects through the proxy of an empty sandbox, so that the
// profile's network policy and the host's own proxy apply exactly as they do to RUN.
func (b *builder) fetchURL(ctx context.Context, file *download) error {
	if b.Spec.Network == config.NetworkNone {
		return errors.New("ADD cannot download a URL, because terminal.network is none")
	}
	sandbox, err := b.startSandbox(ctx, nil, nil, b.Spec.Network)
	if err != nil {
		return err
	}
	defer sandbox.remove(ctx)
	roots, err := x509.SystemCertPool()
	if err != nil {
		return fmt.Errorf("read the host's certificate authorities: %w", err)
	}
	if trust := b.getInherited().Trust; trust != nil {
		roots.AppendCertsFromPEM([]byte(trust.PEM))
	}
	transport := &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: wire.ProxyAddress}),
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return launcher.Proxy{Sandbox: sandbox.record}.Dial()
		},
		TLSClientConfig:        &tls.Config{RootCAs: roots},
		ResponseHeaderTimeout:  responseHeaderTimeout,
		DisableKeepAlives:      true,
		DisableCompression:     true, // the checksum is of the bytes that the server stores
		MaxResponseHeaderBytes: 1 << 20,
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, file.URL, http.NoBody)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Transport: transport}).Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %.500s", request.URL.Redacted(), response.Status)
	}
	if response.ContentLength > maxDownloadBytes {
		return wire.Errorf(wire.TooLarge, "GET %s: the content has %d bytes, and the limit is %d GiB",
			request.URL.Redacted(), response.ContentLength, maxDownloadBytes>>30)
	}
	if file.modTime, err = http.ParseTime(response.Header.Get("Last-Modified")); err != nil {
		file.modTime = time.Unix(0, 0)
	}
	scratchDir, err := b.session.CreateScratchDir()
	if err != nil {
		return err
	}
	if err := file.saveContent(filepath.Join(scratchDir, "download"), response.Body); err != nil {
		return fmt.Errorf("GET %s: %w", request.URL.Redacted(), err)
	}
	return nil
}

// saveContent writes content to path, and verifies d.Checksum or sets it.
func (d *download) saveContent(path string, content io.Reader) error {
	algorithm, _, _ := strings.Cut(d.Checksum, ":")
	var digester hash.Hash
	switch algorithm {
	case "sha384":
		digester = sha512.New384()
	case "sha512":
		digester = sha512.New()
	default:
		algorithm = "sha256"
		digester = sha256.New()
	}
	output, err := os.Create(path)
	if err != nil {
		return err
	}
	tooLarge := wire.Errorf(wire.TooLarge, "the content is larger than the limit of %d GiB", maxDownloadBytes>>30)
	d.size, err = io.Copy(&clip.Writer{W: io.MultiWriter(output, digester), RemainingBytes: maxDownloadBytes, LimitErr: tooLarge}, content)
	if err := errors.Join(err, output.Close()); err != nil {
		return err
	}
	checksum := fmt.Sprintf("%s:%x", algorithm, digester.Sum(nil))
	if d.Checksum != "" && d.Checksum != checksum {
		return fmt.Errorf("the content has the checksum %s, and --checksum is %s", checksum, d.Checksum)
	}
	d.Checksum = checksum
	d.path = path
	return nil
}
