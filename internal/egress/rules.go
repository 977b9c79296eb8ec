package egress

import (
	"crypto/x509"
	"net"
	"net/netip"
	"sync"
	"syscall"

	"github.com/berth/berth/internal/egress/authority"
	"github.com/berth/berth/internal/egress/control"
	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// tlsSettings are what the proxy needs to end TLS.
type tlsSettings struct {
	authority *authority.Authority
	// loadRoots returns the certificate authorities that verify servers.
	loadRoots func() *x509.CertPool
}

func newTLSSettings(injection *control.Injection) *tlsSettings {
	return &tlsSettings{authority: authority.New(injection.Authority), loadRoots: sync.OnceValue(func() *x509.CertPool {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		roots.AppendCertsFromPEM([]byte(injection.ExtraRoots))
		return roots
	})}
}

// SetRules replaces the policy and the secrets' hosts, and aborts the open connections that rules do not allow.
func (p *Proxy) SetRules(rules control.Rules) error {
	updated, err := rules.ParsePolicy()
	if err != nil {
		return err
	}
	injection := &control.Injection{}
	if rules.Injection != nil {
		injection = rules.Injection
		// A caller that lacks the host's certificate variables leaves the roots as they are.
		if injection.ExtraRoots != "" || p.tlsSettings.Load() == nil {
			p.tlsSettings.Store(newTLSSettings(injection))
		}
	}
	if err := p.injected.SetHosts(injection.Hosts, injection.DotenvPath); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Policy = updated
	for connection := range p.openConnections {
		connection.abortUnlessAllowed(updated)
	}
	return nil
}

// SetValues replaces the values of the named secrets.
func (p *Proxy) SetValues(values map[string]control.Value) {
	p.injected.SetValues(values)
	for name, value := range values {
		p.AddSecrets(secret.Set(nil).With(secret.Secret{Name: name, Value: value.Data}))
	}
}

// getPolicy returns the policy that applies at this moment.
func (p *Proxy) getPolicy() policy.Policy {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.Policy
}

// openConnection is a connection to target that a change of policy may end.
type openConnection struct {
	target policy.Target
	// addrs holds the address of target that was dialled, if that is known.
	addrs []netip.Addr
	conns []net.Conn
}

func (c *openConnection) abortUnlessAllowed(current policy.Policy) {
	if _, err := current.Decide(c.target, c.addrs, nil); err == nil {
		return
	}
	for _, conn := range c.conns {
		if socket := unwrapSocket(conn); socket != nil {
			wire.Hangup(socket, syscall.ECONNRESET)
		} else {
			go func() { _ = conn.Close() }() // a client's Close lingers
		}
	}
}

// trackConnection has server, and client unless it is nil, aborted if the policy stops allowing target before untrack is called.
func (p *Proxy) trackConnection(target policy.Target, server, client net.Conn) (untrack func()) {
	connection := &openConnection{target: target, addrs: target.GetStaticAddresses(), conns: []net.Conn{server}}
	isTunnel := client != nil
	if isTunnel {
		connection.conns = append(connection.conns, client)
	}
	upstreamURL, _ := p.Upstream.selectProxy(target, isTunnel) // the dial has succeeded
	if peer, isTCP := server.RemoteAddr().(*net.TCPAddr); isTCP && upstreamURL == nil {
		connection.addrs = []netip.Addr{peer.AddrPort().Addr()}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	connection.abortUnlessAllowed(p.Policy) // which may have changed during the dial
	if p.openConnections == nil {
		p.openConnections = map[*openConnection]struct{}{}
	}
	p.openConnections[connection] = struct{}{}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.openConnections, connection)
	}
}
