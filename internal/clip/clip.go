// Package clip keeps output within a size, and splits no character where it cuts text.
package clip

import (
	"fmt"
	"unicode/utf8"
)

// TrimPartialRune is text without an unfinished character at its end.
func TrimPartialRune[T string | []byte](text T) T {
	for i := len(text) - 1; i >= 0 && i > len(text)-utf8.UTFMax; i-- {
		if !utf8.FullRune([]byte(text[i:])) {
			return text[:i]
		}
	}
	return text
}

// Head gives at most n bytes of text.
func Head[T string | []byte](text T, n int) T {
	if len(text) <= n {
		return text
	}
	return TrimPartialRune(text[:n])
}

// JoinTruncated joins the head and tail of size bytes around a line that says what is left
// out. path, if set, is a file that has it.
func JoinTruncated[T string | []byte](head, tail T, size int64, path string) string {
	head = TrimPartialRune(head)
	for i := 1; i < utf8.UTFMax && len(tail) > 0 && !utf8.RuneStart(tail[0]); i++ {
		tail = tail[1:]
	}
	if path != "" {
		path = "; see " + path
	}
	return fmt.Sprintf("%s\n... [OUTPUT TRUNCATED - %d bytes omitted out of %d total%s] ...\n%s", head, size-int64(len(head)+len(tail)), size, path, tail)
}
