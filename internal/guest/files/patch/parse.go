package patch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/internal/guest/files/text"
	"github.com/berth/berth/internal/wire"
)

// Action is what a patch does to a file.
type Action string

// An Update may also move its file, and need not change it then.
const (
	Add    Action = "Add"
	Update Action = "Update"
	Delete Action = "Delete"
)

// Section is one file's part of a patch.
type Section struct {
	Action       Action
	Path, MoveTo string
	// Content is an added file.
	Content string
	Hunks   []Hunk
}

const (
	beginMarker = "*** Begin Patch"
	endMarker   = "*** End Patch"
)

// headerNames are what may follow "*** " within a patch.
var headerNames = []string{"Add File", "Update File", "Delete File", "Move File", "Move to", "End of File", "End Patch"}

// Parse reads the multi-file format, known as V4A. Whatever is outside its
// first and last line, such as a code fence, is ignored.
//
// A header may be indented. Within an update it then looks like a line of
// context, and is one if readFile returns content that has such a line.
func Parse(patch string, readFile func(path string) string) ([]Section, error) {
	var p parser
	hasStarted := false
	for index, line := range removeIndent(strings.Split(normalizeText(patch), "\n")) {
		if p.isIndentedHeader(line, readFile) {
			line = strings.TrimSpace(line)
		}
		var err error
		switch marker := strings.TrimRight(line, " \t"); {
		case !hasStarted:
			hasStarted = strings.TrimSpace(line) == beginMarker
		case marker == endMarker:
			if err = p.endSection(); err == nil && len(p.sections) > 0 {
				return p.sections, nil
			} else if err == nil {
				err = fmt.Errorf("no file is named before %q", endMarker)
			}
		case strings.HasPrefix(line, "*** "):
			err = p.parseHeader(strings.TrimPrefix(marker, "*** "))
		default:
			err = p.parseBody(line)
		}
		if err != nil {
			return nil, wire.Errorf(wire.Invalid, "line %d of the patch: %v", index+1, err)
		}
	}
	if !hasStarted {
		return nil, wire.Errorf(wire.Invalid, "a patch starts with %q, then \"*** Update File: PATH\" or the like, and ends with %q; "+
			"give a unified diff to `git apply` as stdin", beginMarker, endMarker)
	}
	return nil, wire.Errorf(wire.Invalid, "the patch does not end with %q, so it may have been cut short", endMarker)
}

// removeIndent removes the indentation of the patch's first line, if all of its lines have it.
func removeIndent(lines []string) []string {
	first := slices.IndexFunc(lines, func(line string) bool { return strings.TrimSpace(line) == beginMarker })
	if first < 0 {
		return lines
	}
	indent, _, _ := strings.Cut(lines[first], beginMarker)
	unindented := slices.Clone(lines)
	for i := first; i < len(lines); i++ {
		line, indented := strings.CutPrefix(lines[i], indent)
		if !indented && !isBlank(line) {
			return lines
		}
		unindented[i] = line
		if strings.TrimRight(line, " \t") == endMarker {
			break
		}
	}
	return unindented
}

func (p *parser) isIndentedHeader(line string, readFile func(path string) string) bool {
	trimmed := strings.TrimSpace(line)
	header, marked := strings.CutPrefix(trimmed, "*** ")
	name, _, _ := strings.Cut(header, ":")
	if !marked || line[0] == '*' || !slices.Contains(headerNames, name) {
		return false
	}
	if line[0] != ' ' || p.current == nil || p.current.Action != Update {
		return true
	}
	for fileLine := range strings.Lines(normalizeText(text.DecodeUTF16(readFile(p.current.Path)))) {
		if strings.TrimSpace(fileLine) == trimmed {
			return false
		}
	}
	return true
}

type parser struct {
	sections []Section
	current  *Section
	hunk     Hunk
	added    strings.Builder
	// blankLineCount counts empty lines, which are content only if more content follows.
	blankLineCount int
}

func (p *parser) parseHeader(line string) error {
	name, path, _ := strings.Cut(line, ":")
	path = strings.TrimSpace(path)
	updating := p.current != nil && p.current.Action == Update
	var next Section
	switch name {
	case "Add File", "Update File", "Delete File":
		next = Section{Action: Action(strings.TrimSuffix(name, " File")), Path: path}
	case "Move File":
		from, to, _ := strings.Cut(path, " -> ")
		if next = (Section{Action: Update, Path: strings.TrimSpace(from), MoveTo: strings.TrimSpace(to)}); next.MoveTo == "" {
			return fmt.Errorf("write a move as %q", "*** Move File: OLD -> NEW")
		}
	case "Move to":
		if !updating || path == "" {
			return fmt.Errorf("%q must follow %q", "*** Move to: NEW", "*** Update File: OLD")
		}
		p.current.MoveTo = path
		return nil
	case "End of File":
		p.hunk.AtEnd = updating
		p.endHunk()
		return nil
	default:
		return fmt.Errorf("%.60q is not Add File, Update File, Delete File, Move File, Move to or End of File", line)
	}
	if next.Path == "" {
		return fmt.Errorf("%s needs a path", name)
	}
	err := p.endSection()
	p.current = &next
	return err
}

func (p *parser) parseBody(line string) error {
	switch {
	case line == "":
		p.blankLineCount++
	case p.current == nil || p.current.Action == Delete:
		if !isBlank(line) && (p.current == nil || line[0] != '-') {
			return fmt.Errorf("expected a line such as %q", "*** Update File: PATH")
		}
	case line[0] == '\\': // "\ No newline at end of file": the file keeps what it has
	case p.current.Action == Add:
		if line[0] != '+' {
			return fmt.Errorf("each line of an added file starts with +, and %.60q does not", line)
		}
		p.added.WriteString(strings.Repeat("\n", p.blankLineCount) + line[1:] + "\n")
		p.blankLineCount = 0
	case strings.HasPrefix(line, "@@"):
		if len(p.hunk.Lines) > 0 {
			p.endHunk()
		}
		if hint := parseHint(line); hint != "" {
			p.hunk.Hints = append(p.hunk.Hints, hint)
		}
		p.blankLineCount = 0
	case line[0] == ' ' || line[0] == '-' || line[0] == '+':
		for ; p.blankLineCount > 0 && len(p.hunk.Lines) > 0; p.blankLineCount-- {
			p.hunk.Lines = append(p.hunk.Lines, Line{' ', ""})
		}
		p.hunk.Lines = append(p.hunk.Lines, Line{line[0], line[1:]})
		p.blankLineCount = 0
	default:
		return fmt.Errorf("each line of a hunk starts with a space, - or +, and %.60q does not", line)
	}
	return nil
}

// parseHint takes "@@ hint", "@@ hint @@" and a unified diff's "@@ -1,2 +1,3 @@ hint".
func parseHint(line string) string {
	hint := strings.TrimSpace(line[2:])
	if numbers, rest, found := strings.Cut(hint, "@@"); found && strings.Trim(numbers, "-+, 0123456789") == "" {
		hint = rest
	}
	return strings.TrimSpace(strings.TrimSuffix(hint, "@@"))
}

func (p *parser) endHunk() {
	if len(p.hunk.Lines) > 0 {
		p.current.Hunks = append(p.current.Hunks, p.hunk)
	}
	p.hunk = Hunk{}
	p.blankLineCount = 0
}

func (p *parser) endSection() error {
	p.endHunk()
	if p.current == nil {
		return nil
	}
	s := *p.current
	if s.Action == Update && len(s.Hunks) == 0 && s.MoveTo == "" {
		return fmt.Errorf("the update of %.200s has no hunk", s.Path)
	}
	s.Content = p.added.String()
	p.added.Reset()
	p.sections = append(p.sections, s)
	return nil
}
