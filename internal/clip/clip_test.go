package clip

import (
	"testing"
	"unicode/utf8"
)

func TestHeadIsTheLongestWholeStart(t *testing.T) {
	const text = "aé€😀z"
	for n := range len(text) + 2 {
		expected := text[:min(n, len(text))]
		for !utf8.ValidString(expected) {
			expected = expected[:len(expected)-1]
		}
		if got := Head(text, n); got != expected {
			t.Errorf("%d: got %q, expected %q", n, got, expected)
		}
	}
	if got := TrimPartialRune([]byte("a\x80\xff")); string(got) != "a\x80\xff" {
		t.Errorf("bytes that start no character became %q", got)
	}
}

func TestEndsCountsSplitCharactersAsOmitted(t *testing.T) {
	const text, expected = "a€€€z", "a\n... [OUTPUT TRUNCATED - 9 bytes omitted out of 11 total; see /f] ...\nz"
	if got := JoinTruncated(text[:3], text[8:], int64(len(text)), "/f"); got != expected {
		t.Errorf("got %q", got)
	}
}
