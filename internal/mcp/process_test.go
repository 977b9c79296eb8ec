package mcp

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	_ "github.com/berth/berth/internal/rapidseed"
)

func TestPagesJoinToTheLog(t *testing.T) {
	chunk := rapid.SampledFrom([]string{"\n", "a\n", "é", "b\r\n", strings.Repeat("€", 3400), strings.Repeat("x", 60_000),
		strings.Repeat("\x01", 12_000)})
	rapid.Check(t, func(t *rapid.T) {
		log, limit := strings.Join(rapid.SliceOfN(chunk, 0, 12).Draw(t, "log"), ""), rapid.IntRange(1, 20).Draw(t, "limit")
		var joined string
		for offset, more := 0, true; more; more = offset > 0 {
			var text string
			if text, offset, _ = slicePage(log, &offset, limit); measureJSON(text) > maxOutput || !utf8.ValidString(text) {
				t.Fatalf("a page of %d bytes is too long, or splits a character", len(text))
			}
			joined += text
		}
		if last, _, _ := slicePage(log, nil, limit); joined != log || !strings.HasSuffix(log, last) || last == "" && log != "" {
			t.Fatal("the pages are not the log")
		}
	})
}
