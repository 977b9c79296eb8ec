// Package screen records what a program has sent to its terminal, so that another terminal can be brought to the same state.
//
// An attach replays the modes and the recent output, and briefly resizes the terminal so that the program redraws. So the guest
// needs no terminal emulator.
package screen

import (
	"bytes"
	"maps"
	"slices"
	"strings"
)

const (
	escape = 0x1b
	// maxReplaySize bounds the output that is kept for each of the two screens.
	maxReplaySize = 256 << 10
	// maxSequenceSize bounds an escape sequence. A longer one, such as an image, is not replayed.
	maxSequenceSize = 4096
	// maxModes bounds the modes and the keyboard flags that are tracked.
	maxModes = 64

	clearScreen          = "\x1b[H\x1b[2J"
	enterAlternateScreen = "\x1b[?1049h"
	leaveAlternateScreen = "\x1b[?1049l"
)

// Recorder is an io.Writer for a terminal's output. Its zero value is ready to use.
type Recorder struct {
	// mainOutput and alternateOutput have no queries, which a terminal would answer again, and no changes of mode.
	mainOutput, alternateOutput []byte
	isAlternate                 bool
	// modes maps a mode that is not at its default to the sequences that set and reset it.
	modes map[string]mode
	// keyboardFlags is the stack of the kitty keyboard protocol.
	keyboardFlags []string
	// sequence is the escape sequence in progress, from its ESC.
	sequence []byte
}

type mode struct{ set, reset string }

// Write never fails.
func (r *Recorder) Write(data []byte) (int, error) {
	for _, b := range data {
		switch {
		case len(r.sequence) > 0:
			r.continueSequence(b)
		case b == escape:
			r.sequence = append(r.sequence, b)
		case b != '\a':
			r.appendOutput(b)
		}
	}
	return len(data), nil
}

// FormatReplay returns the output that clears a terminal, and gives it the recent output and the modes.
func (r *Recorder) FormatReplay() []byte {
	replay := append([]byte(clearScreen), r.mainOutput...)
	if r.isAlternate {
		replay = append(append(replay, enterAlternateScreen...), r.alternateOutput...)
	}
	for _, name := range slices.Sorted(maps.Keys(r.modes)) {
		replay = append(replay, r.modes[name].set...)
	}
	for _, flags := range r.keyboardFlags {
		replay = append(replay, "\x1b[>"+flags+"u"...)
	}
	return append(replay, r.sequence...)
}

// FormatReset returns the output that restores the defaults of the modes that the program has left changed.
func (r *Recorder) FormatReset() string {
	var reset strings.Builder
	reset.WriteString(strings.Repeat("\x1b[<u", len(r.keyboardFlags)))
	for _, name := range slices.Sorted(maps.Keys(r.modes)) {
		reset.WriteString(r.modes[name].reset)
	}
	if r.isAlternate {
		reset.WriteString(leaveAlternateScreen)
	}
	return reset.String()
}

func (r *Recorder) getOutput() *[]byte {
	if r.isAlternate {
		return &r.alternateOutput
	}
	return &r.mainOutput
}

func (r *Recorder) appendOutput(data ...byte) {
	output := r.getOutput()
	if len(*output) >= maxReplaySize {
		kept := (*output)[maxReplaySize/2:]
		kept = kept[max(0, bytes.IndexAny(kept, "\x1b\n")):]
		*output = (*output)[:copy(*output, kept)]
	}
	*output = append(*output, data...)
}

func (r *Recorder) continueSequence(b byte) {
	previous := r.sequence[len(r.sequence)-1]
	if len(r.sequence) == maxSequenceSize {
		r.sequence = r.sequence[:maxSequenceSize-1]
	}
	r.sequence = append(r.sequence, b)
	kind := r.sequence[1]
	var isComplete bool
	switch kind {
	case ']', 'P', '_', '^', 'X':
		isComplete = b == '\a' || b == '\\' && previous == escape
	case '[':
		isComplete = len(r.sequence) > 2 && b >= '@'
	default:
		isComplete = b >= '0'
	}
	if !isComplete {
		return
	}
	sequence := r.sequence
	r.sequence = r.sequence[:0]
	switch kind {
	case '[':
		r.recordControlSequence(string(sequence))
	case ']':
		// Others include queries, notifications and writes to the clipboard.
		isTitleOrLink := len(sequence) > 3 && strings.IndexByte("028", sequence[2]) >= 0 && sequence[3] == ';'
		if isTitleOrLink && len(sequence) < maxSequenceSize {
			r.appendOutput(sequence...)
		}
	case 'P', '_', '^', 'X', 'Z':
	case '=', '>':
		r.updateMode("keypad", kind == '=', mode{"\x1b=", "\x1b>"})
	case 'c':
		*r = Recorder{}
	default:
		r.appendOutput(sequence...)
	}
}

func (r *Recorder) recordControlSequence(sequence string) {
	parameters := sequence[2 : len(sequence)-1]
	final := sequence[len(sequence)-1]
	switch {
	case strings.HasPrefix(parameters, "?") && (final == 'h' || final == 'l'):
		for number := range strings.SplitSeq(parameters[1:], ";") {
			r.recordPrivateMode(number, final == 'h')
		}
	case final == 'u' && strings.HasPrefix(parameters, ">"):
		r.keyboardFlags = append(r.keyboardFlags[max(0, len(r.keyboardFlags)-maxModes):], parameters[1:])
	case final == 'u' && strings.HasPrefix(parameters, "<"):
		r.keyboardFlags = r.keyboardFlags[:max(0, len(r.keyboardFlags)-1)]
	case final == 'm' && strings.HasPrefix(parameters, ">4"):
		r.updateMode("modifyOtherKeys", parameters != ">4" && parameters != ">4;0", mode{sequence, "\x1b[>4m"})
	case strings.IndexByte("cnt", final) >= 0, final == 'p' && strings.HasSuffix(parameters, "$"),
		final == 'q' && strings.HasPrefix(parameters, ">"), strings.HasPrefix(parameters, "?") && final != 'J' && final != 'K':
		// It is a query.
	case final == 'J' && parameters == "2":
		*r.getOutput() = append((*r.getOutput())[:0], clearScreen...)
	case final == 'J' && parameters == "3": // which would clear the scrollback of the next terminal
	default:
		r.appendOutput([]byte(sequence)...)
	}
}

func (r *Recorder) recordPrivateMode(number string, isOn bool) {
	on := "\x1b[?" + number + "h"
	off := "\x1b[?" + number + "l"
	switch number {
	case "47", "1047", "1049":
		if isOn != r.isAlternate {
			r.alternateOutput = nil
		}
		r.isAlternate = isOn
	case "7", "25": // wrapping and the cursor are on by default
		r.updateMode(number, !isOn, mode{off, on})
	default:
		r.updateMode(number, isOn, mode{on, off})
	}
}

func (r *Recorder) updateMode(name string, isChanged bool, sequences mode) {
	if r.modes == nil {
		r.modes = map[string]mode{}
	}
	delete(r.modes, name)
	if isChanged && len(r.modes) < maxModes {
		r.modes[name] = sequences
	}
}
