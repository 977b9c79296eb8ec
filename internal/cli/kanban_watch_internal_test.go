package cli

import (
	"strings"
	"testing"
)

func TestJSONLinesOfALogSplitNoCharacter(t *testing.T) {
	t.Parallel()
	var output strings.Builder
	lines := newJSONLinesWriter(&output)
	for _, part := range []string{"a\xe2", "\x82", "\xac\n"} {
		if _, err := lines.Write([]byte(part)); err != nil {
			t.Fatal(err)
		}
	}
	if expected := "{\"text\":\"a\"}\n{\"text\":\"€\\n\"}\n"; output.String() != expected {
		t.Errorf("got %q, expected %q", output.String(), expected)
	}
}
