package shell

import (
	"strconv"
	"strings"
)

// scanner reads the quoting that shells use when they list their own state.
type scanner struct{ rest string }

func (s *scanner) skipPrefix(prefix string) bool {
	var found bool
	s.rest, found = strings.CutPrefix(s.rest, prefix)
	return found
}

// scanUntil returns the text before the first of the stop characters.
func (s *scanner) scanUntil(stop string) string {
	i := strings.IndexAny(s.rest, stop)
	if i < 0 {
		i = len(s.rest)
	}
	text := s.rest[:i]
	s.rest = s.rest[i:]
	return text
}

func (s *scanner) nextLine() {
	s.scanUntil("\n")
	s.skipPrefix("\n")
}

func (s *scanner) nextByte() string {
	b := s.rest[:min(1, len(s.rest))]
	s.rest = s.rest[len(b):]
	return b
}

// unquoteWord unquotes up to the first stop character that is outside quotes.
func (s *scanner) unquoteWord(stop string) string {
	var b strings.Builder
	for s.rest != "" && strings.IndexByte(stop, s.rest[0]) < 0 {
		switch {
		case s.skipPrefix("'"):
			b.WriteString(s.scanUntil("'"))
			s.skipPrefix("'")
		case s.skipPrefix(`"`):
			for b.WriteString(s.scanUntil(`"\`)); s.skipPrefix(`\`); b.WriteString(s.scanUntil(`"\`)) {
				c := s.nextByte()
				if !strings.Contains("$`\"\\", c) {
					b.WriteByte('\\')
				}
				b.WriteString(c)
			}
			s.skipPrefix(`"`)
		case s.skipPrefix("$'"):
			for b.WriteString(s.scanUntil(`'\`)); s.skipPrefix(`\`); b.WriteString(s.scanUntil(`'\`)) {
				b.WriteString(s.scanEscape())
			}
			s.skipPrefix("'")
		default:
			s.skipPrefix(`\`)
			b.WriteString(s.nextByte())
		}
	}
	return b.String()
}

// scanEscape decodes what follows a backslash in $'...'.
func (s *scanner) scanEscape() string {
	if n, err := strconv.ParseUint(s.rest[:min(3, len(s.rest))], 8, 8); err == nil && len(s.rest) >= 3 {
		s.rest = s.rest[3:]
		return string([]byte{byte(n)})
	}
	c := s.nextByte()
	if i := strings.Index("abEefnrtv", c); i >= 0 && c != "" {
		return "\a\b\x1b\x1b\f\n\r\t\v"[i : i+1]
	}
	return c
}

// scanElements reads an array's `[key]=value ...)` as alternating keys and values.
func (s *scanner) scanElements() []string {
	var values []string
	for s.skipPrefix("[") {
		key := s.unquoteWord("]")
		s.skipPrefix("]=")
		values = append(values, key, s.unquoteWord(" )"))
		s.skipPrefix(" ")
	}
	return values
}

// parseAssignments reads lines of `PREFIX name=word`, where the prefix and the value are optional.
func parseAssignments(listing string, prefixes ...string) (names []string, values map[string]string) {
	values = map[string]string{}
	for s := (scanner{listing}); s.rest != ""; s.nextLine() {
		for _, prefix := range prefixes {
			s.skipPrefix(prefix)
		}
		name := s.scanUntil("=\n")
		names = append(names, name)
		if s.skipPrefix("=") {
			values[name] = s.unquoteWord("\n")
		}
	}
	return names, values
}
