// Package ignore matches paths against patterns in the syntax of .gitignore, without git.
package ignore

import (
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"
)

const maxFileSize = 1 << 20

// Rules are the rules of one directory, in front of its parents'. A nil *Rules matches nothing.
type Rules struct {
	// dir ends with a slash.
	dir    string
	rules  []rule
	parent *Rules
}

type rule struct {
	glob             string
	negated, dirOnly bool
	// anchored rules match the path from their directory, and others a bare name.
	anchored bool
	// suffix is what every match ends with, which is quick to check.
	suffix string
}

func parseRule(line string) (r rule, ok bool) {
	line = strings.TrimRight(line, "\r\n")
	for strings.HasSuffix(line, " ") && !strings.HasSuffix(line, `\ `) {
		line = line[:len(line)-1]
	}
	if strings.HasPrefix(line, "#") {
		return r, false
	}
	line, r.negated = strings.CutPrefix(line, "!")
	line, r.dirOnly = strings.CutSuffix(line, "/")
	r.anchored = strings.Contains(line, "/")
	if strings.HasSuffix(line, "/**") {
		line += "/*" // what is inside, and not the directory itself
	}
	line = strings.TrimPrefix(line, "/")
	r.suffix = line[strings.LastIndexAny(line, `*?]\/`)+1:]
	r.glob = strings.ReplaceAll(strings.ReplaceAll(line, "{", `\{`), "}", `\}`) // git has no braces
	return r, line != "" && doublestar.ValidatePattern(r.glob)
}

// AddText returns r with the patterns in text, one on each line. They apply below dir, which ends with a slash.
func (r *Rules) AddText(dir, text string) *Rules {
	next := &Rules{dir: dir, parent: r}
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if parsed, ok := parseRule(line); ok {
			next.rules = append(next.rules, parsed)
		}
	}
	return next
}

// AddFile is AddText for the content of the file at path. A missing or unreadable file adds nothing.
func (r *Rules) AddFile(dir, path string) *Rules {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return r
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return r
	}
	content, _ := io.ReadAll(io.LimitReader(file, maxFileSize))
	return r.AddText(dir, string(content))
}

// Enter returns the rules within dir, which ends with a slash. A repository inherits none.
func (r *Rules) Enter(dir string, isRepository, hasGitignore bool) *Rules {
	rules := r
	if isRepository {
		rules = (*Rules)(nil).AddFile(dir, dir+".git/info/exclude")
	}
	if hasGitignore {
		rules = rules.AddFile(dir, dir+".gitignore")
	}
	return rules
}

// Match lets the last matching rule of the innermost directory decide. name is the last element of path.
func (r *Rules) Match(path, name string, isDir bool) bool {
	for level := r; level != nil; level = level.parent {
		for _, candidate := range slices.Backward(level.rules) {
			subject := name
			if candidate.anchored {
				subject = path[len(level.dir):]
			}
			isPossible := (isDir || !candidate.dirOnly) && strings.HasSuffix(name, candidate.suffix)
			if isPossible && doublestar.MatchUnvalidated(candidate.glob, subject) {
				return !candidate.negated
			}
		}
	}
	return false
}
