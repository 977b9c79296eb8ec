package hostenv

import (
	"bytes"
	"encoding/asn1"
	"encoding/pem"
	"slices"

	"github.com/berth/berth/internal/guest/inherit"
)

// trustSettings is the start of OpenSSL's X509_CERT_AUX, which follows the certificate in a TRUSTED CERTIFICATE block.
type trustSettings struct {
	Trusted  []asn1.ObjectIdentifier `asn1:"optional"`
	Rejected []asn1.ObjectIdentifier `asn1:"optional,tag:0"`
}

// convertTrustedCertificates turns each TRUSTED CERTIFICATE block in text, which only OpenSSL reads, into a
// CERTIFICATE block. It omits those that are malformed, or whose trust settings exclude TLS servers.
func convertTrustedCertificates(text []byte) []byte {
	if !bytes.Contains(text, []byte(inherit.TrustedCertificateType)) {
		return text
	}
	var bundle inherit.Bundle
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		der := block.Bytes
		if block.Type == inherit.TrustedCertificateType {
			der = extractServerAuthority(der)
		}
		if der != nil {
			bundle.Add(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
		}
	}
	return bundle.PEM()
}

// extractServerAuthority returns the certificate in der, or nil unless its trust settings allow TLS servers.
func extractServerAuthority(der []byte) []byte {
	var certificate asn1.RawValue
	var settings trustSettings
	rest, err := asn1.Unmarshal(der, &certificate)
	if err == nil && len(rest) > 0 {
		_, err = asn1.Unmarshal(rest, &settings)
	}
	if err != nil || includesServerAuth(settings.Rejected) || len(settings.Trusted) > 0 && !includesServerAuth(settings.Trusted) {
		return nil
	}
	return certificate.FullBytes
}

func includesServerAuth(purposes []asn1.ObjectIdentifier) bool {
	const serverAuth, anyExtendedKeyUsage = "1.3.6.1.5.5.7.3.1", "2.5.29.37.0"
	return slices.ContainsFunc(purposes, func(purpose asn1.ObjectIdentifier) bool {
		return purpose.String() == serverAuth || purpose.String() == anyExtendedKeyUsage
	})
}
