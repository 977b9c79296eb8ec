package patch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/internal/wire"
)

// Hunk is one change to a file, with the lines around it.
type Hunk struct {
	// Hints are lines that come before the change, outermost first.
	Hints []string
	Lines []Line
	// AtEnd means that the hunk's last line is the file's.
	AtEnd bool
}

// Line is kept if Op is ' ', removed if '-', and added if '+'.
type Line struct {
	Op   byte
	Text string
}

func (h Hunk) listOldLines() []string {
	var old []string
	for _, line := range h.Lines {
		if line.Op != '+' {
			old = append(old, line.Text)
		}
	}
	return old
}

// Apply makes the hunks' changes. Each hunk must match exactly once.
func Apply(content string, hunks []Hunk, secrets Secrets) (Outcome, error) {
	return editAsUTF8(content, func(content string) (Outcome, error) { return applyHunks(content, hunks, secrets) })
}

func applyHunks(content string, hunks []Hunk, secrets Secrets) (Outcome, error) {
	d := newDocument(content, secrets)
	var out Outcome
	var splices []splice
	next := 0
	for i, h := range hunks {
		at, tolerant, err := d.locateHunk(h, next)
		if err != nil {
			return out, fmt.Errorf("hunk %d: %w", i+1, err)
		}
		hunkSplices := d.buildSplices(h, at)
		splices = append(splices, hunkSplices...)
		next = at + len(h.listOldLines())
		if len(hunkSplices) > 0 {
			out.Replacements++
		}
		out.Tolerant = out.Tolerant || tolerant
	}
	slices.SortStableFunc(splices, func(a, b splice) int { return a.start - b.start })
	for i := 1; i < len(splices); i++ {
		if splices[i].start < splices[i-1].end {
			return out, wire.Errorf(wire.Invalid, "two hunks change line %d; join them", strings.Count(d.view[:splices[i].start], "\n")+1)
		}
	}
	var err error
	out.Content, err = d.applySplices(splices)
	return out, err
}

// locateHunk finds the line at which a hunk starts. It prefers one at or after from.
func (d *document) locateHunk(h Hunk, from int) (at int, tolerant bool, err error) {
	const remedy = "add lines of context, or an @@ line that names the enclosing block"
	expected := h.listOldLines()
	anchors := d.findAnchors(h.Hints, from)
	if len(expected) == 0 {
		switch {
		case len(h.Hints) == 0 || h.AtEnd:
			return d.countLines(), false, nil
		case len(anchors) == 0:
			return 0, false, d.newNoMatchError(h.Hints[len(h.Hints)-1:], "")
		case len(anchors) > 1:
			return 0, false, d.newAmbiguousError(anchors, remedy)
		}
		return anchors[0] + 1, false, nil
	}
	for tier := range tolerances {
		found := d.findLines(expected, tier)
		if h.AtEnd {
			found = slices.DeleteFunc(found, func(at int) bool { return at+len(expected) != d.countLines() })
		}
		if len(anchors) > 0 {
			found = findFirstAfterEach(found, anchors)
		}
		if i, _ := slices.BinarySearch(found, from); i < len(found) {
			found = found[i:]
		}
		if len(found) == 1 {
			return found[0], tier > 0, nil
		}
		if len(found) > 1 {
			return 0, false, d.newAmbiguousError(found, remedy)
		}
	}
	if len(anchors) > 0 && len(d.findLines(expected, loosestTier)) > 0 {
		return 0, false, wire.Errorf(wire.NoMatch, "the old text is in the file, but not after its @@ line, which is line %d", anchors[0]+1)
	}
	return 0, false, d.newNoMatchError(expected, "")
}

// findAnchors finds the lines that the last hint may mean. A hint that is nowhere
// in the file is a comment, and is ignored.
func (d *document) findAnchors(hints []string, from int) (anchors []int) {
	for _, hint := range hints {
		found := d.findLines([]string{hint}, trimmedTier)
		if len(found) == 0 {
			found = d.findLinesContaining(hint)
		}
		if anchors != nil {
			found = findFirstAfterEach(found, anchors)
		} else if i, _ := slices.BinarySearch(found, from); i < len(found) {
			found = found[i:]
		}
		if len(found) > 0 {
			anchors = found
		}
	}
	return anchors
}

func findFirstAfterEach(found, anchors []int) (first []int) {
	for _, anchor := range anchors {
		if i, _ := slices.BinarySearch(found, anchor); i < len(found) {
			first = append(first, found[i])
		}
	}
	return slices.Compact(first)
}

// buildSplices gives the splices of a hunk that starts at a line. Lines of context stay
// as the file has them, and new lines take the file's indentation.
func (d *document) buildSplices(h Hunk, at int) []splice {
	indents := d.inferIndentation(h, at)
	lacksFinalNewline := d.view != "" && !strings.HasSuffix(d.view, "\n")
	var splices []splice
	line := at
	for i := 0; i < len(h.Lines); {
		if h.Lines[i].Op == ' ' {
			i++
			line++
			continue
		}
		first := line
		var added strings.Builder
		for ; i < len(h.Lines) && h.Lines[i].Op != ' '; i++ {
			if h.Lines[i].Op == '-' {
				line++
			} else {
				added.WriteString(indents.indentLine(h.Lines[i].Text, line-1) + "\n")
			}
		}
		s := splice{d.starts[first], d.starts[line], added.String()}
		if lacksFinalNewline && s.end == len(d.view) { // the file still has no final newline
			s.text = strings.TrimSuffix(s.text, "\n")
			if first == line {
				s.text = "\n" + s.text
			} else if added.Len() == 0 && first > at {
				s.start--
			}
		}
		splices = append(splices, s)
	}
	return splices
}
