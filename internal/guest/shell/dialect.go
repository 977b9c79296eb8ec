package shell

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/shellword"
)

// statusVariable holds a command's exit code while the state is listed.
const statusVariable = "__berth"

// dialect is what differs between bash and a plain POSIX shell.
type dialect interface {
	// buildCommand starts a shell that reads commands from stdin. One for login acts
	// as interactive, because stock rc files return early otherwise.
	buildCommand(login bool) (path string, args []string)
	// buildInteractiveCommand starts an interactive shell, which reads rcfile first. That
	// file is to begin with prelude.
	buildInteractiveCommand(rcfile string) (args, env []string, prelude string)
	// formatSourceCommand returns a command that runs the script in a pipe.
	formatSourceCommand(path string) string
	// getBuiltinPrefix returns the prefix that reaches a builtin past aliases and functions,
	// and keeps its errors from ending the shell.
	getBuiltinPrefix() string
	// maxInlineLength is the longest text that is best sent on stdin.
	maxInlineLength() int
	scanScope(text string, s *state) captureScope
	// buildStatusScript continues the line of an evaluation with captureAll, which may have set options and traps. It keeps those
	// from reacting to the evaluation itself, and sets statusVariable to the exit code, a colon and the enabled options.
	buildStatusScript() string
	// formatOptions returns a command that enables those of the options in a status that apply to an EXIT trap.
	formatOptions(options string) string
	// reloadLocale returns the lines that apply the locale after vars have been declared, if they say where it is.
	reloadLocale(vars []variable) string
	// buildResetScript undoes what must not carry over. It is empty or ends in a semicolon.
	buildResetScript(scope captureScope) string
	// repairParser follows the reset script, and undoes what a syntax error may have done to the shell. It is empty or ends a line.
	repairParser(text string, scope captureScope) string
	// buildListingScript writes the state to descriptor 2, with a NUL around each section.
	buildListingScript(scope captureScope) string
	// resetLineNumber returns a line after which errors count lines from 1.
	resetLineNumber() string
	// listOnExit is a group of commands for a subshell, which writes exitMarker and then lists everything.
	listOnExit() string
	// mayListLocals reports whether text may define a function whose locals listOnExit cannot tell from globals.
	mayListLocals(text string) bool
	// trapEarlyExit sets traps that run action before text ends the shell in a way that skips
	// the guest's EXIT trap. It is empty or ends in a semicolon.
	trapEarlyExit(text, action string) string
	// parseListing applies a listing's sections to s. It returns the EXIT trap as listed,
	// and whether the listing was whole.
	parseListing(sections []string, scope captureScope, s *state) (exitTrap string, ok bool)
	// formatDeclaration returns a line that sets a variable.
	formatDeclaration(v variable) string
	// buildRestoreScript returns the script that gives a new shell all of s but its cwd.
	buildRestoreScript(s *state) string
}

// errNoShell is the error of every command in an image without one.
var errNoShell = errors.New("the sandbox has no shell: Berth needs bash or sh in the image; " +
	"if a command deleted it, run `berth snapshot restore` or `berth reset`")

// findDialect prefers bash.
func findDialect(searchPath string) (dialect, error) {
	if path := LookPath("bash", searchPath+":/bin:/usr/bin"); path != "" {
		return bash{path}, nil
	}
	if path := LookPath("sh", searchPath+":/bin:/usr/bin"); path != "" {
		return posix{path}, nil
	}
	return nil, errNoShell
}

// LookPath finds a program in the absolute directories of a PATH, or returns "".
func LookPath(name, searchPath string) string {
	if strings.Contains(name, "/") {
		return name
	}
	for _, dir := range filepath.SplitList(searchPath) {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && filepath.IsAbs(path) && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path
		}
	}
	return ""
}

// buildListCommand joins commands into a dialect's list. It takes as many spare
// descriptors as a command does, so a shell that lowered its limit too far to
// run commands fails here and is replaced.
func buildListCommand(builtin string, commands ...string) string {
	separator := builtin + `printf '\0'&&`
	return "{ " + separator + strings.Join(commands, "&&"+separator) + "&&" + builtin + `printf '\0';} >&2 2>/dev/null </dev/null`
}

// printExitMarker is the command that starts an exit listing.
func printExitMarker(builtin string) string { return builtin + `printf '\0` + exitMarker + `' >&2` }

// formatUmask returns the line that applies a state's Umask.
func formatUmask(builtin, umask string) string {
	if umask == "" {
		return ""
	}
	return builtin + "umask " + shellword.Quote(umask) + "\n"
}

func restoreAliases(b *strings.Builder, prefix string, aliases map[string]string) {
	for name, alias := range aliases {
		b.WriteString(prefix + shellword.Quote(name+"="+alias) + "\n")
	}
}
