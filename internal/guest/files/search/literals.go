package search

import (
	"bytes"
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// A prefilter is faster than the automaton only with at most maxLiteralCount literals.
	maxLiteralLength, maxLiteralCount = 32, 4
	// blockSize is how much text is searched for one literal before the next.
	blockSize = 4 << 10
	// commonBytes are those of source code, the most frequent first.
	mostCommonBytes = " \te0trnia,os/xcld"
	commonBytes     = mostCommonBytes + "_u.f1p)(m\"=:2hgbv-ESTRACIyO63N48P{}MDLF5w9k7*"
)

// requiredLiterals are texts of which every match holds one. Looking for them is several
// times faster than running the automaton.
type requiredLiterals []literal

type literal struct {
	text []byte
	// folded means that text, and what it is looked for in, go through foldCase.
	folded bool
	// rarestIndex is the offset of the rarest byte.
	rarestIndex int
}

// findRequiredLiterals is nil if an expression has none that would save time.
func findRequiredLiterals(re *syntax.Regexp) (best requiredLiterals) {
	consider := func(c requiredLiterals) {
		if !slices.ContainsFunc(c, literal.isTooCommon) && len(c) <= maxLiteralCount &&
			c.getMinLength()*max(len(best), 1) > best.getMinLength()*len(c) {
			best = c
		}
	}
	switch re.Op {
	case syntax.OpLiteral:
		folded := re.Flags&syntax.FoldCase != 0
		for part := range strings.FieldsFuncSeq(string(re.Rune), func(c rune) bool { return hasOtherEncoding(c, folded) }) {
			consider(requiredLiterals{newLiteral(part, folded)})
		}
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		for _, sub := range re.Sub {
			consider(findRequiredLiterals(sub))
		}
	case syntax.OpAlternate:
		var all requiredLiterals
		for _, sub := range re.Sub {
			subLiterals := findRequiredLiterals(sub)
			all = append(all, subLiterals...)
			if subLiterals == nil {
				return nil
			}
		}
		consider(all)
	}
	return best
}

// hasOtherEncoding reports whether a character may match bytes that foldCase does not make
// its own: as Latin-1, or in another case beyond ASCII, as k does the Kelvin sign.
func hasOtherEncoding(c rune, folded bool) bool {
	for other := unicode.SimpleFold(c); folded && other != c; other = unicode.SimpleFold(other) {
		if max(c, other) >= utf8.RuneSelf {
			return true
		}
	}
	return c >= utf8.RuneSelf && c <= unicode.MaxLatin1
}

func newLiteral(text string, folded bool) literal {
	c := literal{text: []byte(text[:min(len(text), maxLiteralLength)]), folded: folded}
	if folded {
		foldCase(c.text, c.text)
	}
	rank := func(i int) uint { return uint(strings.IndexByte(commonBytes, c.text[i])) }
	for i := range c.text {
		if rank(i) > rank(c.rarestIndex) {
			c.rarestIndex = i
		}
	}
	return c
}

// isTooCommon reports whether a literal is in too many lines to save time. Folding is done anew after each.
func (c literal) isTooCommon() bool {
	return len(c.text) == 1 && (c.folded || strings.IndexByte(mostCommonBytes, c.text[0]) >= 0)
}

// foldCase sets the bit by which ASCII's cases differ. It also joins other bytes, which a prefilter may do.
func foldCase(dst, src []byte) []byte {
	i := 0
	for ; i+8 <= len(src); i += 8 {
		binary.LittleEndian.PutUint64(dst[i:i+8], binary.LittleEndian.Uint64(src[i:i+8])|0x2020202020202020)
	}
	for ; i < len(src); i++ {
		dst[i] = src[i] | 0x20
	}
	return dst[:len(src)]
}

func (cs requiredLiterals) getMinLength() (n int) {
	for i, c := range cs {
		if i == 0 || len(c.text) < n {
			n = len(c.text)
		}
	}
	return n
}

// find gives the offset of the first literal in text, or -1. scratch holds blockSize+maxLiteralLength bytes.
func (cs requiredLiterals) find(text, scratch []byte) int {
	if len(cs) == 1 && !cs[0].folded {
		return cs[0].find(text)
	}
	for at := 0; at < len(text); at += blockSize {
		plain := text[at:min(len(text), at+blockSize+maxLiteralLength)]
		folded := []byte(nil)
		first := blockSize
		for _, c := range cs {
			in := plain
			if c.folded {
				if folded == nil {
					folded = foldCase(scratch, plain)
				}
				in = folded
			}
			if i := c.find(in[:min(len(in), first+len(c.text))]); i >= 0 {
				first = min(first, i)
			}
		}
		if first < blockSize {
			return at + first
		}
	}
	return -1
}

// find starts from the rarest byte, since bytes.Index hops between the first.
func (c literal) find(text []byte) int {
	for at := 0; at+len(c.text) <= len(text); at++ {
		i := bytes.Index(text[at+c.rarestIndex:], c.text[c.rarestIndex:])
		if i < 0 {
			break
		}
		if at += i; bytes.HasPrefix(text[at:], c.text) {
			return at
		}
	}
	return -1
}
