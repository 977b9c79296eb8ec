package search

import (
	"bytes"
	"regexp/syntax"
	"slices"

	"github.com/berth/berth/internal/wire"
)

// maxProgram bounds the work of one new state.
const maxProgram = 100_000

// pattern is a compiled expression, which goroutines may share.
type pattern struct {
	program  *syntax.Prog
	literals requiredLiterals
}

func compilePattern(req wire.SearchRequest) (*pattern, error) {
	if err := wire.CheckPattern(req.Pattern); err != nil {
		return nil, err
	}
	flags := syntax.Perl
	if req.Literal {
		flags |= syntax.Literal
	}
	if req.IgnoreCase {
		flags |= syntax.FoldCase
	}
	tree, err := syntax.Parse(req.Pattern, flags)
	if err != nil {
		return nil, wire.Errorf(wire.Invalid, "%.300v; the syntax is RE2, which has no look-around, and \\ escapes a special character", err)
	}
	if needsNewline(tree) {
		return nil, wire.Errorf(wire.Invalid, "a pattern matches within one line, so it cannot hold a newline; search for one of the lines, with context")
	}
	p := &pattern{literals: findRequiredLiterals(tree)}
	if p.program, err = syntax.Compile(tree.Simplify()); err != nil || len(p.program.Inst) > maxProgram {
		return nil, wire.Errorf(wire.TooLarge, "the pattern %.80q is too complex; use smaller repetition counts", req.Pattern)
	}
	return p, nil
}

func needsNewline(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpLiteral:
		return slices.Contains(re.Rune, '\n')
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		return slices.ContainsFunc(re.Sub, needsNewline)
	}
	return false
}

// matcher finds a pattern for one goroutine.
type matcher struct {
	*pattern
	automaton *automaton
	scratch   []byte
}

func (p *pattern) newMatcher() matcher {
	return matcher{p, newAutomaton(p.program), make([]byte, blockSize+maxLiteralLength)}
}

// find is the automaton's, run only on lines that contain a required literal.
func (m matcher) find(text []byte) int {
	if m.literals == nil {
		return m.automaton.findMatch(text)
	}
	for at := 0; at < len(text); {
		i := m.literals.find(text[at:], m.scratch)
		if i < 0 {
			break
		}
		start := at + bytes.LastIndexByte(text[at:at+i], '\n') + 1
		end := findLineEnd(text, at+i)
		if hit := m.automaton.findMatch(text[start:end]); hit >= 0 {
			return start + hit
		}
		at = end
	}
	return -1
}

// findLineEnd returns the offset of the line after the one that holds at.
func findLineEnd(text []byte, at int) int {
	if i := bytes.IndexByte(text[at:], '\n'); i >= 0 {
		return at + i + 1
	}
	return len(text)
}
