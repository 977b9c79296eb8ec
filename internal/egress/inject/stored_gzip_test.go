package inject

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
)

const storedGzipSecret = "example-secret-value"

// readStoredGzip passes content, compressed, through maskResponse to a client that has requested no encoding.
func readStoredGzip(t *testing.T, content []byte) (sent, received []byte, header http.Header, err error) {
	t.Helper()
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, _ = writer.Write(content) // it writes to memory
	_ = writer.Close()
	sent = compressed.Bytes()
	response := &http.Response{
		Request: &http.Request{Header: http.Header{"Accept-Encoding": {"identity"}}}, Header: http.Header{"Content-Encoding": {"gzip"}},
		Body: io.NopCloser(bytes.NewReader(sent)), ContentLength: int64(len(sent)),
	}
	if err := (&exchange{patterns: listEncodings(storedGzipSecret)}).maskResponse(response); err != nil {
		t.Fatal(err)
	}
	received, err = io.ReadAll(response.Body)
	return sent, received, response.Header, err
}

func generateRandomBytes(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content) // it never fails
	return content
}

func TestStoredGzipIsUnchanged(t *testing.T) {
	for _, size := range []int{0, 100, 5 * withheldBytes} {
		sent, received, header, err := readStoredGzip(t, generateRandomBytes(size))
		if err != nil || !bytes.Equal(received, sent) || header.Get("Content-Encoding") != "gzip" {
			t.Errorf("size %d: received %d of %d bytes with the header %v: %v", size, len(received), len(sent), header, err)
		}
	}
}

func TestStoredGzipRevealsNoSecret(t *testing.T) {
	_, received, header, err := readStoredGzip(t, []byte("key="+storedGzipSecret))
	if expected := "key=********************"; err != nil || string(received) != expected || len(header) > 0 {
		t.Errorf("received %q with the header %v, expected %q: %v", received, header, expected, err)
	}

	const secretOffset = 5 * withheldBytes
	padding := generateRandomBytes(secretOffset)
	_, received, _, err = readStoredGzip(t, slices.Concat(padding, []byte(storedGzipSecret), padding))
	if !errors.Is(err, errCompressedSecret) || len(received) >= secretOffset {
		t.Errorf("received %d bytes of a body with a secret at offset %d: %v", len(received), secretOffset, err)
	}
}
