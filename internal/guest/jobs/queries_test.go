package jobs

import (
	"testing"

	"github.com/berth/berth/internal/wire"
)

func TestRepliesToTerminalQueries(t *testing.T) {
	for output, expected := range map[string]string{
		"é\x1b[31mb\x1b(B\x1b[6n":                   "\x1b[1;3R",
		"a\r\n\x1b]0;title\a\tb\x1b[?6n":            "\x1b[?2;10R",
		"\x1b7\x1b[999C\x1b[99B\x1b[6n\x1b8\x1b[6n": "\x1b[30;120R\x1b[1;1R",
		"\x1b[?u\x1b[c":                             "\x1b[?1;2c",
		"\x1b]11;?\x1b\\\x1b[5n":                    "\x1b]11;rgb:0000/0000/0000\x1b\\\x1b[0n",
		"\x1b[?2026$p\x1b[18t":                      "\x1b[?2026;0$y\x1b[8;30;120t",
		"\x1bP+q544e\x1b\\\x1b[>c":                  "\x1bP0+r\x1b\\\x1b[>0;0;0c",
		"\x1b]52;c;?\a[6n":                          "",
	} {
		var replies string
		responder := queryResponder{
			reply:   func(reply string) { replies += reply },
			getSize: func() wire.TerminalSize { return defaultTerminalSize },
		}
		for _, b := range []byte(output) {
			_, _ = responder.Write([]byte{b})
		}
		if replies != expected {
			t.Errorf("%q: got %q, expected %q", output, replies, expected)
		}
		// A terminal in echo mode prints the replies, which must not be queries themselves.
		replies = ""
		_, _ = responder.Write([]byte(expected))
		if replies != "" {
			t.Errorf("the echo of %q got the reply %q", expected, replies)
		}
	}
}
