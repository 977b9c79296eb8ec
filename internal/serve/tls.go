package serve

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"github.com/berth/berth/internal/e2b"
	"github.com/berth/berth/internal/egress/authority"
	"github.com/berth/berth/internal/guest/inherit"
)

const (
	// tlsHandshakeByte starts every TLS connection, and no HTTP request.
	tlsHandshakeByte = 0x16
	// firstByteTimeout closes a connection that sends nothing.
	firstByteTimeout = 10 * time.Second
)

// checkDomain requires two labels, since clients reject a wildcard certificate for a top-level domain.
func checkDomain(domain string) error {
	if !regexp.MustCompile(`^([a-z0-9-]{1,63}\.){1,8}[a-z][a-z0-9-]{0,62}$`).MatchString(domain) {
		return fmt.Errorf("the E2B domain must be a lowercase name with a dot and no port, such as %s, not %.80q", DefaultE2BDomain, domain)
	}
	return nil
}

// loadAuthority returns the key pair of the profile's certificate authority for the E2B domain, which can sign for no other name.
func (o Options) loadAuthority() ([]byte, error) {
	path := getStatePath(o.Settings.Home, o.E2BDomain+".key")
	keyPair, err := readOrCreateStateFile(path, func() ([]byte, error) { return authority.Generate(o.E2BDomain) })
	if err != nil {
		return nil, fmt.Errorf("load the certificate authority %s: %w", path, err)
	}
	return keyPair, nil
}

// writeTrustFiles returns the variables that make Node.js and Python trust the authority, in addition to what they trusted.
func (o Options) writeTrustFiles() (variables []Variable, err error) {
	keyPair, err := o.loadAuthority()
	if err != nil {
		return nil, err
	}
	certificate, err := authority.ExtractCertificate(keyPair)
	if err != nil {
		return nil, fmt.Errorf("read the certificate authority of %s: %w", o.E2BDomain, err)
	}
	for _, file := range []struct{ variable, suffix, defaultPath string }{
		{"NODE_EXTRA_CA_CERTS", ".crt", ""},
		{"SSL_CERT_FILE", ".bundle.crt", inherit.FindSystemBundle()},
	} {
		var bundle inherit.Bundle
		bundle.Add([]byte(certificate))
		_ = bundle.AddFile(cmp.Or(os.Getenv(file.variable), file.defaultPath)) // a client would not trust an unreadable file either
		path := getStatePath(o.Settings.Home, o.E2BDomain+file.suffix)
		if err := renameio.WriteFile(path, bundle.PEM(), 0o644); err != nil {
			return nil, fmt.Errorf("write the file of %s: %w", file.variable, err)
		}
		variables = append(variables, Variable{file.variable, path})
	}
	return variables, nil
}

// dualListener accepts both TLS and plain connections on one port.
type dualListener struct {
	*net.TCPListener
	config *tls.Config
	conns  chan net.Conn
	// failures has the errors of the listener, which the HTTP server may retry.
	failures chan error
	closed   chan struct{}
	close    func()
}

func (o Options) newDualListener(listener *net.TCPListener) (net.Listener, error) {
	keyPair, err := o.loadAuthority()
	if err != nil {
		return nil, err
	}
	issuer := authority.New(keyPair)
	getCertificate := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return issuer.IssueCertificate("*." + o.E2BDomain)
	}
	if _, err := getCertificate(nil); err != nil {
		return nil, fmt.Errorf("%w; delete %s to generate another", err, getStatePath(o.Settings.Home, o.E2BDomain+".key"))
	}
	dual := &dualListener{
		TCPListener: listener, conns: make(chan net.Conn), failures: make(chan error), closed: make(chan struct{}),
		config: &tls.Config{GetCertificate: getCertificate, MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}},
	}
	http1Config := dual.config.Clone()
	http1Config.NextProtos = []string{"http/1.1"}
	dual.config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if e2b.RequiresHTTP1(hello.ServerName) {
			return http1Config, nil
		}
		return dual.config, nil
	}
	dual.close = sync.OnceFunc(func() { close(dual.closed) })
	go dual.acceptAll()
	return dual, nil
}

func (l *dualListener) acceptAll() {
	for {
		conn, err := l.AcceptTCP()
		if err == nil {
			go l.classify(conn)
			continue
		}
		select {
		case l.failures <- err:
		case <-l.closed:
			return
		}
	}
}

// classify waits for the client's first byte, which must not delay other connections.
func (l *dualListener) classify(tcp *net.TCPConn) {
	reader := bufio.NewReaderSize(tcp, 16)
	_ = tcp.SetReadDeadline(time.Now().Add(firstByteTimeout))
	first, err := reader.Peek(1)
	if err = errors.Join(err, tcp.SetReadDeadline(time.Time{})); err != nil {
		_ = tcp.Close()
		return
	}
	var conn net.Conn = peekedConn{tcp, reader}
	if first[0] == tlsHandshakeByte {
		conn = tls.Server(conn, l.config)
	}
	select {
	case l.conns <- conn:
	case <-l.closed:
		_ = tcp.Close()
	}
}

func (l *dualListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case err := <-l.failures:
		return nil, err
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *dualListener) Close() error {
	l.close()
	return l.TCPListener.Close()
}

// peekedConn reads what was peeked first. It hides the TCPConn's WriteTo, which would skip that.
type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c peekedConn) CloseWrite() error { return c.Conn.(*net.TCPConn).CloseWrite() }
