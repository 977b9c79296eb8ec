package recipe

import (
	"bytes"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// editTOML changes a document that holds old so that it holds next, which drops no
// key. All else stays as it was typed. No library both edits TOML and keeps comments.
func editTOML(text []byte, old, next table) ([]byte, error) {
	for _, path := range listChangedKeys(nil, old, next) {
		text = setKey(text, path, next)
	}
	var edited table
	if toml.Unmarshal(text, &edited) != nil || !reflect.DeepEqual(edited, next) {
		return nil, errors.New("the settings cannot be inserted into its layout; without --apply, this prints what to put in it")
	}
	return text, nil
}

func listChangedKeys(path []string, old, next table) (paths [][]string) {
	for _, key := range slices.Sorted(maps.Keys(next)) {
		full := append(slices.Clip(path), key)
		if inner, nested := next[key].(table); nested {
			before, _ := old[key].(table)
			paths = append(paths, listChangedKeys(full, before, inner)...)
		} else if !reflect.DeepEqual(old[key], next[key]) {
			paths = append(paths, full)
		}
	}
	return paths
}

// setKey gives one key its value in settings. The keys of a recipe need no quotes.
func setKey(text []byte, path []string, settings table) []byte {
	newline := "\n"
	if bytes.Contains(text, []byte("\r\n")) {
		newline = "\r\n"
	}
	parent := path[:len(path)-1]
	all := splitStatements(text)
	line := func(section []string) string {
		return strings.Join(path[len(section):], ".") + " = " + formatInline(settings, path) + newline
	}
	// It may be there, by itself or in an inline table.
	for _, s := range all {
		if !s.isHeader && hasPrefix(path, s.path) {
			var comments strings.Builder // from inside the old value
			for _, comment := range s.comments {
				comments.WriteString(comment + newline)
			}
			return slices.Concat(text[:s.start], []byte(comments.String()), text[s.start:s.value], []byte(formatInline(settings, s.path)),
				text[s.end:])
		}
	}
	if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		text = append(slices.Clip(text), newline...)
	}
	// Otherwise it follows the last line of its table, or of the dotted keys that stand for that.
	for _, s := range slices.Backward(all) {
		if len(s.section) <= len(parent) && hasPrefix(s.path, parent) {
			at := s.end + bytes.IndexByte(text[s.end:], '\n') + 1
			return slices.Concat(text[:at], []byte(line(s.section)), text[at:])
		}
	}
	if len(parent) == 0 {
		return slices.Concat([]byte(line(nil)+newline), text)
	}
	return slices.Concat(text, []byte(newline+"["+strings.Join(parent, ".")+"]"+newline+line(parent)))
}

func hasPrefix(path, start []string) bool {
	return len(path) >= len(start) && slices.Equal(path[:len(start)], start)
}

// formatInline is the value at a path, on one line.
func formatInline(value any, path []string) string {
	for _, key := range path {
		value = value.(table)[key]
	}
	var text strings.Builder
	_ = toml.NewEncoder(&text).SetTablesInline(true).Encode(table{"v": value}) // it was decoded from TOML
	return strings.TrimSpace(strings.TrimPrefix(text.String(), "v ="))
}

// statement is a table's header, or a key with its value.
type statement struct {
	isHeader bool
	// path is the full key, which starts with the section's.
	section, path     []string
	start, value, end int
	comments          []string
}

func splitStatements(text []byte) (all []statement) {
	parser := unstable.Parser{KeepComments: true}
	parser.Reset(text)
	var section []string
	for parser.NextExpression() {
		node := parser.Expression()
		if node.Kind == unstable.Comment {
			continue
		}
		var s statement
		for key := node.Key(); key.Next(); {
			s.path = append(s.path, string(key.Node().Data))
			s.end = int(key.Node().Raw.Offset + key.Node().Raw.Length)
		}
		if s.isHeader = node.Kind != unstable.KeyValue; s.isHeader {
			section = s.path
		} else {
			s.value = len(text) - len(bytes.TrimLeft(text[s.end:], " \t="))
			s.path = slices.Concat(section, s.path)
			s.start = int(node.Raw.Offset)
			s.end = int(node.Raw.Offset + node.Raw.Length)
			s.comments = listComments(node.Value())
		}
		s.section = section
		all = append(all, s)
	}
	return all
}

func listComments(node *unstable.Node) (comments []string) {
	if node.Kind == unstable.Comment {
		comments = append(comments, strings.TrimSuffix(string(node.Data), "\r"))
	}
	for child := node.Children(); child.Next(); {
		comments = append(comments, listComments(child.Node())...)
	}
	return comments
}
