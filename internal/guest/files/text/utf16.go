package text

import (
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// UTF16Encoding returns the encoding that a UTF-16 BOM at the start of content
// declares, or nil. It converts the BOM like any other character.
func UTF16Encoding[T string | []byte](content T) encoding.Encoding {
	switch string(content[:min(len(content), 2)]) {
	case "\xff\xfe":
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case "\xfe\xff":
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

// DecodeUTF16 converts content that starts with a UTF-16 BOM to UTF-8 with a
// BOM. It returns any other content unchanged.
func DecodeUTF16(content string) string {
	if utf16 := UTF16Encoding(content); utf16 != nil {
		content, _ = utf16.NewDecoder().String(content) // An invalid code unit becomes U+FFFD, and is no error.
	}
	return content
}

// NewUTF16Reader converts r, which starts with a UTF-16 BOM, to UTF-8 without a BOM.
func NewUTF16Reader(r io.Reader) io.Reader {
	return unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM).NewDecoder().Reader(r)
}
