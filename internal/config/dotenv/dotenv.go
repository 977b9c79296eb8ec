// Package dotenv parses a profile's .env. It stands in for godotenv, which silently changes values that
// hold a dollar sign, a backslash, an escaped quote or a byte that is not UTF-8.
package dotenv

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// MaxSize bounds a file, and the expansion of its references.
const MaxSize = 4 << 20

// errStatement never quotes the file, since that holds secrets.
var errStatement = errors.New("expected NAME=value, with any quotes closed")

// File holds the value and the line number of each variable.
type File struct {
	Variables map[string]string
	Lines     map[string]int
}

// SyntaxError is a malformed statement.
type SyntaxError struct {
	Line int
	Err  error
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

// Parse reads data, which has no byte order mark. getenv resolves a reference to a variable that data does not set.
func Parse(data []byte, getenv func(name string) string) (File, error) {
	text := strings.ReplaceAll(strings.ReplaceAll(string(data), "\r\n", "\n"), "\r", "\n")
	if strings.Contains(text, "\x00") {
		return File{}, errors.New("the file holds NUL bytes; save it as UTF-8")
	}
	d := parser{rest: text, vars: map[string]string{}, lines: map[string]int{}, lineNumber: 1, freeBytes: MaxSize, getenv: getenv}
	for counted := 0; ; {
		if d.rest = strings.TrimLeftFunc(d.rest, unicode.IsSpace); d.rest == "" {
			return File{Variables: d.vars, Lines: d.lines}, nil
		}
		offset := len(text) - len(d.rest)
		d.lineNumber += strings.Count(text[counted:offset], "\n")
		counted = offset
		if err := d.parseStatement(); err != nil {
			return File{}, &SyntaxError{Line: d.lineNumber, Err: err}
		}
	}
}

// parser is a file that is being read.
type parser struct {
	rest string
	vars map[string]string
	// lines has the line number of each variable, and lineNumber is that of the current statement.
	lines      map[string]int
	lineNumber int
	// freeBytes is how many more bytes references may expand to.
	freeBytes int
	getenv    func(name string) string
}

func (d *parser) consumeLine() (line string) {
	line, d.rest, _ = strings.Cut(d.rest, "\n")
	return line
}

// parseStatement reads a comment, or a name with its value.
func (d *parser) parseStatement() error {
	end := strings.IndexAny(d.rest, "=:\n#")
	if end == 0 && d.rest[0] == '#' {
		d.consumeLine()
		return nil
	}
	if end < 0 || d.rest[end] == '\n' || d.rest[end] == '#' {
		return errStatement
	}
	words := strings.Fields(d.rest[:end])
	if len(words) == 2 && words[0] == "export" {
		words = words[1:]
	}
	if len(words) != 1 {
		return errStatement
	}
	d.rest = d.rest[end+1:]
	d.lines[words[0]] = d.lineNumber
	value, err := d.parseValue()
	d.vars[words[0]] = value
	if d.freeBytes < 0 {
		return fmt.Errorf("its references expand to over %d MiB", MaxSize>>20)
	}
	return err
}

func (d *parser) parseValue() (string, error) {
	text := strings.TrimLeftFunc(d.rest, func(c rune) bool { return c != '\n' && unicode.IsSpace(c) })
	if !strings.HasPrefix(text, `"`) && !strings.HasPrefix(text, "'") {
		line, _, _ := strings.Cut(d.consumeLine(), " #")
		line, _, _ = strings.Cut(line, "\t#")
		return d.expandText(strings.TrimSpace(line), bareEscapes), nil
	}
	quote := text[0]
	end := 1
	for ; end < len(text) && text[end] != quote; end++ {
		if quote == '"' && text[end] == '\\' {
			end++
		}
	}
	if end >= len(text) {
		return "", errStatement
	}
	d.rest = text[end+1:]
	if after := strings.TrimSpace(d.consumeLine()); after != "" && after[0] != '#' {
		return "", errStatement
	}
	if quote == '\'' {
		return text[1:end], nil
	}
	return d.expandText(text[1:end], quotedEscapes), nil
}

// escapes has what a backslash may precede, and what each then stands for.
type escapes struct{ from, to string }

var (
	bareEscapes   = escapes{"$", "$"}
	quotedEscapes = escapes{`$\"'nrt`, `$\"'` + "\n\r\t"}
)

var escapeOrReference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\\.|\$\{\w+(:-[^{}]*)?\}`) })

func (d *parser) expandText(text string, known escapes) string {
	if !strings.Contains(text, `\`) && !strings.Contains(text, "${") {
		return text
	}
	return escapeOrReference().ReplaceAllStringFunc(text, func(match string) string {
		if match[0] == '\\' {
			if i := strings.IndexByte(known.from, match[1]); i >= 0 {
				return known.to[i : i+1]
			}
			return match
		}
		name, fallback, _ := strings.Cut(match[2:len(match)-1], ":-")
		value, isDefined := d.vars[name]
		if !isDefined {
			value = d.getenv(name)
		}
		if d.freeBytes -= len(value); d.freeBytes < 0 {
			return ""
		}
		return cmp.Or(value, fallback)
	})
}
