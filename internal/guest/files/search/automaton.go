package search

import (
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// maxStates bounds an automaton's table, which is cleared when it is full.
const maxStates = 1024

// The entries of the table that are not states.
const (
	unknown int32 = -1 - iota
	matched
)

// automaton finds which lines match a regular expression, at one table lookup a
// byte. It builds its states as the text calls for them. The regexp package
// takes tens of times as long, because it also works out where a match lies.
type automaton struct {
	program *syntax.Prog
	// table holds a row of 256 for each state. A state is the offset of its row.
	table  []int32
	states []state
	index  map[string]int32
	// nonASCIISteps holds the steps on characters beyond ASCII.
	nonASCIISteps map[[2]int32]int32
	seen          []bool
}

// state is the instructions that wait for a character, and the kind of the one before.
type state struct {
	waiting  []uint32
	previous rune
	// matchesAtLineEnd is whether a line that ends here matches.
	matchesAtLineEnd bool
}

// lineBoundary stands for the start and the end of a line.
const lineBoundary = -1

func newAutomaton(program *syntax.Prog) *automaton {
	a := &automaton{program: program, seen: make([]bool, len(program.Inst))}
	a.reset()
	return a
}

// reset leaves only state 0, the start of a line.
func (a *automaton) reset() {
	a.table = a.table[:0]
	a.states = nil
	a.index = map[string]int32{}
	a.nonASCIISteps = map[[2]int32]int32{}
	a.internState(nil, lineBoundary)
}

// findMatch gives an offset within the first line of text that matches, or -1. The
// offset is where the earliest match ends, and may be the line's own end.
func (a *automaton) findMatch(text []byte) int {
	at := int32(0)
	for i := 0; i < len(text); i++ {
		next := unknown
		table := a.table
		for ; i < len(text); i++ {
			if next = table[at+int32(text[i])]; next < 0 {
				break
			}
			at = next
		}
		if i == len(text) {
			break
		}
		size := 1
		if next == unknown {
			next, size = a.slowStep(at, text[i:])
		}
		if next == matched {
			return i
		}
		at = next
		i += size - 1
	}
	if len(text) > 0 && text[len(text)-1] != '\n' && a.states[at>>8].matchesAtLineEnd {
		return len(text)
	}
	return -1
}

// slowStep takes a step that is not in the table, or that depends on more than one byte.
func (a *automaton) slowStep(from int32, text []byte) (to int32, size int) {
	c, size := utf8.DecodeRune(text)
	if size == 1 {
		c = rune(text[0]) // a stray byte is Latin-1
	}
	if a.states[from>>8].matchesAtLineEnd && (c == '\n' || c == '\r' && (len(text) == 1 || text[1] == '\n')) {
		return matched, 1
	}
	to, known := a.nonASCIISteps[[2]int32{from, c}]
	if known {
		return to, size
	}
	s := a.states[from>>8]
	if len(a.states) >= maxStates || len(a.nonASCIISteps) >= 32*maxStates {
		a.reset()
		from = a.internState(s.waiting, s.previous)
	}
	if c != '\n' {
		to = a.step(s, c)
	}
	if c < utf8.RuneSelf && c != '\r' {
		a.table[from+c] = to
	} else {
		a.nonASCIISteps[[2]int32{from, c}] = to
	}
	return to, size
}

func (a *automaton) step(s state, c rune) int32 {
	ready, done := a.computeClosure(s, c)
	if done {
		return matched
	}
	var waiting []uint32
	for _, inst := range ready {
		if inst.MatchRune(c) {
			waiting = append(waiting, inst.Out)
		}
	}
	slices.Sort(waiting)
	kind := ' '
	if syntax.IsWordChar(c) {
		kind = 'a'
	}
	return a.internState(slices.Compact(waiting), kind)
}

// computeClosure follows all that takes no character, from a state and from the
// program's start, to the instructions that do.
func (a *automaton) computeClosure(s state, next rune) (ready []*syntax.Inst, done bool) {
	clear(a.seen)
	context := syntax.EmptyOpContext(s.previous, next)
	for stack := append(slices.Clone(s.waiting), uint32(a.program.Start)); len(stack) > 0; {
		pc := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if a.seen[pc] {
			continue
		}
		a.seen[pc] = true
		switch inst := &a.program.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			return nil, true
		case syntax.InstAlt, syntax.InstAltMatch:
			stack = append(stack, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			stack = append(stack, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^context == 0 {
				stack = append(stack, inst.Out)
			}
		case syntax.InstFail:
		default:
			ready = append(ready, inst)
		}
	}
	return ready, false
}

func (a *automaton) internState(waiting []uint32, previous rune) int32 {
	key := []byte{byte(previous)}
	for _, pc := range waiting {
		key = binary.AppendUvarint(key, uint64(pc))
	}
	at, known := a.index[string(key)]
	if !known {
		s := state{waiting: waiting, previous: previous}
		_, s.matchesAtLineEnd = a.computeClosure(s, lineBoundary)
		at = int32(len(a.table))
		a.index[string(key)] = at
		a.states = append(a.states, s)
		for range 256 {
			a.table = append(a.table, unknown)
		}
	}
	return at
}
