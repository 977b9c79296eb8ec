// Package text decides how a file's bytes are shown. Reading, searching and
// editing all use it, so that what one shows another finds.
package text

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/berth/berth/internal/wire"
)

const (
	// BOM may start a UTF-8 file, and is never shown.
	BOM = "\xef\xbb\xbf"
	// SniffSize is how many bytes are read to detect binary.
	SniffSize = 8 << 10
	// Plain is the media type of text.
	Plain = wire.PlainText
)

// signatures match at the start of a file, where ? is any byte. Those that text
// could start with count only in a binary file.
var signatures = [...]struct {
	magic, mediaType string
	certain          bool
}{
	{"\x89PNG\r\n\x1a\n", "image/png", true},
	{"\xff\xd8\xff", "image/jpeg", true},
	{"GIF87a", "image/gif", false},
	{"GIF89a", "image/gif", false},
	{"RIFF????WEBP", "image/webp", false},
	{"%PDF-", "application/pdf", false},
	{"PK\x03\x04", "application/zip", true},
	{"\x1f\x8b", "application/gzip", true},
	{"\x7fELF", "application/x-executable", true},
	{"SQLite format 3", "application/vnd.sqlite3", false},
}

// MediaType detects a file's type from its first bytes.
func MediaType(head []byte) string {
	head = head[:min(len(head), SniffSize)]
	if UTF16Encoding(head) != nil {
		head = []byte(DecodeUTF16(string(head)))
	}
	binary := bytes.IndexByte(head, 0) >= 0
	for _, s := range signatures {
		matches := len(head) >= len(s.magic) && (binary || s.certain)
		for i := 0; matches && i < len(s.magic); i++ {
			matches = s.magic[i] == '?' || s.magic[i] == head[i]
		}
		if matches {
			return s.mediaType
		}
	}
	if binary {
		return "application/octet-stream"
	}
	return Plain
}

// Decode makes s valid UTF-8 for display. An invalid byte becomes the code point of the same value.
func Decode(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	var b strings.Builder
	b.Grow(len(s) + len(s)/8)
	for len(s) > 0 {
		c, size := utf8.DecodeRuneInString(s)
		if size == 1 {
			c = rune(s[0])
		}
		b.WriteRune(c)
		s = s[size:]
	}
	return b.String()
}
