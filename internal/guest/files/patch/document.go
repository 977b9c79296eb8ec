// Package patch edits text in memory. It changes the fewest bytes that it can,
// so a file keeps its BOM, its line endings and its encoding.
package patch

import (
	"strings"
	"unicode/utf8"

	"github.com/berth/berth/internal/guest/files/text"
)

// Secrets knows the values that a caller must not see.
type Secrets interface {
	MaskPreservingLines(text string) string
	FindMaskedSpans(text string) [][2]int
}

// document is a file's bytes, and the view of them in which text is matched:
// UTF-8 with no BOM, where CRLF is LF.
type document struct {
	raw, view string
	// unknownEncoding means that the file is not UTF-8, so checkEncoding restricts its edits.
	unknownEncoding bool
	crlf            bool
	// verbatim means that the view is the bytes themselves.
	verbatim bool

	secrets     Secrets
	maskedSpans [][2]int
	// starts holds the offset of each line, and then the view's length.
	starts  []int
	indexes [len(tolerances)]lineIndex
	// cachedLineEnd is what findLineEnd last found, which holds for the bytes before end.
	cachedLineEnd lineEnd
}

type lineEnd struct{ newline, end int }

func newDocument(raw string, secrets Secrets) *document {
	body := strings.TrimPrefix(raw, text.BOM)
	d := &document{raw: raw, view: text.Decode(body), crlf: strings.Contains(raw, "\r\n"), secrets: secrets}
	d.unknownEncoding = len(d.view) != len(body)
	d.view = strings.ReplaceAll(d.view, "\r\n", "\n")
	d.maskedSpans = secrets.FindMaskedSpans(d.view)
	return d
}

func newVerbatimDocument(raw string, secrets Secrets) *document {
	return &document{raw: raw, view: raw, verbatim: true, secrets: secrets, maskedSpans: secrets.FindMaskedSpans(raw)}
}

// normalizeText gives a caller's text as the view would hold it.
func normalizeText(s string) string {
	return strings.ReplaceAll(text.Decode(strings.TrimPrefix(s, text.BOM)), "\r\n", "\n")
}

// cutsHiddenValue reports whether a span holds a part of a hidden value. The caller cannot
// have meant it, and the rest would no longer be masked.
func (d *document) cutsHiddenValue(start, end int) bool {
	for _, span := range d.maskedSpans {
		if span[0] < start && start < span[1] || span[0] < end && end < span[1] {
			return true
		}
	}
	return false
}

func (d *document) cutsLines(first, count int) bool {
	last := first + count - 1
	return d.cutsHiddenValue(d.starts[first], d.starts[last]+len(d.getLine(last)))
}

func (d *document) countLines() int {
	if d.starts == nil {
		d.starts = make([]int, 1, strings.Count(d.view, "\n")+2)
		for line := range strings.Lines(d.view) {
			d.starts = append(d.starts, d.starts[len(d.starts)-1]+len(line))
		}
	}
	return len(d.starts) - 1
}

// getLine counts from 0, and needs countLines to have been called.
func (d *document) getLine(i int) string {
	return strings.TrimSuffix(d.view[d.starts[i]:d.starts[i+1]], "\n")
}

// splice replaces a span of the view.
type splice struct {
	start, end int
	text       string
}

// applySplices makes splices, which are in order and apart, in the file's bytes.
func (d *document) applySplices(splices []splice) (string, error) {
	var out strings.Builder
	out.Grow(len(d.raw) + 256)
	at := cursor{document: d, isViewRaw: d.raw == d.view}
	copied := 0
	d.cachedLineEnd.end = 0
	if !d.verbatim && strings.HasPrefix(d.raw, text.BOM) {
		at.raw = len(text.BOM)
	}
	for _, whole := range splices {
		for _, s := range d.narrowSplice(whole) {
			start := at.seek(s.start)
			end := at.seek(s.end)
			if err := d.checkEncoding(s.text, start, end); err != nil {
				return "", err
			}
			out.WriteString(d.raw[copied:start])
			d.writeLines(&out, s.text, start, end)
			copied = end
		}
	}
	out.WriteString(d.raw[copied:])
	return out.String(), nil
}

// narrowSplice reduces a splice to the characters that it changes.
func (d *document) narrowSplice(s splice) []splice {
	if d.verbatim || d.raw == d.view {
		return []splice{s}
	}
	var narrowed []splice
	before := splitLines(d.view[s.start:s.end])
	after := splitLines(s.text)
	at := s.start
	next := 0
	for _, c := range listChanges(before, after) {
		for ; next < c.Start; next++ {
			at += len(before[next])
		}
		old := strings.Join(before[c.Start:c.End], "")
		replacement := strings.Join(after[c.ReplStart:c.ReplEnd], "")
		if d.unknownEncoding {
			narrowed = append(narrowed, splitAroundNonASCII(at, old, replacement)...)
		} else {
			narrowed = appendDifference(narrowed, at, old, replacement)
		}
	}
	return narrowed
}

// measureCommonAffixes measures the whole characters that two texts start with, and then end with.
func measureCommonAffixes(a, b string) (head, tail int) {
	maxLength := min(len(a), len(b))
	for head < maxLength && a[head] == b[head] {
		head++
	}
	for head > 0 && head < len(a) && !utf8.RuneStart(a[head]) {
		head--
	}
	for tail < maxLength-head && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	for tail > 0 && !utf8.RuneStart(a[len(a)-tail]) {
		tail--
	}
	return head, tail
}

// cursor turns rising offsets in the view into offsets in the bytes.
type cursor struct {
	// isViewRaw means that offsets in the view are also offsets in the bytes.
	isViewRaw bool
	*document
	view, raw int
}

func (c *cursor) seek(offset int) int {
	raw := c.document.raw
	if c.isViewRaw {
		return offset
	}
	for c.view < offset {
		_, size := utf8.DecodeRuneInString(raw[c.raw:])
		switch {
		case strings.HasPrefix(raw[c.raw:], "\r\n"):
			c.view++
			c.raw += 2
		case size == 1 && raw[c.raw] >= utf8.RuneSelf:
			c.view += 2
			c.raw++
		default:
			c.view += size
			c.raw += size
		}
	}
	return c.raw
}

// writeLines writes s with the line endings of the bytes from start to end, which it replaces.
func (d *document) writeLines(out *strings.Builder, s string, start, end int) {
	if !d.crlf {
		out.WriteString(s)
		return
	}
	for line := range strings.Lines(s) {
		body, ended := strings.CutSuffix(line, "\n")
		out.WriteString(body)
		if ended {
			var eol string
			eol, start = d.findLineEnd(start, end)
			out.WriteString(eol)
		}
	}
}

// findLineEnd gives the end of the line that holds at, or of the one before a last
// line that has none. It moves to the next line if that starts before limit.
// Within one apply, at never falls.
func (d *document) findLineEnd(at, limit int) (eol string, next int) {
	if at >= d.cachedLineEnd.end { // a long line may be asked of many times
		i := strings.IndexByte(d.raw[at:], '\n')
		d.cachedLineEnd = lineEnd{newline: at + i, end: at + i + 1}
		if i < 0 {
			d.cachedLineEnd = lineEnd{newline: strings.LastIndexByte(d.raw, '\n'), end: len(d.raw) + 1}
		}
	}
	i := d.cachedLineEnd.newline
	if d.cachedLineEnd.end < limit {
		at = d.cachedLineEnd.end
	}
	if i > 0 && d.raw[i-1] == '\r' {
		return "\r\n", at
	}
	return "\n", at
}
