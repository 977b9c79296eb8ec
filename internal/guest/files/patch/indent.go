package patch

import (
	"slices"
	"strings"
)

const (
	// tabWidth is how many spaces a caller is taken to write for a tab, when nothing shows it.
	tabWidth = 4
	// indentContextLines is how many matched lines on each side a new line takes its indentation from.
	indentContextLines = 100
)

// indentation holds how each matched line is indented by the caller, and in the file.
type indentation []indentPair

type indentPair struct {
	line            int
	requested, file string
}

func getIndent(line string) string { return line[:len(line)-len(strings.TrimLeft(line, " \t"))] }

// inferIndentation is nil if the caller and the file agree.
func (d *document) inferIndentation(h Hunk, at int) indentation {
	var pairs indentation
	agree := true
	for i, line := range h.listOldLines() {
		if !isBlank(line) {
			pair := indentPair{at + i, getIndent(line), getIndent(d.getLine(at + i))}
			pairs = append(pairs, pair)
			agree = agree && pair.requested == pair.file
		}
	}
	if agree {
		return nil
	}
	return pairs
}

// indentLine indents a new line, which comes near a line of the file.
func (pairs indentation) indentLine(line string, near int) string {
	if pairs == nil || isBlank(line) {
		return line
	}
	provided := getIndent(line)
	at, _ := slices.BinarySearchFunc(pairs, near, func(p indentPair, line int) int { return p.line - line })
	pairs = pairs[max(0, at-indentContextLines):min(len(pairs), at+indentContextLines)]
	// The model is the closest line that is indented most alike.
	model := pairs[0]
	for _, p := range pairs {
		gain := computeDistance(len(model.requested), len(provided)) - computeDistance(len(p.requested), len(provided))
		if gain > 0 || gain == 0 && computeDistance(p.line, near) < computeDistance(model.line, near) {
			model = p
		}
	}
	if model.requested == provided {
		return model.file + line[len(provided):]
	}
	unit, requestedStep, fileStep := pairs.computeScale(provided)
	width := len(model.file) + (len(provided)-len(model.requested))*fileStep/requestedStep
	return strings.Repeat(unit, max(width, 0)) + line[len(provided):]
}

// computeScale gives the file's indenting character, and how many of it stand for how many of the caller's.
func (pairs indentation) computeScale(provided string) (unit string, requestedStep, fileStep int) {
	first := pairs[0]
	for _, p := range pairs {
		if p.file != "" {
			unit = p.file[:1]
		}
		if provided == "" {
			provided = p.requested
		}
		requestedDelta := len(p.requested) - len(first.requested)
		fileDelta := len(p.file) - len(first.file)
		if requestedDelta*fileDelta > 0 && requestedStep == 0 {
			requestedStep = requestedDelta
			fileStep = fileDelta
		}
	}
	switch {
	case requestedStep != 0:
		return unit, requestedStep, fileStep
	case unit == "" || unit == provided[:1]:
		return provided[:1], 1, 1
	case first.requested != "" && first.file != "":
		return unit, len(first.requested), len(first.file)
	case unit == "\t":
		return unit, min(tabWidth, len(provided)), 1
	}
	return unit, 1, tabWidth
}

func computeDistance(a, b int) int { return max(a-b, b-a) }
