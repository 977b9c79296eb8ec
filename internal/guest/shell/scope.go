package shell

import (
	"slices"
	"strings"

	"github.com/berth/berth/internal/shellword"
)

// captureScope is how much of a shell's state a command may change, and so how much
// must be listed afterwards. Listing 500 functions takes ten times as long as a
// small command, and few commands can change one.
type captureScope int

const (
	captureNothing   captureScope = iota
	captureVariables              // and cwd and umask
	captureAll                    // and functions, aliases, options, traps and the directory stack
)

const (
	// maxScanLength is the length beyond which scanning costs more than it saves.
	maxScanLength = 4096
	// metacharacters end an unquoted word.
	metacharacters = " \t\n;&|()<>"
	// expansionCharacters may make a word differ from its text.
	expansionCharacters = "$`'\"\\*?[{~<>"
)

var (
	// A command word may follow these.
	leadingKeywords = wordSet(`! { } do done elif else fi if then until while`)
	// These builtins and keywords change variables at most.
	variableWords = wordSet(`[[ cd export for getopts let printf read umask wait`)
	// These may change anything, or run something that does.
	unrestrictedWords = wordSet(`. alias bind builtin case command compgen coproc declare dirs enable eval exec exit fc function hash
		history jobs local logout mapfile popd pushd readarray readonly select set shopt source time trap typeset ulimit unalias unset`)
	// An assignment to one of these changes more than a variable.
	specialVariables = []string{"BASH_ALIASES", "DIRSTACK", "POSIXLY_CORRECT"}
)

// plainRedirections takes out the & and | that separate no commands.
var plainRedirections = strings.NewReplacer(">&", ">", "<&", "<", "&>", ">", ">|", ">")

// mayBackground reports whether text may leave a job in the shell's table, for a later `wait` to find.
func mayBackground(text string) bool {
	return strings.Contains(strings.ReplaceAll(plainRedirections.Replace(text), "&&", ""), "&")
}

// scanScope reads a subset of bash's grammar. Text outside that subset has the scope captureAll.
func scanScope(text string, s *state) captureScope {
	if len(text) > maxScanLength || slices.ContainsFunc(specialVariables, func(name string) bool { return strings.Contains(text, name) }) {
		return captureAll
	}
	in := scopeScanner{scanner: scanner{text}, state: s}
	in.scanCommands(false)
	return in.scope
}

type scopeScanner struct {
	scanner
	state *state
	scope captureScope
}

// widenScope raises the scope. At captureAll it ends the scan.
func (s *scopeScanner) widenScope(scope captureScope) {
	s.scope = max(s.scope, scope)
	if s.scope == captureAll {
		s.rest = ""
	}
}

// require gives up on the text unless condition holds.
func (s *scopeScanner) require(condition bool) {
	if !condition {
		s.widenScope(captureAll)
	}
}

func (s *scopeScanner) skipAny(prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, s.skipPrefix)
}

func (s *scopeScanner) skipBlanks() {
	for s.skipAny(" \\\n", " ", "\t") {
		continue
	}
}

// scanCommands reads up to the end of the text, or if nested is set, past a closing parenthesis.
func (s *scopeScanner) scanCommands(nested bool) {
	// command is the current command's name, and is empty until that has been read.
	var command string
	for s.skipBlanks(); s.rest != ""; s.skipBlanks() {
		switch {
		case s.skipPrefix(")"):
			s.require(nested)
			return
		case s.skipPrefix("(("):
			s.require(command == "")
			s.scanArithmetic()
		case s.skipPrefix("("):
			s.require(command == "" && !strings.HasPrefix(strings.TrimSpace(s.rest), ")"))
			s.scanCommands(true)
		case s.skipRedirection():
		case s.skipAny(";", "&", "|", "\n"):
			command = ""
		default:
			command = s.scanCommandWord(command)
		}
	}
	s.require(!nested)
}

// skipRedirection reads an operator and its target, if one is next.
func (s *scopeScanner) skipRedirection() bool {
	switch {
	case s.atProcessSubstitution():
		return false
	case s.skipPrefix("<<"):
		s.require(s.skipPrefix("<")) // a here-document has quoting rules of its own
	case s.skipAny(">&", "<&"):
		s.skipBlanks()
		if s.skipPrefix("-") { // a token of its own, even if a word follows it directly
			return true
		}
	case !s.skipAny("&>>", "&>", ">>", ">|", "<>", ">", "<"):
		return false
	}
	s.skipBlanks()
	s.require(s.scanWord() != "")
	return true
}

func (s *scopeScanner) atProcessSubstitution() bool {
	return strings.HasPrefix(s.rest, "<(") || strings.HasPrefix(s.rest, ">(")
}

// scanCommandWord reads the next word of command, and returns the command's name after it.
func (s *scopeScanner) scanCommandWord(command string) string {
	word := s.scanWord()
	if strings.IndexAny(s.rest, "<>") == 0 {
		if strings.Trim(word, "0123456789") == "" {
			return command // the descriptor of a redirection
		}
		s.require(!strings.HasPrefix(word, "{")) // {name}>file
	}
	switch command {
	case "":
		return s.classifyCommand(word)
	case "export":
		s.require(word != "" && shellword.IsName(word[:1])) // so it cannot expand to -f
	case "test", "[":
		if strings.Trim(word, `'"`) == "-v" { // a subscript is evaluated
			s.widenScope(captureVariables)
		}
	}
	if word == "]]" { // a keyword may follow without a separator
		return ""
	}
	return command
}

// classifyCommand returns word, or "" if the command's name is still to come.
func (s *scopeScanner) classifyCommand(word string) string {
	name, _, hasValue := strings.Cut(word, "=")
	if hasValue && shellword.IsName(strings.TrimSuffix(name, "+")) {
		s.widenScope(captureVariables)
		return ""
	}
	s.require(!s.state.functionNames[word] && !unrestrictedWords[word])
	if _, aliased := s.state.Aliases[word]; aliased {
		s.require(s.isProgramAlias(word))
	}
	switch {
	case leadingKeywords[word]:
		return ""
	case word == "for":
		s.widenScope(captureVariables)
		s.skipBlanks()
		s.scanWord()
		s.require(s.skipPrefix(" in "))
	case variableWords[word]:
		s.widenScope(captureVariables)
	case word != "[":
		s.require(!strings.ContainsAny(word, expansionCharacters))
	}
	return word
}

// isProgramAlias reports whether the alias only gives literal arguments to a program, as ls='ls --color=auto' does.
func (s *scopeScanner) isProgramAlias(name string) bool {
	for range len(s.state.Aliases) {
		value := s.state.Aliases[name]
		program, _, _ := strings.Cut(value, " ")
		if strings.ContainsAny(value, expansionCharacters+"\t\n;&|()#") || strings.HasSuffix(value, " ") {
			return false
		}
		if !shellword.IsName(program) || program == "test" || s.state.functionNames[program] ||
			leadingKeywords[program] || variableWords[program] || unrestrictedWords[program] {
			return false
		}
		if _, aliased := s.state.Aliases[program]; !aliased || program == name {
			return true
		}
		name = program
	}
	return false
}

// scanWord reads one word, and returns its text.
func (s *scopeScanner) scanWord() string {
	start := s.rest
	s.require(!strings.HasPrefix(start, "#"))
	for {
		s.scanUntil(metacharacters + "'\"\\$`")
		switch {
		case s.skipAny("<(", ">("):
			s.scanCommands(true)
		case s.rest == "" || strings.IndexByte(metacharacters, s.rest[0]) >= 0:
			// An array, a function's definition or an extended pattern.
			s.require(!strings.HasPrefix(s.rest, "("))
			return start[:len(start)-len(s.rest)]
		case s.skipPrefix("'"):
			s.scanUntil("'")
			s.require(s.skipPrefix("'"))
		case s.skipPrefix(`"`):
			for s.scanUntil("\"\\$`"); s.rest != "" && s.rest[0] != '"'; s.scanUntil("\"\\$`") {
				s.scanExpansion()
			}
			s.require(s.skipPrefix(`"`))
		default:
			s.require(!strings.HasPrefix(s.rest, "$'"))
			s.scanExpansion()
		}
	}
}

// scanExpansion reads what starts with a backslash, a dollar sign or a backquote.
func (s *scopeScanner) scanExpansion() {
	switch {
	case s.skipAny("`", "$[", "\\\n"):
		s.widenScope(captureAll)
	case s.skipPrefix(`\`):
		s.nextByte()
	case s.skipPrefix("$(("):
		s.scanArithmetic()
	case s.skipPrefix("$("):
		s.scanCommands(true)
	case s.skipPrefix("${"):
		body := s.scanUntil("}{()<>'\"\\`\n")
		s.require(strings.IndexAny(body, " \t|") != 0 && s.skipPrefix("}")) // ${ command; } runs in the shell itself
		if !shellword.IsName(body) {
			s.widenScope(captureVariables)
		}
	case s.skipPrefix("$$"):
	default:
		s.nextByte()
	}
}

// scanArithmetic reads past the closing parentheses of an expression that has no quotes or commands.
func (s *scopeScanner) scanArithmetic() {
	s.widenScope(captureVariables)
	for depth := 0; s.scope != captureAll; {
		s.scanUntil("(){'\"\\`#;\n")
		switch {
		case s.skipPrefix("("):
			depth++
		case depth > 0 && s.skipPrefix(")"):
			depth--
		default:
			s.require(s.skipPrefix("))"))
			return
		}
	}
}
