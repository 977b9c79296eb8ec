// Package authority is a certificate authority: that of one sandbox, with which the egress program ends TLS
// for a secret's hosts, or that of `berth serve`.
//
// A sandbox's has no name constraints. Only that sandbox trusts it, so they would protect no other client, and a
// process that has loaded it could not reach a host that is added later.
package authority

import (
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
	"sync"
	"time"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire"
)

const (
	// backdating keeps a certificate valid for a client whose clock is behind.
	backdating = 30 * 24 * time.Hour
	// leafLifetime, with backdating, is below the 398 days that some clients accept.
	leafLifetime      = 300 * 24 * time.Hour
	authorityLifetime = 20 * 365 * 24 * time.Hour
	// maxCachedLeaves bounds the certificates that a wildcard host accumulates.
	maxCachedLeaves = 256
)

// ReadOrCreate returns the PEM file at path, which holds a certificate and its key. Concurrent creators get the same one.
func ReadOrCreate(path string) ([]byte, error) {
	return fstree.ReadOrCreateFile(path, func() ([]byte, error) { return Generate() })
}

// Load returns a sandbox's certificate authority from ReadOrCreate, with its key and alone.
func Load(path string) (keyPair []byte, certificate string, err error) {
	if keyPair, err = ReadOrCreate(path); err == nil {
		certificate, err = ExtractCertificate(keyPair)
	}
	if err != nil {
		return nil, "", fmt.Errorf("load the sandbox's certificate authority %s: %w", path, err)
	}
	return keyPair, certificate, nil
}

// Generate returns the certificate of a new authority and then its key, in PEM.
// With permittedDomains, clients accept its signature only for those and their subdomains.
func Generate(permittedDomains ...string) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("generate the authority's key: %w", err)
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: wire.AuthorityNamePrefix + rand.Text()},
		NotBefore: time.Now().Add(-backdating), NotAfter: time.Now().Add(authorityLifetime),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	if len(permittedDomains) > 0 {
		template.Subject.CommonName = "Berth " + permittedDomains[0] + " " + rand.Text()[:8]
		template.PermittedDNSDomainsCritical = true
		template.PermittedDNSDomains = permittedDomains
		for _, length := range []int{net.IPv4len, net.IPv6len} {
			template.ExcludedIPRanges = append(template.ExcludedIPRanges, &net.IPNet{IP: make(net.IP, length), Mask: make(net.IPMask, length)})
		}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("sign the authority's certificate: %w", err)
	}
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("encode the authority's key: %w", err)
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	return append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encodedKey})...), nil
}

// ExtractCertificate returns the certificate in text, which Generate returned, without the key.
func ExtractCertificate(text []byte) (string, error) {
	block, _ := pem.Decode(text)
	if block == nil || block.Type != "CERTIFICATE" {
		return "", errors.New("the file does not start with a certificate")
	}
	return string(pem.EncodeToMemory(block)), nil
}

// Authority issues server certificates. It is safe for concurrent use.
type Authority struct {
	loadKeyPair func() (tls.Certificate, error)

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

// New returns the authority in text, which Generate returned. It parses text at the first use.
func New(text []byte) *Authority {
	loadKeyPair := sync.OnceValues(func() (tls.Certificate, error) { return tls.X509KeyPair(text, text) })
	return &Authority{loadKeyPair: loadKeyPair, leaves: map[string]*tls.Certificate{}}
}

// IssueCertificate returns a certificate for host, which is a name or an address.
func (a *Authority) IssueCertificate(host string) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if leaf := a.leaves[host]; leaf != nil && time.Until(leaf.Leaf.NotAfter) > backdating {
		return leaf, nil
	}
	issuer, err := a.loadKeyPair()
	if err != nil {
		return nil, fmt.Errorf("load the certificate authority: %w", err)
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("generate a key for %s: %w", host, err)
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Berth"}},
		NotBefore: time.Now().Add(-backdating), NotAfter: time.Now().Add(leafLifetime),
		BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if address := net.ParseIP(host); address != nil {
		template.IPAddresses = []net.IP{address}
	} else {
		template.DNSNames = []string{host}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("sign a certificate for %s: %w", host, err)
	}
	parsed, err := x509.ParseCertificate(certificate)
	if err != nil {
		return nil, fmt.Errorf("parse the certificate for %s: %w", host, err)
	}
	if len(a.leaves) >= maxCachedLeaves {
		clear(a.leaves)
	}
	a.leaves[host] = &tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key, Leaf: parsed}
	return a.leaves[host], nil
}
