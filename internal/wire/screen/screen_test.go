package screen

import (
	"strings"
	"testing"
)

func TestReplayAndReset(t *testing.T) {
	for name, test := range map[string]struct{ output, replay, reset string }{
		"text and colours": {"a\x1b[31mb\x1b[m\r\n", "a\x1b[31mb\x1b[m\r\n", ""},
		"queries": {
			"a\x1b[6n\x1b[c\x1b[>q\x1b[?u\x1b[?2026$p\x1b[18t\x1b]11;?\a\x1b]10;?\x1b\\\x1bP+q54\x1b\\\x1b_Gi=1\x1b\\b", "ab", "",
		},
		"side effects": {"a\a\x1b]52;c;eA==\a\x1b]9;done\a\x1b[3J\x1b]0;title\a", "a\x1b]0;title\a", ""},
		"modes": {
			"\x1b[?2004;1000h\x1b[?25l\x1b[>1u\x1b[?1000l\x1b[>4;2ma",
			"a\x1b[?2004h\x1b[?25l\x1b[>4;2m\x1b[>1u", "\x1b[<u\x1b[?2004l\x1b[?25h\x1b[>4m",
		},
		"restored modes":       {"\x1b[?25l\x1b[>1u\x1b=\x1b>\x1b[<u\x1b[?25h", "", ""},
		"alternate screen":     {"a\x1b[?1049hb\x1b[2Jc", "a" + enterAlternateScreen + clearScreen + "c", leaveAlternateScreen},
		"back to main screen":  {"a\x1b[?1049hb\x1b[?1049lc", "ac", ""},
		"incomplete sequence":  {"a\x1b[3", "a\x1b[3", ""},
		"oversized sequence":   {"\x1b]8;" + strings.Repeat("x", 2*maxSequenceSize) + "\x1b\\a", "a", ""},
		"character set escape": {"\x1b(Ba", "\x1b(Ba", ""},
	} {
		var recorder Recorder
		for index := range len(test.output) {
			_, _ = recorder.Write([]byte{test.output[index]})
		}
		if replay := string(recorder.FormatReplay()); replay != clearScreen+test.replay {
			t.Errorf("%s: replay is %q, expected %q", name, replay, clearScreen+test.replay)
		}
		if reset := recorder.FormatReset(); reset != test.reset {
			t.Errorf("%s: reset is %q, expected %q", name, reset, test.reset)
		}
	}
}

func TestReplayIsBounded(t *testing.T) {
	var recorder Recorder
	_, _ = recorder.Write([]byte("\x1b[?2004h" + strings.Repeat("a line\r\n", maxReplaySize) + "last"))
	replay := string(recorder.FormatReplay())
	if len(replay) > maxReplaySize+100 || !strings.HasSuffix(replay, "a line\r\nlast\x1b[?2004h") {
		t.Errorf("replay has %d bytes, and ends in %q", len(replay), replay[len(replay)-40:])
	}
}
