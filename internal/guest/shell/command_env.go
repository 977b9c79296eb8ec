package shell

import (
	"context"
	"slices"
	"strings"

	"github.com/berth/berth/internal/wire"
)

// isAssignable is false for a read-only variable, and for a name reference, which would pass an assignment on to another.
func (v variable) isAssignable() bool { return !strings.ContainsAny(v.Attrs, "rn") }

// filterVariables returns those of the state's variables that env names.
func (s *state) filterVariables(env []wire.Variable) []variable {
	return slices.DeleteFunc(slices.Clone(s.Vars), func(v variable) bool { return !hasVariable(env, v.Name) })
}

func hasVariable(env []wire.Variable, name string) bool {
	return slices.ContainsFunc(env, func(v wire.Variable) bool { return v.Name == name })
}

// runWithEnv runs a step with variables of its own. Afterwards each is as it was before, whatever the step has assigned to it.
// The values are never in a published state, and so never on disk.
func (m *Manager) runWithEnv(ctx context.Context, l *lease, s step, env []wire.Variable) (stepResult, error) {
	if len(env) == 0 {
		return l.runStep(ctx, s)
	}
	withEnv, err := l.state.applyLaunch(Launch{Env: env, Workdir: "/"})
	if err != nil {
		return stepResult{}, err
	}
	original := l.state
	previous := original.filterVariables(env)
	for _, v := range previous {
		if !v.isAssignable() {
			return stepResult{}, wire.Errorf(wire.Invalid, "cannot set the variable %s: the shell has it as read-only or as a name reference",
				v.Name)
		}
	}
	defer func() {
		isRevertible := true
		if l.state != original {
			next := *l.state
			isRevertible = !slices.ContainsFunc(next.filterVariables(env), func(v variable) bool { return !v.isAssignable() })
			others := slices.DeleteFunc(slices.Clone(next.Vars), func(v variable) bool { return hasVariable(env, v.Name) })
			next.Vars = slices.Concat(others, previous)
			l.state = &next
		}
		if l.live != nil && (!isRevertible || m.replaceVariables(context.WithoutCancel(ctx), l, env, previous) != nil) {
			l.dropProcess() // the next command restores the state in a new one
		}
	}()
	if err := m.replaceVariables(context.WithoutCancel(ctx), l, env, withEnv.filterVariables(env)); err != nil {
		return stepResult{}, err
	}
	return l.runStep(ctx, s)
}

// replaceVariables unsets the names of env in the live shell, which also drops their attributes, and then declares replacements.
func (m *Manager) replaceVariables(ctx context.Context, l *lease, env []wire.Variable, replacements []variable) error {
	var script strings.Builder
	script.WriteString(m.dialect.getBuiltinPrefix() + "unset -v")
	for _, v := range env {
		script.WriteString(" " + v.Name)
	}
	script.WriteString("&&{\n")
	for _, v := range replacements {
		script.WriteString(m.dialect.formatDeclaration(v))
	}
	script.WriteString(m.dialect.reloadLocale(replacements) + "\\:;}")
	out, err := l.runStep(ctx, step{text: script.String(), scope: captureNothing})
	if err == nil && (out.code != 0 || out.unusable) { // a POSIX shell does not list which of its variables are read-only
		return wire.Errorf(wire.Invalid, "cannot set the command's variables: one is read-only, or the shell has exited")
	}
	return err
}
