package shell

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/internal/guest/environ"
)

// definitions are variables, functions and aliases, apart from any shell.
type definitions struct {
	vars []variable
	// functions maps names to their text in the output of `declare -f`.
	functions map[string]string
	aliases   map[string]string
}

func (d definitions) isEmpty() bool { return len(d.vars)+len(d.functions)+len(d.aliases) == 0 }

func (d definitions) joinFunctions() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(d.functions)) {
		text.WriteString(d.functions[name])
	}
	return text.String()
}

// splitFunctions maps names to their text in the output of `declare -f`, which indents nested functions.
func splitFunctions(listing string) map[string]string {
	functions := map[string]string{}
	var name string
	start := 0
	offset := 0
	for line := range strings.Lines(listing) {
		header, isHeader := strings.CutSuffix(line, " () \n")
		if isHeader && !strings.HasPrefix(line, " ") && strings.HasPrefix(listing[offset+len(line):], "{ \n") {
			name = strings.TrimPrefix(header, "function ")
			start = offset
		}
		offset += len(line)
		functions[name] = listing[start:offset]
	}
	return functions
}

// partitionByPresence resolves the definitions for which env has every value.
func (d definitions) partitionByPresence(env *environ.Values) (resolved, unresolved definitions) {
	return d.partition(env, func(text string) bool { return env.ListMissing(text) == nil })
}

// partition replaces the placeholders in d with env's values. A definition whose
// text does not satisfy canResolve is returned unchanged in unresolved.
func (d definitions) partition(env *environ.Values, canResolve func(text string) bool) (resolved, unresolved definitions) {
	for _, v := range d.vars {
		if canResolve(strings.Join(v.Values, "")) {
			resolved.vars = append(resolved.vars, v.mapTexts(env.ExpandPlaceholders))
		} else {
			unresolved.vars = append(unresolved.vars, v)
		}
	}
	resolved.functions, unresolved.functions = partitionTexts(d.functions, env, canResolve)
	resolved.aliases, unresolved.aliases = partitionTexts(d.aliases, env, canResolve)
	return resolved, unresolved
}

func partitionTexts(texts map[string]string, env *environ.Values, canResolve func(string) bool) (resolved, unresolved map[string]string) {
	resolved = map[string]string{}
	unresolved = map[string]string{}
	for name, text := range texts {
		if canResolve(text) {
			resolved[name] = env.ExpandPlaceholders(text)
		} else {
			unresolved[name] = text
		}
	}
	return resolved, unresolved
}

// getDeferred returns the deferred definitions whose names no command has defined again.
func (s *state) getDeferred() definitions {
	d := definitions{slices.Clone(s.deferred.vars), maps.Clone(s.deferred.functions), maps.Clone(s.deferred.aliases)}
	d.vars = slices.DeleteFunc(d.vars, func(deferred variable) bool {
		return slices.ContainsFunc(s.Vars, func(v variable) bool { return v.Name == deferred.Name && !v.equal(trimSearchPath(deferred)) })
	})
	maps.DeleteFunc(d.functions, func(name, _ string) bool { return s.functionNames[name] })
	for name := range s.Aliases {
		delete(d.aliases, name)
	}
	return d
}

// trimSearchPath removes the entries of a PATH that contain placeholders, so that a shell finds
// other programs while the whole value is deferred. Any other variable is returned unchanged.
func trimSearchPath(v variable) variable {
	if v.Name != "PATH" {
		return v
	}
	return v.mapTexts(func(value string) string {
		return strings.Join(slices.DeleteFunc(strings.Split(value, ":"), environ.HasPlaceholder), ":")
	})
}

// describeDeferred returns a notice that names the deferred definitions for which env lacks a value, if there are any.
func (s *state) describeDeferred(env *environ.Values) []string {
	return s.deferred.describe("not restored until a caller supplies %s, whose value the shell's checkpoint omits: %s", env.ListMissing)
}

// describeRebuilt returns a notice that names the definitions which withEnv restores with a changed value, if there are any.
func (s *state) describeRebuilt(env *environ.Values) []string {
	if s.deferred.isEmpty() {
		return nil
	}
	const format = "the value of %s has changed, and the shell's checkpoint omits the old one; restored with the new value in its place: %s"
	return s.getDeferred().describe(format, func(text string) []string {
		if env.ListMissing(text) != nil {
			return nil
		}
		return env.ListChanged(text)
	})
}

// describe formats the variable names that listNames finds in d's texts, and the definitions that have them, as a notice.
func (d definitions) describe(format string, listNames func(text string) []string) []string {
	var items, names []string
	add := func(item, text string) {
		if found := listNames(text); found != nil {
			items = append(items, item)
			names = append(names, found...)
		}
	}
	for _, v := range d.vars {
		add("variable "+v.Name, strings.Join(v.Values, ""))
	}
	for name, text := range d.functions {
		if environ.HasPlaceholder(name) {
			name = "with a secret in its name"
		}
		add("function "+name, text)
	}
	for name, text := range d.aliases {
		add("alias "+name, text)
	}
	if items == nil {
		return nil
	}
	slices.Sort(items)
	slices.Sort(names)
	return []string{fmt.Sprintf(format, strings.Join(slices.Compact(names), ", "), strings.Join(items, ", "))}
}
