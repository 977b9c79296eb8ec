package shell

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"syscall"

	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/wire"
)

// LaunchProgram starts args without a shell, in the environment and directory that a login starts with.
// It uses only l.Workdir, l.Env, l.Defaults and l.Stdio. The process runs at once, and Resume has no effect.
func (m *Manager) LaunchProgram(args [][]byte, l Launch) (*Launched, error) {
	env := map[string]string{}
	maps.Copy(env, l.Defaults)
	for _, pair := range m.Env {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	maps.Copy(env, m.Vars.Current().Vars)
	initial := state{Cwd: m.Cwd, Vars: []variable{{"HOME", "x", []string{env["HOME"]}}}}
	cwd, err := initial.resolveWorkdir(cmp.Or(l.Workdir, "."))
	if err != nil {
		return nil, err
	}
	env["PWD"] = cwd
	for _, v := range l.Env {
		if v.Name == "" || strings.ContainsAny(v.Name, "=\x00") {
			return nil, wire.Errorf(wire.Invalid, "the variable name %.80q is empty, or contains = or NUL", v.Name)
		}
		env[v.Name] = string(v.Value)
	}
	spec := proc.Spec{Dir: cwd, IsTaggedAtStart: true}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		spec.Env = append(spec.Env, name+"="+env[name])
	}
	for index, arg := range args {
		if bytes.IndexByte(arg, 0) >= 0 {
			return nil, wire.Errorf(wire.Invalid, "argument %d contains a NUL byte", index)
		}
		spec.Args = append(spec.Args, string(arg))
	}
	if spec.Path = LookPath(spec.Args[0], env["PATH"]); spec.Path == "" {
		return nil, wire.Errorf(wire.NotFound, "the program %.80q is not on the PATH", spec.Args[0])
	}
	child, err := m.Procs.StartOn(l.Stdio, spec)
	if errors.Is(err, syscall.E2BIG) {
		return nil, wire.Errorf(wire.Invalid, "%v; the kernel allows 128 KiB in one argument, so write long text to a file", err)
	}
	if err != nil {
		return nil, err
	}
	return &Launched{Child: child, Scope: child.OpenScope(), Cwd: cwd, cleanup: func() {}}, nil
}
