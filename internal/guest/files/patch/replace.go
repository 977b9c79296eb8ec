package patch

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/berth/berth/internal/wire"
)

const maxReplacements = 1_000_000

// Outcome is a file after an edit.
type Outcome struct {
	Content      string
	Replacements int
	// Tolerant means that some text matched only when white space was ignored.
	Tolerant bool
}

// Replace changes old, which must occur once unless all is set. If old is not
// there exactly, it may match whole lines that differ only in white space.
func Replace(content, old, replacement string, all bool, secrets Secrets) (Outcome, error) {
	return editAsUTF8(content, func(content string) (Outcome, error) { return replaceText(content, old, replacement, all, secrets) })
}

func replaceText(content, old, replacement string, all bool, secrets Secrets) (Outcome, error) {
	switch old {
	case "":
		return Outcome{}, wire.Errorf(wire.Invalid, "the old text is empty; give the text to replace, or write the whole file")
	case replacement:
		return Outcome{}, wire.Errorf(wire.Invalid, "the old and the new text are the same")
	}
	// Text that spells out carriage returns or stray bytes means those very bytes.
	if strings.Contains(old, "\r") || !utf8.ValidString(old) {
		if d := newVerbatimDocument(content, secrets); d.findText(old, 0) >= 0 {
			// A replacement that is not UTF-8 is already in the file's encoding.
			d.unknownEncoding = !utf8.ValidString(content) && utf8.ValidString(replacement)
			return d.replaceExact(old, replacement, all)
		}
	}
	d := newDocument(content, secrets)
	if unmarked := normalizeText(old); d.crlf || unmarked != old {
		old = unmarked
		replacement = normalizeText(replacement)
	}
	if old != "" && d.findText(old, 0) >= 0 {
		return d.replaceExact(old, replacement, all)
	}
	return d.replaceLines(old, replacement, all)
}

// findText finds s in the view from an offset on, or gives -1.
func (d *document) findText(s string, from int) int {
	for at := from; ; at++ {
		i := strings.Index(d.view[at:], s)
		if i < 0 {
			return -1
		}
		if at += i; !d.cutsHiddenValue(at, at+len(s)) {
			return at
		}
	}
}

func (d *document) replaceExact(old, replacement string, all bool) (Outcome, error) {
	var found []int
	for at := d.findText(old, 0); at >= 0 && len(found) <= maxReplacements; at = d.findText(old, at+len(old)) {
		found = append(found, at)
	}
	if len(found) == 1 && !all {
		if overlapping := d.findText(old, found[0]+1); overlapping >= 0 {
			found = append(found, overlapping)
		}
	}
	if len(found) > 1 && !all {
		d.countLines()
		for i, at := range found {
			found[i], _ = slices.BinarySearch(d.starts, at+1)
			found[i]--
		}
		return Outcome{}, d.newAmbiguousError(found, "add the lines around it, or replace all")
	}
	if err := checkReplacementLimits(len(found), replacement); err != nil {
		return Outcome{}, err
	}
	splices := make([]splice, len(found))
	for i, at := range found {
		splices[i] = splice{at, at + len(old), replacement}
	}
	content, err := d.applySplices(splices)
	return Outcome{Content: content, Replacements: len(splices)}, err
}

func checkReplacementLimits(matchCount int, replacement string) error {
	if matchCount > maxReplacements || matchCount*len(replacement) > wire.MaxEditFile {
		return wire.Errorf(wire.TooLarge, "the edit replaces %d matches with %d bytes, and the limits are %d and %d; use a command such as sed",
			matchCount, matchCount*len(replacement), maxReplacements, wire.MaxEditFile)
	}
	return nil
}

func (d *document) replaceLines(old, replacement string, all bool) (Outcome, error) {
	h := buildHunk(old, replacement)
	expected := h.listOldLines()
	if !slices.ContainsFunc(expected, func(line string) bool { return !isBlank(line) }) {
		return Outcome{}, d.newNoMatchError(expected, "")
	}
	for tier := range tolerances {
		found := d.findLines(expected, tier)
		if len(found) > 1 && !all {
			return Outcome{}, d.newAmbiguousError(found, "add the lines around it, or replace all")
		}
		if err := checkReplacementLimits(len(found), replacement); err != nil {
			return Outcome{}, err
		}
		var splices []splice
		var replaced, previousEnd int
		for _, at := range found {
			if at >= previousEnd {
				splices = append(splices, d.buildSplices(h, at)...)
				replaced++
				previousEnd = at + len(expected)
			}
		}
		if replaced > 0 {
			content, err := d.applySplices(splices)
			return Outcome{content, replaced, true}, err
		}
	}
	return Outcome{}, d.newNoMatchError(expected, replacement)
}

// buildHunk describes a replacement by whole lines, without the blank lines
// that both texts start or end with.
func buildHunk(old, replacement string) Hunk {
	split := func(s string) []string {
		if s == "" {
			return nil
		}
		return strings.Split(strings.TrimSuffix(s, "\n"), "\n")
	}
	a := split(old)
	b := split(replacement)
	for len(a) > 0 && len(b) > 0 && isBlank(a[0]) && isBlank(b[0]) {
		a = a[1:]
		b = b[1:]
	}
	for len(a) > 0 && len(b) > 0 && isBlank(a[len(a)-1]) && isBlank(b[len(b)-1]) {
		a = a[:len(a)-1]
		b = b[:len(b)-1]
	}
	var h Hunk
	add := func(op byte, lines []string) {
		for _, line := range lines {
			h.Lines = append(h.Lines, Line{op, line})
		}
	}
	at := 0
	for _, c := range listChanges(a, b) {
		add(' ', a[at:c.Start])
		add('-', a[c.Start:c.End])
		add('+', b[c.ReplStart:c.ReplEnd])
		at = c.End
	}
	add(' ', a[at:])
	return h
}
