package cli

import (
	"io"
	"strings"
	"testing"
)

func TestInputEndsAtTheEarliestDetachKey(t *testing.T) {
	t.Parallel()
	for _, input := range []string{"a\x1ab\x1c", "a\x1cb\x1a"} {
		if forwarded, err := io.ReadAll(detachingReader{strings.NewReader(input)}); string(forwarded) != "a" || err != nil {
			t.Errorf("%q: got %q and %v, expected only the text before the first key", input, forwarded, err)
		}
	}
}
