package jobs

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/berth/berth/internal/wire"
)

const (
	escape = 0x1b
	// maxSequenceLength bounds the part of an escape sequence that is kept. No query is longer.
	maxSequenceLength = 64
	// maxPendingReplies bounds the replies that wait for a job which reads none.
	maxPendingReplies = 256
	tabWidth          = 8
	// cellWidth and cellHeight are the size of a character in pixels.
	cellWidth, cellHeight = 8, 16
)

// defaultTerminalSize is that of a job's pseudo-terminal, unless its request has one.
var defaultTerminalSize = wire.TerminalSize{Rows: 30, Cols: 120}

// cursor is a position on the screen, counted from 0.
type cursor struct{ row, column int }

// queryResponder answers the queries that programs send to a terminal and then wait on.
// It tracks the cursor, and takes every character to be one column wide.
type queryResponder struct {
	reply   func(string)
	getSize func() wire.TerminalSize
	// rows and columns are the result of getSize for the current write.
	rows, columns int
	// sequence is the escape sequence in progress, from its ESC.
	sequence      []byte
	cursor, saved cursor
}

// answerQueries returns a writer for a job's output that sends replies to input, and a function that ends it.
// A full input never blocks the output.
func answerQueries(input io.Writer, getSize func() wire.TerminalSize) (output io.Writer, stop func()) {
	replies := make(chan string, maxPendingReplies)
	go func() {
		for reply := range replies {
			_, _ = io.WriteString(input, reply) // fails only once the terminal has hung up
		}
	}()
	responder := &queryResponder{getSize: getSize, reply: func(reply string) {
		select {
		case replies <- reply:
		default:
		}
	}}
	return responder, func() { close(replies) }
}

func (r *queryResponder) Write(p []byte) (int, error) {
	size := r.getSize()
	r.rows = int(size.Rows)
	r.columns = int(size.Cols)
	for _, b := range p {
		if len(r.sequence) > 0 {
			r.continueSequence(b)
		} else {
			r.printByte(b)
		}
	}
	return len(p), nil
}

func (r *queryResponder) printByte(b byte) {
	switch {
	case b == escape:
		r.sequence = append(r.sequence, b)
	case b == '\r':
		r.cursor.column = 0
	case b == '\n':
		r.moveCursor(r.cursor.row+1, r.cursor.column)
	case b == '\b':
		r.moveCursor(r.cursor.row, r.cursor.column-1)
	case b == '\t':
		r.moveCursor(r.cursor.row, (r.cursor.column/tabWidth+1)*tabWidth)
	case b >= ' ' && utf8.RuneStart(b):
		if r.cursor.column >= r.columns {
			r.moveCursor(r.cursor.row+1, 0)
		}
		r.cursor.column++
	}
}

func (r *queryResponder) moveCursor(row, column int) {
	r.cursor = cursor{max(0, min(row, r.rows-1)), max(0, min(column, r.columns-1))}
}

func (r *queryResponder) continueSequence(b byte) {
	if len(r.sequence) == 1 {
		r.sequence = append(r.sequence, b)
		if !strings.ContainsRune("[]P_()", rune(b)) {
			r.sequence = r.sequence[:0]
			r.runEscape(b)
		}
		return
	}
	kind := r.sequence[1]
	isString := kind == ']' || kind == 'P' || kind == '_'
	isFinal := kind == '(' || kind == ')' || kind == '[' && b >= '@'
	if !isFinal && b != escape && b != '\a' && b != '\n' {
		if len(r.sequence) < maxSequenceLength {
			r.sequence = append(r.sequence, b)
		}
		return
	}
	body := string(r.sequence[2:])
	r.sequence = r.sequence[:0]
	switch {
	case isString && b == '\a':
		r.runString(kind, body, "\a")
	case isString && b == escape:
		r.runString(kind, body, "\x1b\\")
	case kind == '[' && isFinal:
		r.runControl(body, b)
	}
	if !isFinal {
		r.printByte(b)
	}
}

func (r *queryResponder) runEscape(final byte) {
	switch final {
	case '7':
		r.saved = r.cursor
	case '8':
		r.cursor = r.saved
	case 'c':
		r.cursor = cursor{}
	case escape:
		r.printByte(final)
	}
}

// runString answers queries for colours (OSC), and declines those for settings and capabilities (DCS).
func (r *queryResponder) runString(kind byte, body, terminator string) {
	subject, isQuery := strings.CutSuffix(body, ";?")
	switch {
	case kind == ']' && isQuery && (subject == "10" || subject == "12"):
		r.reply("\x1b]" + subject + ";rgb:ffff/ffff/ffff" + terminator)
	case kind == ']' && isQuery && subject == "11":
		r.reply("\x1b]11;rgb:0000/0000/0000" + terminator)
	case kind == 'P' && (strings.HasPrefix(body, "+q") || strings.HasPrefix(body, "$q")):
		r.reply("\x1bP0" + body[:1] + "r\x1b\\")
	}
}

// runControl handles a CSI sequence.
func (r *queryResponder) runControl(parameters string, final byte) {
	if reply := r.buildReply(parameters + string(final)); reply != "" {
		r.reply(reply)
		return
	}
	first, second, _ := strings.Cut(parameters, ";")
	count := parseCount(first)
	row := r.cursor.row
	column := r.cursor.column
	switch final {
	case 'A':
		r.moveCursor(row-count, column)
	case 'B':
		r.moveCursor(row+count, column)
	case 'C':
		r.moveCursor(row, column+count)
	case 'D':
		r.moveCursor(row, column-count)
	case 'E':
		r.moveCursor(row+count, 0)
	case 'F':
		r.moveCursor(row-count, 0)
	case 'G':
		r.moveCursor(row, count-1)
	case 'd':
		r.moveCursor(count-1, column)
	case 'H', 'f':
		r.moveCursor(count-1, parseCount(second)-1)
	case 's':
		if parameters == "" {
			r.saved = r.cursor
		}
	case 'u':
		if parameters == "" {
			r.cursor = r.saved
		}
	}
}

// parseCount reads a parameter that defaults to 1.
func parseCount(parameter string) int {
	count, _ := strconv.ParseUint(parameter, 10, 16) // 0 if malformed, and the maximum if too large
	return max(1, int(count))
}

// buildReply returns the reply to a CSI sequence, or "" if it is no query.
func (r *queryResponder) buildReply(sequence string) string {
	switch sequence {
	case "6n", "?6n":
		return fmt.Sprintf("\x1b[%s%d;%dR", strings.TrimSuffix(sequence, "6n"), r.cursor.row+1, min(r.cursor.column+1, r.columns))
	case "5n":
		return "\x1b[0n"
	case "c", "0c":
		return "\x1b[?1;2c" // a VT100 with the advanced video option
	case ">c", ">0c":
		return "\x1b[>0;0;0c"
	case ">q", ">0q":
		return "\x1bP>|berth\x1b\\"
	case "14t":
		return fmt.Sprintf("\x1b[4;%d;%dt", r.rows*cellHeight, r.columns*cellWidth)
	case "16t":
		return fmt.Sprintf("\x1b[6;%d;%dt", cellHeight, cellWidth)
	case "18t":
		return fmt.Sprintf("\x1b[8;%d;%dt", r.rows, r.columns)
	}
	if mode, isQuery := strings.CutSuffix(sequence, "$p"); isQuery && strings.Trim(mode, "?0123456789") == "" {
		return "\x1b[" + mode + ";0$y" // the mode is not recognized
	}
	return ""
}
