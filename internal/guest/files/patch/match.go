package patch

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/berth/berth/internal/clip"
	"github.com/berth/berth/internal/guest/files/text"
	"github.com/berth/berth/internal/wire"
)

const (
	// maxListedMatches is how many locations an ambiguous match lists.
	maxListedMatches = 5
	// maxQuotedLines and maxQuotedLineLength bound the text in an error.
	maxQuotedLines      = 30
	maxQuotedLineLength = 240
)

// tolerances reduce a line to what must agree, strictest first. None of them
// lets a word differ.
var tolerances = [...]func(string) string{
	func(line string) string { return line },
	func(line string) string { return strings.TrimRightFunc(line, unicode.IsSpace) },
	trimmedTier: strings.TrimSpace,
	loosestTier: normalizeLoosely,
}

const trimmedTier, loosestTier = 2, 3

// normalizeLoosely makes each run of white space one space, and typographic marks plain.
func normalizeLoosely(line string) string {
	return strings.Map(func(c rune) rune {
		switch c {
		case '‘', '’':
			return '\''
		case '“', '”':
			return '"'
		case '‐', '‑', '–', '—', '−':
			return '-'
		}
		return c
	}, strings.Join(strings.Fields(line), " "))
}

func isBlank(line string) bool { return strings.TrimSpace(line) == "" }

// findLines lists the lines at which expected starts, in time that is linear however lines repeat.
func (d *document) findLines(expected []string, tier int) []int {
	key := tolerances[tier]
	keys := make([]string, len(expected))
	for i, line := range expected {
		keys[i] = key(line)
	}
	if found, ok := d.findIndexed(keys, tier); ok {
		return found
	}
	// border[i] is the longest run that both starts and ends keys[:i], other than itself.
	border := make([]int, len(keys)+1)
	advance := func(matched int, next string) int {
		for matched > 0 && (matched == len(keys) || keys[matched] != next) {
			matched = border[matched]
		}
		if keys[matched] == next {
			matched++
		}
		return matched
	}
	for i := 1; i < len(keys); i++ {
		border[i+1] = advance(border[i], keys[i])
	}
	var found []int
	matched := 0
	for i := range d.countLines() {
		matched = advance(matched, key(d.getLine(i)))
		if at := i + 1 - len(keys); matched == len(keys) && !d.cutsLines(at, len(keys)) {
			found = append(found, at)
		}
	}
	return found
}

// getMaskedDocument is the document as the caller may see it, with the same line numbers.
func (d *document) getMaskedDocument() *document {
	maskedDocument := &document{view: d.secrets.MaskPreservingLines(d.view)}
	maskedDocument.countLines()
	return maskedDocument
}

func (d *document) quoteLine(out *strings.Builder, i int) {
	fmt.Fprintf(out, "\n%d|%s", i+1, text.Decode(clip.Head(d.getLine(i), maxQuotedLineLength)))
}

func (d *document) newAmbiguousError(found []int, remedy string) error {
	var out strings.Builder
	count := fmt.Sprint(len(found))
	if len(found) > maxReplacements {
		count = fmt.Sprint("over ", maxReplacements)
	}
	fmt.Fprintf(&out, "the old text is in %s places; %s:", count, remedy)
	maskedDocument := d.getMaskedDocument()
	lines := slices.Compact(found)
	for _, i := range lines[:min(len(lines), maxListedMatches)] {
		maskedDocument.quoteLine(&out, min(i, maskedDocument.countLines()-1))
	}
	return wire.Errorf(wire.Ambiguous, "%s", out.String())
}

// newNoMatchError shows the text that is most like expected.
func (d *document) newNoMatchError(expected []string, replacement string) error {
	var out strings.Builder
	out.WriteString("the old text is not in the file")
	maskedDocument := d.getMaskedDocument()
	if i := strings.Index(maskedDocument.view, replacement); i >= 0 && !isBlank(replacement) {
		fmt.Fprintf(&out, ", and the new text is already at line %d", strings.Count(maskedDocument.view[:i], "\n")+1)
	}
	at, ok := maskedDocument.findNearestMatch(expected)
	if !ok {
		return wire.Errorf(wire.NoMatch, "%s; read the file again", out.String())
	}
	from := max(at, 0)
	end := min(at+len(expected), maskedDocument.countLines())
	differs := from
	for differs < end-1 && normalizeLoosely(maskedDocument.getLine(differs)) == normalizeLoosely(expected[differs-at]) {
		differs++
	}
	fmt.Fprintf(&out, "; the nearest text differs at line %d:", differs+1)
	from = max(from, differs-maxQuotedLines/2)
	for i := from; i < min(end, from+maxQuotedLines); i++ {
		maskedDocument.quoteLine(&out, i)
	}
	return wire.Errorf(wire.NoMatch, "%s", out.String())
}

// findNearestMatch has each line vote for where expected would start: by being one of its
// lines, or by being like its longest.
func (d *document) findNearestMatch(expected []string) (at int, ok bool) {
	index := map[string][]int{}
	longest := 0
	for i, line := range expected {
		key := strings.TrimSpace(line)
		if key != "" && len(index[key]) < maxListedMatches {
			index[key] = append(index[key], i)
		}
		if len(key) > len(strings.TrimSpace(expected[longest])) {
			longest = i
		}
	}
	if len(index) == 0 {
		return 0, false
	}
	anchor := clip.Head(strings.TrimSpace(expected[longest]), maxQuotedLineLength)
	pairs := new([1 << 16]bool)
	for i := 1; i < len(anchor); i++ {
		pairs[int(anchor[i-1])<<8|int(anchor[i])] = true
	}
	votes := make([]float32, d.countLines()+len(expected))
	for i := range d.countLines() {
		line := strings.TrimSpace(d.getLine(i))
		for _, j := range index[line] {
			votes[i-j+len(expected)] += float32(len(line))
		}
		shared := 0
		for j := 1; j < len(line); j++ {
			if pairs[int(line[j-1])<<8|int(line[j])] {
				shared++
			}
		}
		if similarity := 2 * float32(min(shared, len(anchor))) / float32(len(line)+len(anchor)); similarity >= 0.3 && line != anchor {
			votes[i-longest+len(expected)] += similarity * float32(len(anchor))
		}
	}
	best := slices.Max(votes)
	return slices.Index(votes, best) - len(expected), best > 0
}
