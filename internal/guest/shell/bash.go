package shell

import (
	"slices"
	"strings"

	"github.com/berth/berth/internal/shellword"
)

type bash struct{ path string }

const bashBuiltin = `\builtin `

// bash3Options are the shopt names that are on by default in the versions without BASHOPTS.
const bash3Options = "cmdhist:extquote:force_fignore:hostcomplete:interactive_comments:progcomp:promptvars:sourcepath"

func (b bash) buildCommand(login bool) (string, []string) {
	args := []string{"bash", "--norc", "--noprofile", "--noediting", "-s"}
	if login {
		args = append(args, "-i", "+H", "+o", "history")
	}
	return b.path, args
}

// A checkpoint holds the functions that complete words, but not their bindings.
func (bash) buildInteractiveCommand(rcfile string) (args, env []string, prelude string) {
	return []string{"bash", "--noprofile", "--rcfile", rcfile, "-i"}, nil, ". /usr/share/bash-completion/bash_completion 2>/dev/null\n"
}

// Before version 4, bash cannot source a pipe.
func (bash) formatSourceCommand(path string) string {
	return bashBuiltin + `eval "$(<` + shellword.Quote(path) + `)"`
}

func (bash) getBuiltinPrefix() string { return bashBuiltin }

// Bash reads a pipe one byte at a time.
func (bash) maxInlineLength() int { return 512 }

func (bash) scanScope(text string, s *state) captureScope { return scanScope(text, s) }

// On the left of &&, the eval's own status neither runs the ERR trap nor ends the shell under `set -e`. Both still apply inside it:
// bash suspends them only for an eval that is called directly, and not through `builtin`.
// A DEBUG trap runs before every command, so the next one removes it, and saves the status in a redirection.
// That line is read before repairParser, so it has $[ instead of $((, which the parser would push on its stack.
func (bash) buildStatusScript() string {
	const removeDebugTrap = `{ \trap - DEBUG||\:;}`
	return "&&" + removeDebugTrap + endEvaluation + removeDebugTrap + " 2>&$[" + statusVariable + "=$?,2];" +
		statusVariable + "+=:$SHELLOPTS;"
}

// xtrace and verbose are omitted, since they would print the guest's own exit command.
func (bash) formatOptions(options string) string {
	words := []string{bashBuiltin + "set +x"}
	for option := range strings.SplitSeq(options, ":") {
		if shellword.IsName(option) && option != "xtrace" && option != "verbose" {
			words = append(words, "-o", option)
		}
	}
	return strings.Join(words, " ")
}

// The C library reads LOCPATH from the process's environment, which bash updates only when it starts a child.
// The temporary assignment then makes bash select its locale again.
func (bash) reloadLocale(vars []variable) string {
	if !slices.ContainsFunc(vars, func(v variable) bool { return v.Name == "LOCPATH" || v.Name == "LOCALE_ARCHIVE" }) {
		return ""
	}
	return `\builtin : $(\builtin :);LC_ALL=C \builtin :` + "\n"
}

func (bash) buildResetScript(scope captureScope) string {
	if scope != captureAll {
		return ""
	}
	// Job control (-m) gives each pipeline a process group, so `kill 0` skips earlier ones.
	return `\unset -f builtin;\builtin set +abefkuvxCEHPT +o pipefail +o posix -Bhm;\builtin enable eval printf;` +
		`\builtin shopt -s expand_aliases;\builtin trap - DEBUG ERR RETURN {1..31};`
}

// A $( or <( that is never closed leaves bash 5.2's stack of open quotes below
// its bottom, and the next quote that it reads overwrites its heap. Any other
// syntax error resets that stack, so one is made before a quote is read.
func (bash) repairParser(text string, scope captureScope) string {
	if scope != captureAll && !strings.Contains(text, "(") {
		return ""
	}
	return `\builtin command eval \) 2>/dev/null` + "\n\n"
}

func (b bash) buildListingScript(scope captureScope) string { return b.buildListing(scope, "") }

// buildListing returns the command that lists the state. afterVariables continues the AND list that prints the variables.
func (bash) buildListing(scope captureScope, afterVariables string) string {
	// After a failed `pwd -P` in a deleted directory, bash has its path only in PWD.
	// Before version 4, declare prints attributes only for names it is given.
	sections := []string{`{ \builtin pwd||\builtin printf '%s\n' "${PWD:-/}";}`, `\builtin umask`,
		`if((BASH_VERSINFO>3));then \builtin declare -p;else \builtin declare -p $(\builtin compgen -v)||\:;fi` + afterVariables}
	if scope == captureAll {
		sections = append(sections, `\builtin declare -f`, `\builtin declare -F`, `\builtin alias -p`, `\builtin trap -p EXIT`,
			`\builtin declare -p DIRSTACK||\:`,
			`\builtin test -n "$BASHOPTS"||\builtin shopt -s`) // before version 4.1, there is no BASHOPTS
	}
	return buildListCommand(bashBuiltin, sections...)
}

// Before version 4.2, declare cannot mark the globals, so a shell that ends inside a function lists nothing.
func (b bash) listOnExit() string {
	return "{ " + printExitMarker(bashBuiltin) + `;IFS=$'\n' \builtin eval '\builtin declare -g` + globalAttribute +
		` _ $(\builtin compgen -v)' 2>/dev/null;\builtin declare -g _ 2>/dev/null||\builtin test -z "$FUNCNAME"&&` +
		b.buildListing(captureAll, listShadowedVariables) + ";}"
}

// listShadowedVariables lists the variables again for each frame of the call stack, so that the last declaration of
// a name is its outermost. An unset in a function removes a caller's local, and so reveals the variable that it shadows.
const listShadowedVariables = `&&{ (\builtin declare -g _||\builtin exit;\builtin shopt -u localvar_unset;` +
	`IFS=$'\n' \builtin eval '\builtin set -- $(\builtin compgen -v)';` +
	`__berth_unset(){ for ` + statusVariable + ` in "$@";do if \builtin test -R "$` + statusVariable + `";` +
	`then \builtin unset -n "$` + statusVariable + `";else \builtin unset -v "$` + statusVariable + `";fi;done;};` +
	`for ` + statusVariable + ` in "${FUNCNAME[@]}" eval;do __berth_unset "$@";\builtin declare -p;done)||\:;}`

func (bash) mayListLocals(string) bool { return false }

// exec runs no EXIT trap, and a command may replace the guest's with its own. In the
// output of bash, the redirections of an exec follow its arguments.
func (bash) trapEarlyExit(text, action string) string {
	setsTrap := strings.Contains(text, "trap")
	if !setsTrap && !strings.Contains(text, "exec") {
		return ""
	}
	buildTrap := func(body, condition string) string {
		return bashBuiltin + "trap " + shellword.Quote(body) + " " + condition + ";"
	}
	const exitPatterns = `0:exit|0:exit\ *|0:exec\ [!0-9\<\>\&\{]*`
	traps := buildTrap("{ case $BASH_SUBSHELL:$BASH_COMMAND in "+exitPatterns+")"+action+";;esac;} 2>/dev/null", "DEBUG")
	if setsTrap { // a subshell does not run the command's DEBUG trap
		traps += buildTrap("(case $BASH_SUBSHELL:$- in 1:*e*)"+action+";;esac) >/dev/null 2>&1", "ERR")
	}
	return traps
}

// A redirection is the one place where an assignment to LINENO is not undone.
func (bash) resetLineNumber() string { return `{ \:;} 2>&$((LINENO=0,2))` + "\n" }

func (bash) parseListing(sections []string, scope captureScope, s *state) (exitTrap string, ok bool) {
	if scope == captureAll && len(sections) != 9 || scope != captureAll && len(sections) != 3 {
		return "", false
	}
	s.Cwd = strings.TrimSuffix(sections[0], "\n")
	s.Umask = strings.TrimSpace(sections[1])
	s.Vars = slices.DeleteFunc(parseDeclarations(sections[2]), func(v variable) bool {
		if v.Name == "BASHOPTS" {
			s.Options = strings.Join(v.Values, "")
		}
		return shellOwned[v.Name] || !shellword.IsName(v.Name)
	})
	if scope != captureAll {
		return "", true
	}
	s.Functions = sections[3]
	s.functionNames = map[string]bool{}
	for line := range strings.Lines(sections[4]) {
		s.functionNames[strings.TrimSpace(line[strings.LastIndexByte(line, ' ')+1:])] = true
	}
	_, s.Aliases = parseAssignments(sections[5], "alias ", "-- ")
	s.DirStack = nil
	for _, stack := range parseDeclarations(sections[7]) {
		for index := 3; index < len(stack.Values); index += 2 { // the first element is the cwd
			s.DirStack = append(s.DirStack, s.expandHome(stack.Values[index]))
		}
	}
	if sections[8] != "" {
		s.Options = strings.Join(slices.DeleteFunc(strings.Fields(sections[8]), func(field string) bool { return field == "on" }), ":")
	}
	return sections[6], true
}

// parseDeclarations reads the output of `declare -p`.
func parseDeclarations(listing string) []variable {
	vars := make([]variable, 0, strings.Count(listing, "\n"))
	for in := (scanner{listing}); in.skipPrefix("declare -"); in.nextLine() {
		v := variable{Attrs: strings.Trim(in.scanUntil(" "), "-")}
		in.skipPrefix(" ")
		v.Name = in.scanUntil("=\n")
		switch {
		case !in.skipPrefix("="):
		case !v.isArray():
			v.Values = []string{in.unquoteWord("\n")}
		case in.skipPrefix("("):
			v.Values = in.scanElements()
		default: // before version 4.4, the list is quoted once more
			v.Values = (&scanner{strings.TrimPrefix(in.unquoteWord("\n"), "(")}).scanElements()
		}
		vars = append(vars, v)
	}
	return vars
}

func (bash) formatDeclaration(v variable) string {
	var b strings.Builder
	// Only a bare `declare` takes a list as its argument.
	b.WriteString("declare -")
	if v.Attrs == "" {
		b.WriteString("-")
	}
	b.WriteString(v.Attrs + " " + v.Name)
	switch {
	case v.isArray():
		b.WriteString("=(")
		for pair := range slices.Chunk(v.Values, 2) {
			key := pair[0]
			if strings.Contains(v.Attrs, "A") {
				key = shellword.Quote(key)
			}
			b.WriteString("[" + key + "]=" + shellword.Quote(pair[len(pair)-1]) + " ")
		}
		b.WriteString(")")
	case len(v.Values) == 1:
		return bashBuiltin + b.String() + "=" + shellword.Quote(v.Values[0]) + "\n"
	}
	return b.String() + "\n"
}

func (b bash) buildRestoreScript(s *state) string {
	var script strings.Builder
	for _, v := range s.Vars {
		script.WriteString(b.formatDeclaration(v))
	}
	script.WriteString(b.reloadLocale(s.Vars))
	// Aliases must not be expanded in functions again, and a function may need extglob to be parsed.
	script.WriteString(`\builtin shopt -s extglob;\builtin shopt -u expand_aliases` + "\n" + s.Functions + "\n")
	script.WriteString(`\builtin shopt -u extglob;\builtin shopt -s expand_aliases` + "\n")
	if s.Options != "" {
		options := slices.DeleteFunc(strings.Split(s.Options, ":"), func(option string) bool {
			return option == "login_shell" || option == "restricted_shell" || option == "extdebug"
		})
		script.WriteString(`IFS=: \builtin eval '\builtin shopt -u ${BASHOPTS-` + bash3Options + `}';`)
		script.WriteString(`\builtin shopt -s ` + strings.Join(options, " ") + "\n")
	}
	for _, dir := range slices.Backward(s.DirStack) {
		script.WriteString(`\builtin pushd -n ` + shellword.Quote(dir) + "\n")
	}
	script.WriteString(formatUmask(bashBuiltin, s.Umask))
	restoreAliases(&script, `\builtin alias -- `, s.Aliases)
	return script.String()
}
