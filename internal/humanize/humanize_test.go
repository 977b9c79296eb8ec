package humanize

import "testing"

func TestFormats(t *testing.T) {
	for _, test := range []struct{ actual, expected string }{
		{FormatCount(0, "file"), "0 files"},
		{FormatCount(1, "sandbox"), "1 sandbox"},
		{FormatCount(2, "sandbox"), "2 sandboxes"},
		{FormatSize(0), "0 B"},
		{FormatSize(1023), "1023 B"},
		{FormatSize(1536), "1.5 KiB"},
		{FormatSize(1010 << 20), "1010 MiB"},
		{FormatSize(2048 << 40), "2048 TiB"},
		{FormatList("%s", []string{"a", "b"}, 2), "a, b"},
		{FormatList("%q", []string{"a", "b", "c"}, 2), `"a", "b" and 1 more`},
	} {
		if test.actual != test.expected {
			t.Errorf("got %q, expected %q", test.actual, test.expected)
		}
	}
}
