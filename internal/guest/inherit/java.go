package inherit

import (
	"encoding/binary"
	"encoding/pem"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// The constants of Java's JKS key store format.
const (
	keyStoreMagic         = 0xfeedfeed
	keyStoreVersion       = 2
	trustedCertificateTag = 2
	keyStoreDigestSize    = 20
)

// keyStoreName is the file beside the sandbox's bundle, and trustStoreOption selects it.
const keyStoreName, trustStoreOption = "cacerts", "-Djavax.net.ssl.trustStore="

func getKeyStorePath(bundlePath string) string {
	return filepath.Join(filepath.Dir(bundlePath), keyStoreName)
}

// formatJavaOptions returns the variable that selects the key store of bundlePath.
// The image's own options come last, so a trust store that it names wins.
func formatJavaOptions(bundlePath string) string {
	option := trustStoreOption + getKeyStorePath(bundlePath)
	return "JAVA_TOOL_OPTIONS=" + strings.TrimSpace(option+" "+os.Getenv("JAVA_TOOL_OPTIONS"))
}

// writeKeyStore writes the certificates in bundlePath as a key store, since Java reads no PEM bundle.
func writeKeyStore(bundlePath string) error {
	bundle, err := os.ReadFile(bundlePath)
	if err != nil {
		return err
	}
	return writePublicFile(getKeyStorePath(bundlePath), encodeKeyStore(bundle))
}

// encodeKeyStore returns the certificates in bundle in JKS format. Its digest is zero: Java checks that only
// if it is given a password, and SHA-1 would link the crypto packages into the guest.
func encodeKeyStore(bundle []byte) []byte {
	const countOffset = 8
	store := binary.BigEndian.AppendUint32(nil, keyStoreMagic)
	store = binary.BigEndian.AppendUint32(store, keyStoreVersion)
	store = binary.BigEndian.AppendUint32(store, 0)
	var count uint32
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		count++
		store = binary.BigEndian.AppendUint32(store, trustedCertificateTag)
		store = appendJavaString(store, strconv.FormatUint(uint64(count), 10))
		store = binary.BigEndian.AppendUint64(store, 0) // the creation time
		store = appendJavaString(store, "X.509")
		store = binary.BigEndian.AppendUint32(store, uint32(len(block.Bytes))) //nolint:gosec // a certificate is far smaller
		store = append(store, block.Bytes...)
	}
	binary.BigEndian.PutUint32(store[countOffset:], count)
	return append(store, make([]byte, keyStoreDigestSize)...)
}

func appendJavaString(data []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint16(data, uint16(len(text))), text...) //nolint:gosec // text is a short constant or a number
}
