package patch

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth/berth/internal/clip"
	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/guest/files/text"
	"github.com/berth/berth/internal/wire"
)

var none = new(environ.Values)

func readNoFile(string) string { return "" }

func TestReplace(t *testing.T) {
	for _, c := range []struct {
		name, content, old, new, expected string
		all                               bool
		err                               error
	}{
		{name: "exact wins over tolerant", content: "a  b\na b\n", old: "a b", new: "c", expected: "a  b\nc\n"},
		{name: "overlaps are ambiguous", content: "aaa", old: "aa", new: "b", err: wire.Ambiguous, expected: "2 places"},
		{name: "all", content: "aaaaa a\r\naa", old: "aa", new: "b\n", all: true, expected: "b\r\nb\r\na a\r\nb\r\n"},
		{name: "new lines take their neighbours' ends", content: "a\nb\r\nc\n", old: "b", new: "b\nx", expected: "a\nb\r\nx\r\nc\n"},
		{name: "spelled-out line ends are meant", content: "a\r\nb\r\n", old: "\r\n", new: "\n", all: true, expected: "a\nb\n"},
		{name: "CRLF text matches an LF file", content: "a\nb\n", old: "a\r\nb", new: "a\r\nc", expected: "a\nc\n"},
		{name: "no encoding is guessed", content: "caf\xe9\n", old: "café", new: "à thé", err: wire.Invalid, expected: "not UTF-8"},
		{name: "bytes in the file's encoding", content: "caf\xe9\n", old: "f\xe9", new: "f\xe8", expected: "caf\xe8\n"},
		{name: "half of a character", content: "\x95\x8e\n", old: "\u008e", new: "", err: wire.Invalid, expected: "may split"},
		{name: "a stray byte in UTF-8", content: "→ a \xe9 b\n", old: "a é b", new: "A é B", expected: "→ A \xe9 B\n"},
		{name: "before the first character", content: text.BOM + "a\n", old: "a", new: "x\na", expected: text.BOM + "x\na\n"},
		{name: "trailing space", content: "a  \nb\t\nc", old: "a\nb\nc\n", new: "a\nB\nc\nd\n", expected: "a  \nB\nc\nd"},
		{
			name: "spaces for tabs", content: "\tif a {\n\t\tb()\n\t}\n", old: "    if a {\n        b()\n    }",
			new:      "    if a {\n        for {\n            b()\n        }\n    }",
			expected: "\tif a {\n\t\tfor {\n\t\t\tb()\n\t\t}\n\t}\n",
		},
		{
			name: "indentation left out", content: "class A:\n    def f():\n        pass\n", old: "def f():\n    pass",
			new:      "def f():\n    if x:\n        pass\ndef g():",
			expected: "class A:\n    def f():\n        if x:\n            pass\n    def g():\n",
		},
		{name: "two spaces for four", content: "a:\n    b\n", old: "a:\n  b", new: "a:\n  b:\n    c", expected: "a:\n    b:\n        c\n"},
		{
			name: "typographic marks", content: "say “hi” – now\nx\n", old: "say \"hi\" - now\nx",
			new:      "say \"hi\" - now\ny",
			expected: "say “hi” – now\ny\n",
		},
		{name: "tolerance takes whole lines", content: "max = 10\n", old: "  x = 1", new: "x = 2", err: wire.NoMatch},
		{
			name: "no word may differ", content: "a\nreturn total + 1\nb\n", old: "a\nreturn total + 2\nb",
			new: "", err: wire.NoMatch,
			expected: "differs at line 2:\n1|a\n2|return total + 1\n3|b",
		},
		{name: "tolerant and ambiguous", content: " a\n  a\n", old: "\ta", new: "b", err: wire.Ambiguous, expected: "1| a\n2|  a"},
		{name: "made before", content: "x\nnew text\n", old: "former", new: "new text", err: wire.NoMatch, expected: "already at line 2"},
		{name: "blank text matches only exactly", content: "a\n\nb\n", old: " \n", new: "x", err: wire.NoMatch},
		{name: "text that repeats", content: strings.Repeat("a", 4<<20), old: strings.Repeat("a", 1<<20), new: "b", all: true, expected: "bbbb"},
		{name: "too many places", content: strings.Repeat("a", 2<<20), old: "a", new: "b", all: true, err: wire.TooLarge},
		{
			name: "too much growth", content: strings.Repeat(" a\n", 1000), old: "\ta",
			new: strings.Repeat("b", 1<<20), all: true, err: wire.TooLarge,
		},
		{name: "empty file", old: "a", new: "b", err: wire.NoMatch},
		{name: "empty text", content: "a", new: "b", err: wire.Invalid},
	} {
		out, err := Replace(c.content, c.old, c.new, c.all, none)
		if !errors.Is(err, c.err) || err == nil && out.Content != c.expected || err != nil && !strings.Contains(err.Error(), c.expected) {
			t.Errorf("%s: got %.300q, %v; expected %q, %v", c.name, out.Content, err, c.expected, c.err)
		}
	}
}

func TestApply(t *testing.T) {
	const twice = "class A:\n  def f():\n    pass\nclass B:\n  def f():\n    pass\n"
	for _, c := range []struct {
		name, content, hunks, expected string
		err                            error
	}{
		{name: "no hint", content: twice, hunks: "-    pass\n+    x", err: wire.Ambiguous},
		{name: "a hint that is twice there", content: twice, hunks: "@@ def f():\n-    pass\n+    x", err: wire.Ambiguous},
		{
			name: "nested hints", content: twice, hunks: "@@ class B\n@@ def f():\n-    pass\n+    x",
			expected: strings.TrimSuffix(twice, "pass\n") + "x\n",
		},
		{
			name: "the first after the hint", content: twice, hunks: "@@ -1,3 +1,3 @@ class A:\n-    pass\n+    x",
			expected: strings.Replace(twice, "pass", "x", 1),
		},
		{name: "before its hint", content: "a\nb\n", hunks: "@@ b\n-a", err: wire.NoMatch},
		{name: "after the hunk before", content: "a\nb\na\n", hunks: "-b\n+B\n@@\n-a\n+A", expected: "a\nB\nA\n"},
		{name: "out of order", content: "a\nb\nc\n", hunks: "-c\n+C\n@@ a remark @@\n-a\n+A", expected: "A\nb\nC\n"},
		{name: "end of file", content: "a\na", hunks: "-a\n+b\n*** End of File", expected: "a\nb"},
		{name: "append", content: "a", hunks: "+b", expected: "a\nb"},
		{name: "append twice", content: "a", hunks: "+b\n@@\n+c", expected: "a\nb\nc"},
		{name: "fill", hunks: "+b", expected: "b\n"},
		{name: "insert after a hint", content: "a\nb\n", hunks: "@@ a\n+x", expected: "a\nx\nb\n"},
		{name: "remove the last line", content: "a\nb", hunks: " a\n-b", expected: "a"},
		{name: "a bare blank line is context", content: "a\n\nb\n", hunks: " a\n\n-b\n+c\n\n", expected: "a\n\nc\n"},
		{name: "overlap", content: "a\nb\n", hunks: "-a\n-b\n@@\n-b", err: wire.Invalid},
	} {
		sections, err := Parse("```\n*** Begin Patch\n*** Update File: f\n"+c.hunks+"\n*** End Patch\n```", readNoFile)
		if err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		if out, err := Apply(c.content, sections[0].Hunks, none); !errors.Is(err, c.err) || out.Content != c.expected {
			t.Errorf("%s: got %q, %v; expected %q, %v", c.name, out.Content, err, c.expected, c.err)
		}
	}
}

// An exact edit of a plain file is strings.Replace, and any other outcome is an error or tolerant.
func TestReplaceIsExactWhereItCanBe(t *testing.T) {
	some := rapid.StringOfN(rapid.RuneFrom([]rune("ab \né")), 1, 30, -1)
	rapid.Check(t, func(t *rapid.T) {
		content, replacement := some.Draw(t, "content"), "x"+some.Draw(t, "new")
		old, all := clip.Head(some.Draw(t, "old"), 3), rapid.Bool().Draw(t, "all")
		out, err := Replace(content, old, replacement, all, none)
		switch first := strings.Index(content, old); {
		case first < 0:
			if err == nil && !out.Tolerant {
				t.Fatalf("got %q", out.Content)
			}
		case all || first == strings.LastIndex(content, old):
			if expected := strings.ReplaceAll(content, old, replacement); err != nil || out.Content != expected {
				t.Fatalf("got %q, %v; expected %q", out.Content, err, expected)
			}
		case !errors.Is(err, wire.Ambiguous):
			t.Fatalf("got %q, %v", out.Content, err)
		}
	})
}

// However a file is stored and the caller indents, changing some digits changes just those bytes.
func TestEditsKeepEveryOtherByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		accent := rapid.SampledFrom([]string{"é", "\xe9"}).Draw(t, "accent")
		n := rapid.IntRange(1, 150).Draw(t, "lines")
		from := rapid.IntRange(0, n-1).Draw(t, "from")
		to := rapid.IntRange(from+1, n).Draw(t, "to")
		tab := rapid.SampledFrom([]string{"\t", "    ", "  "}).Draw(t, "the caller's tab")
		content := rapid.SampledFrom([]string{"", text.BOM}).Draw(t, "BOM")
		expected, old, replacement, hunk := content, "", "", Hunk{}
		for i := range n {
			depth, end := rapid.IntRange(0, 3).Draw(t, "depth"), rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "end")
			if i == n-1 && rapid.Bool().Draw(t, "lacksFinalNewline") {
				end = ""
			}
			line := func(tab, accent string, digit int) string {
				return fmt.Sprintf("%s<%d%s> = %d", strings.Repeat(tab, depth), i, accent, digit)
			}
			digit := 0
			if i >= from && i < to {
				if hunk.Lines = append(hunk.Lines, Line{' ', line(tab, "é", 0)}); i == from || rapid.Bool().Draw(t, "changed") {
					digit, hunk.Lines[len(hunk.Lines)-1].Op = 1, '-'
					hunk.Lines = append(hunk.Lines, Line{'+', line(tab, "é", 1)})
				}
				old, replacement = old+"\n"+line(tab, "é", 0), replacement+"\n"+line(tab, "é", digit)
			}
			content, expected = content+line("\t", accent, 0)+end, expected+line("\t", accent, digit)+end
		}
		if out, err := Replace(content, old[1:], replacement[1:], false, none); err != nil || out.Content != expected {
			t.Fatalf("Replace: got %q, %v\nexpected %q", out.Content, err, expected)
		}
		if out, err := Apply(content, []Hunk{hunk}, none); err != nil || out.Content != expected {
			t.Fatalf("Apply: got %q, %v\nexpected %q", out.Content, err, expected)
		}
		if got, err := MatchFormat(content, normalizeText(expected), none); got != expected {
			t.Fatalf("Conform: got %q, %v\nexpected %q", got, err, expected)
		}
	})
}

// applyUnifiedDiff applies a unified diff, and checks its numbers and context.
func applyUnifiedDiff(t *rapid.T, before, diff string) string {
	old, out, at := splitLines(before), []string{}, 0
	for _, line := range splitLines(strings.ReplaceAll(diff, "\n\\ No newline at end of file\n", "\x00\n"))[2:] {
		body := strings.TrimSuffix(line[1:], "\x00\n")
		switch line[0] {
		case '@':
			start := func(field string) int {
				first, count, _ := strings.Cut(field[1:], ",")
				n, _ := strconv.Atoi(first)
				if count != "0" {
					n--
				}
				return n
			}
			fields := strings.Fields(line)
			if out, at = append(out, old[at:start(fields[1])]...), start(fields[1]); len(out) != start(fields[2]) {
				t.Fatalf("%q comes after %d lines", line, len(out))
			}
		case ' ', '-':
			if at++; old[at-1] != body {
				t.Fatalf("line %d is %q, not %q", at, old[at-1], body)
			}
		}
		if line[0] == ' ' || line[0] == '+' {
			out = append(out, body)
		}
	}
	return strings.Join(append(out, old[at:]...), "")
}

func TestDiffLeadsFromBeforeToAfter(t *testing.T) {
	chunk := rapid.SampledFrom([]string{"a\n", "b\n", "\n", "c", "é\n", strings.Repeat("same\n", 8), strings.Repeat("long\n", 1000)})
	rapid.Check(t, func(t *rapid.T) {
		a := rapid.SliceOfN(chunk, 0, 12).Draw(t, "before")
		b := slices.Clone(a)
		for range rapid.IntRange(1, 3).Draw(t, "edits") {
			i := rapid.IntRange(0, len(b)).Draw(t, "at")
			b = slices.Replace(b, i, min(len(b), i+rapid.IntRange(0, 2).Draw(t, "removed")), rapid.SliceOfN(chunk, 0, 2).Draw(t, "added")...)
		}
		before, after := strings.Join(a, ""), strings.Join(b, "")
		var diff strings.Builder
		if Diff(&diff, 1<<30, "a", "b", before, after) || applyUnifiedDiff(t, before, diff.String()) != after {
			t.Fatalf("wrong diff:\n%s", diff.String())
		}
	})
}

func TestDiffOfManyChangesShowsOnlyThose(t *testing.T) {
	var before, diff strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&before, "old %d\n%s", i, strings.Repeat(fmt.Sprintln("kept", i), 9))
	}
	after := strings.ReplaceAll(before.String(), "old", "new")
	if Diff(&diff, 1<<30, "f", "f", before.String(), after); strings.Count(diff.String(), "\n-") != 1000 {
		t.Errorf("%d lines are removed", strings.Count(diff.String(), "\n-"))
	}
	if diff.Reset(); !Diff(&diff, 500, "f", "f", before.String(), after) || diff.Len() > 600 {
		t.Errorf("a diff cut at 500 bytes has %d", diff.Len())
	}
}

// FuzzParse checks that a patch is either refused or well formed, and then applies without a fault.
func FuzzParse(f *testing.F) {
	for _, body := range []string{
		"*** Update File: a\n@@ b\n a\n-b\n+c\n*** End of File", "*** Add File: a\n+x\n\n+y\n*** Delete File: b", "*** Move File: a -> b\n\t\n",
		"*** Update File: a\n*** Move to: b\n@@ -1 +1 @@\n-  a\n+\tb\n@@\n+z\n\\ No newline", "*** Update File: a\r\n-a\r\n+\xe9", "*** End of File", "",
	} {
		f.Add(beginMarker+"\n"+body+"\n"+endMarker, "a\r\nb\n\t a\xe9")
	}
	f.Fuzz(func(t *testing.T, patch, content string) {
		sections, err := Parse(patch, readNoFile)
		if (err == nil) != (len(sections) > 0) || err != nil && !errors.Is(err, wire.Invalid) {
			t.Fatalf("got %d sections and %v", len(sections), err)
		}
		for _, s := range sections {
			if s.Path == "" || s.Action != Update && (s.Hunks != nil || s.MoveTo != "") || s.Action != Add && s.Content != "" {
				t.Fatalf("ill formed: %+v", s)
			}
			if out, err := Apply(content, s.Hunks, none); err == nil && out.Replacements == 0 && out.Content != content {
				t.Fatalf("no replacement changed %q to %q", content, out.Content)
			}
		}
	})
}

func FuzzReplace(f *testing.F) {
	f.Add(text.BOM+"a\r\n\tb\xe9\n", "a\n  bé", "a\n    c\n d", true)
	f.Fuzz(func(t *testing.T, content, old, replacement string, all bool) {
		out, err := Replace(content, old, replacement, all, none)
		if err == nil && (out.Replacements < 1 || out.Replacements > 1 && !all) {
			t.Fatalf("%d replacements", out.Replacements)
		}
		conformed, _ := MatchFormat(content, replacement, none)
		Diff(new(strings.Builder), 1000, "a", "b", content, conformed)
	})
}
