package cli

import "testing"

func TestPatchOnATerminalHasColorsAndNoControlCharacters(t *testing.T) {
	t.Parallel()
	const patch = "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n \tkept\n--- old\n+new\x1b[2K\rhidden\n"
	const expected = "\x1b[1mdiff --git a/f b/f\x1b[m\n\x1b[1m--- a/f\x1b[m\n\x1b[1m+++ b/f\x1b[m\n\x1b[36m@@ -1,2 +1,2 @@\x1b[m\n" +
		" \tkept\n\x1b[31m--- old\x1b[m\n\x1b[32m+new\\x1b[2K\\rhidden\x1b[m\n"
	if actual := string(formatPatchForTerminal(patch, true)); actual != expected {
		t.Errorf("got %q, expected %q", actual, expected)
	}
}
