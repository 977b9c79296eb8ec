package shell

import (
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/internal/guest/environ"
)

// state is a checkpoint: all that carries over from one command to the next.
// Once published it is never changed, so copies of a shell can share it.
type state struct {
	Cwd string `json:"cwd"`
	// Umask is empty if no shell has listed it, which leaves the guest's.
	Umask     string            `json:"umask"`
	Vars      []variable        `json:"vars"`
	Functions string            `json:"functions,omitempty"`
	Aliases   map[string]string `json:"aliases,omitempty"`
	// Options are bash's enabled shopt names, separated by colons.
	Options string `json:"options,omitempty"`
	// Applied holds the configured variables as last given to the shell, so
	// that a command may override one until its configured value changes.
	Applied map[string]string `json:"applied,omitempty"`
	// InteractiveVars holds the user's own values of the variables of nonInteractiveEnv, for terminals.
	InteractiveVars []variable `json:"personal,omitempty"`
	// DirStack holds the directories that popd returns to, the nearest first.
	DirStack []string `json:"dir_stack,omitempty"`
	// LoginHashes has a hash of each of the user's login files at the login, by path. It is nil in a checkpoint of Berth 1.0.
	LoginHashes map[string]uint64 `json:"login_hashes,omitzero"`

	// deferred holds definitions from disk that contain a secret which no caller has supplied, or which has changed.
	// They keep their placeholders, and stay out of the shell until withEnv has a value for each.
	deferred      definitions
	functionNames map[string]bool
	// hookDir is the directory in which the environment hooks last ran.
	hookDir string
	// hooksDisabled means that the environment hooks have ended a shell.
	hooksDisabled bool
}

type variable struct {
	Name string `json:"name"`
	// Attrs are the letters of bash's declare.
	Attrs string `json:"attrs,omitempty"`
	// Values is empty if unset, one value for a scalar, and alternating keys
	// and values for an array.
	Values []string `json:"values,omitempty"`
}

func (v variable) isArray() bool { return strings.ContainsAny(v.Attrs, "aA") }

func (v variable) equal(o variable) bool {
	return v.Name == o.Name && v.Attrs == o.Attrs && slices.Equal(v.Values, o.Values)
}

func (s *state) equal(o *state) bool {
	return s == o || s.Cwd == o.Cwd && s.Umask == o.Umask && s.Functions == o.Functions && s.Options == o.Options &&
		slices.EqualFunc(s.Vars, o.Vars, variable.equal) && maps.Equal(s.Aliases, o.Aliases) && maps.Equal(s.Applied, o.Applied) &&
		slices.Equal(s.DirStack, o.DirStack)
}

// lookUpScalar finds a scalar's value.
func (s *state) lookUpScalar(name string) (string, bool) {
	for _, v := range s.Vars {
		if v.Name == name && len(v.Values) == 1 {
			return v.Values[0], true
		}
	}
	return "", false
}

// withEnv returns the state that env leads to, and the definitions to add
// and the names to unset to get a live shell there.
func (s *state) withEnv(env *environ.Values) (next *state, added definitions, unset []string) {
	if s.deferred.isEmpty() && maps.Equal(s.Applied, env.Vars) {
		return s, added, nil
	}
	clone := *s
	clone.Applied = env.Vars
	added, clone.deferred = s.getDeferred().partitionByPresence(env)
	for _, name := range slices.Sorted(maps.Keys(env.Vars)) {
		if old, known := s.Applied[name]; !known || old != env.Vars[name] {
			added.vars = append(added.vars, variable{name, "x", []string{env.Vars[name]}})
		}
	}
	for name := range s.Applied {
		if _, isConfigured := env.Vars[name]; !isConfigured {
			unset = append(unset, name)
		}
	}
	clone.Vars = slices.DeleteFunc(slices.Clone(s.Vars), func(v variable) bool { return slices.Contains(unset, v.Name) })
	clone.addDefinitions(added)
	return &clone, added, unset
}

// addDefinitions adds d to a state that is not yet published, and that has Vars of its own.
func (s *state) addDefinitions(d definitions) {
	for _, v := range d.vars {
		s.setVariable(v)
	}
	if len(d.functions) > 0 {
		s.Functions += d.joinFunctions()
		s.functionNames = map[string]bool{}
		for name := range splitFunctions(s.Functions) {
			s.functionNames[name] = true
		}
	}
	if len(d.aliases) > 0 {
		aliases := maps.Clone(d.aliases)
		maps.Copy(aliases, s.Aliases)
		s.Aliases = aliases
	}
}

// setVariable replaces a variable in a state that is not yet published, and that has Vars of its own.
func (s *state) setVariable(v variable) {
	s.Vars = append(slices.DeleteFunc(s.Vars, func(old variable) bool { return old.Name == v.Name }), v)
}

func (v variable) mapTexts(f func(string) string) variable {
	v.Values = slices.Clone(v.Values)
	for i, value := range v.Values {
		v.Values[i] = f(value)
	}
	return v
}

// shellOwned are the variables that a shell maintains itself.
var shellOwned = wordSet(`_ BASH BASHOPTS BASHPID BASH_ALIASES BASH_ARGC BASH_ARGV BASH_ARGV0 BASH_CMDS
	BASH_COMMAND BASH_EXECUTION_STRING BASH_LINENO BASH_MONOSECONDS BASH_REMATCH BASH_SOURCE BASH_SUBSHELL
	BASH_TRAPSIG BASH_VERSINFO BASH_VERSION BASH_XTRACEFD DIRSTACK EPOCHREALTIME EPOCHSECONDS EUID FUNCNAME
	GROUPS HISTCMD HOSTTYPE LINENO MACHTYPE OPTIND OSTYPE PIPESTATUS PPID PWD RANDOM SECONDS SHELLOPTS SHLVL
	SRANDOM UID ` + statusVariable)

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}
