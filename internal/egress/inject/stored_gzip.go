package inject

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"strings"
)

// withheldBytes is how much of a compressed body is not sent until more has been checked.
// It far exceeds the input that the decoder has consumed, and whose output has yet to be read.
const withheldBytes = 256 << 10

var errCompressedSecret = errors.New("the compressed response contains the value of a secret")

// isStoredGzip reports whether response has a gzip encoding that was not requested, as a .tar.gz file in an object store may.
// A client compares the checksum of those bytes, so they must not be decoded.
func isStoredGzip(response *http.Response) bool {
	encoding := strings.ToLower(strings.Join(response.Header["Content-Encoding"], ","))
	isGzip := encoding == "gzip" || encoding == "x-gzip"
	return isGzip && response.ContentLength > 0 && response.Request.Header.Get("Accept-Encoding") == "identity"
}

// gzipChecker decodes a stream only to search it for patterns.
type gzipChecker struct {
	decoder io.Reader
	masker  streamMasker
	// unsent is the compressed input that has been consumed and not returned.
	unsent bytes.Buffer
	buffer []byte
}

// openCheckedGzip returns a reader of the unchanged body, which fails before any part that decodes to one of the patterns.
// If the start of body has one, or is not valid gzip, isChecked is false, and the reader returns all of body unchecked.
func (p patternSet) openCheckedGzip(body io.Reader) (reader io.Reader, isChecked bool) {
	checker := &gzipChecker{masker: streamMasker{patterns: p}, buffer: make([]byte, 32<<10)}
	var firstChunk []byte
	var err error
	if checker.decoder, err = gzip.NewReader(io.TeeReader(body, &checker.unsent)); err == nil {
		firstChunk, err = checker.readChunk(nil)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return io.MultiReader(&checker.unsent, body), false
	}
	return &chunkReader{readChunk: checker.readChunk, unread: firstChunk, err: err}, true
}

// readChunk returns the next compressed bytes that are known to have no pattern.
func (c *gzipChecker) readChunk([]byte) ([]byte, error) {
	for c.unsent.Len() < 2*withheldBytes {
		count, err := c.decoder.Read(c.buffer)
		c.masker.maskChunk(c.buffer[:count], false)
		switch {
		case !bytes.Equal(c.masker.text, c.masker.output):
			return nil, errCompressedSecret
		case errors.Is(err, io.EOF):
			return c.unsent.Bytes(), io.EOF
		case err != nil:
			return nil, err
		}
	}
	return c.unsent.Next(c.unsent.Len() - withheldBytes), nil
}
