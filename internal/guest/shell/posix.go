package shell

import (
	"math"
	"slices"
	"strings"

	"github.com/berth/berth/internal/shellword"
)

// posix is dash, busybox ash or the like. It cannot list its functions, so they
// last only as long as the live shell.
type posix struct{ path string }

const posixBuiltin = `\command `

func (d posix) buildCommand(bool) (string, []string)   { return d.path, []string{"sh", "-s"} }
func (posix) getBuiltinPrefix() string                 { return posixBuiltin }
func (posix) maxInlineLength() int                     { return math.MaxInt }
func (posix) repairParser(string, captureScope) string { return "" }
func (posix) scanScope(string, *state) captureScope    { return captureAll }

func (posix) buildInteractiveCommand(rcfile string) (args, env []string, prelude string) {
	return []string{"sh", "-i"}, []string{"ENV=" + rcfile}, "unset ENV\n"
}

func (posix) formatSourceCommand(path string) string {
	return posixBuiltin + ". " + shellword.Quote(path)
}

func (posix) resetLineNumber() string { return "" }

func (posix) reloadLocale([]variable) string { return "" }

func (posix) buildStatusScript() string { return endEvaluation + statusVariable + "=$?:$-;" }

func (posix) formatOptions(options string) string {
	words := []string{`\set +x`}
	for _, option := range options {
		if strings.ContainsRune("aefuC", option) {
			words = append(words, "-"+string(option))
		}
	}
	return strings.Join(words, " ")
}

func (posix) buildResetScript(captureScope) string {
	return `\unset -f command;\set +aefuvxC;\command set +o pipefail;\command trap - ERR;` +
		`\command trap - HUP INT QUIT ILL TRAP ABRT BUS FPE USR1 SEGV USR2 PIPE ALRM TERM CHLD CONT TSTP TTIN TTOU WINCH;`
}

func (posix) buildListingScript(captureScope) string {
	return buildListCommand(posixBuiltin, `\command pwd`, `\command umask`, `\set`, `\export -p`, `\command alias`, `\trap`)
}

func (d posix) listOnExit() string {
	return "{ " + printExitMarker(posixBuiltin) + ";" + d.buildListingScript(captureAll) + ";}"
}

func (posix) mayListLocals(text string) bool {
	words := strings.FieldsFunc(text, func(c rune) bool { return strings.ContainsRune(metacharacters, c) })
	return slices.ContainsFunc(words, func(word string) bool { return word == "local" || word == "." || word == "source" })
}

func (posix) trapEarlyExit(_, _ string) string { return "" }

func (posix) parseListing(sections []string, _ captureScope, s *state) (exitTrap string, ok bool) {
	if len(sections) != 6 {
		return "", false
	}
	s.Cwd = strings.TrimSuffix(sections[0], "\n")
	s.Umask = strings.TrimSpace(sections[1])
	names, values := parseAssignments(sections[2])
	exported, _ := parseAssignments(sections[3], "export ")
	s.Vars = nil
	for _, name := range names {
		value, set := values[name]
		if !set || shellOwned[name] || !shellword.IsName(name) {
			continue
		}
		v := variable{Name: name, Values: []string{value}}
		if slices.Contains(exported, name) {
			v.Attrs = "x"
		}
		s.Vars = append(s.Vars, v)
	}
	_, s.Aliases = parseAssignments(sections[4], "alias ")
	if strings.Contains(sections[5], " EXIT\n") {
		exitTrap = sections[5]
	}
	return exitTrap, true
}

func (posix) formatDeclaration(v variable) string {
	switch {
	case v.isArray() || len(v.Values) != 1:
		return ""
	case strings.Contains(v.Attrs, "x"):
		return `\command export ` + shellword.Quote(v.Name+"="+v.Values[0]) + "\n"
	}
	return v.Name + "=" + shellword.Quote(v.Values[0]) + "\n"
}

func (d posix) buildRestoreScript(s *state) string {
	var b strings.Builder
	for _, v := range s.Vars {
		b.WriteString(d.formatDeclaration(v))
	}
	b.WriteString(formatUmask(posixBuiltin, s.Umask))
	restoreAliases(&b, `\command alias `, s.Aliases)
	return b.String()
}
