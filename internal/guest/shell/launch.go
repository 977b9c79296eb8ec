package shell

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/wire"
)

// Launch describes a process that starts from a shell's state, and changes nothing in it.
type Launch struct {
	Shell, Workdir string
	// Text is what to run. With Interactive it may be empty, which is an interactive shell.
	Text []byte
	// Env wins over the shell's variables, and they over Defaults.
	Env      []wire.Variable
	Defaults map[string]string
	// Interactive brings back the pagers, editors and prompts that commands do without.
	Interactive bool
	Stdio       *proc.Stdio
	// ExtraFiles become descriptors 3 and up.
	ExtraFiles []*os.File
}

// Launched is a process that runs nothing until Resume. It must be closed once it has ended.
type Launched struct {
	*proc.Child
	Scope   *proc.Scope
	Cwd     string
	Notices []string

	script  string
	pipe    *io.PipeWriter
	cleanup func()
}

// Launch starts a process. Its state and text reach it through a pipe, and so
// are neither in its arguments nor on disk.
func (m *Manager) Launch(ctx context.Context, l Launch) (*Launched, error) {
	template, err := m.CaptureTemplate(ctx, l.Shell)
	if err != nil {
		return nil, err
	}
	return m.LaunchFrom(template, l)
}

// LaunchFrom is Launch from template, with the configured variables as they are. It ignores l.Shell.
func (m *Manager) LaunchFrom(template Template, l Launch) (*Launched, error) {
	if err := checkText(l.Text); err != nil {
		return nil, err
	}
	env := m.Vars.Current()
	notices := slices.Concat(template.Notices, template.state.describeRebuilt(env))
	s, _, _ := template.state.withEnv(env)
	s, err := s.applyLaunch(l)
	if err != nil {
		return nil, err
	}

	reader, writer := io.Pipe()
	path, end, err := m.fifos.newInputPipe(reader)
	if err != nil {
		return nil, err
	}
	rcfile := path + ".rc"
	p := &Launched{Cwd: s.Cwd, Notices: notices, pipe: writer, script: m.buildRestoreScript(s), cleanup: func() {
		_ = reader.Close()
		_ = os.Remove(rcfile)
		end()
	}}
	if hooks := s.buildHookScript(s.Cwd); hooks != "" && len(l.Text) > 0 { // an interactive shell runs them at its prompt
		p.script += hooks
		for _, v := range l.Env {
			p.script += m.dialect.formatDeclaration(variable{v.Name, "x", []string{string(v.Value)}})
		}
	}
	evaluate := m.dialect.getBuiltinPrefix() + `eval "\\unset ` + statusVariable + ";$" + statusVariable + `"`
	load := m.dialect.formatSourceCommand(path) + " >/dev/null 2>&1"
	spec := proc.Spec{Dir: s.Cwd, Files: l.ExtraFiles}
	spec.Path, spec.Args = m.dialect.buildCommand(false)
	if l.Interactive && len(l.Text) == 0 {
		var prelude string
		spec.Args, spec.Env, prelude = m.dialect.buildInteractiveCommand(rcfile)
		commands := prelude + load + "\n"
		if changedLogin := m.buildChangedLoginScript(s); changedLogin != "" {
			// The overrides may have secrets, so they go through the pipe, and the rcfile evaluates them after the files.
			p.script += statusVariable + "=" + shellword.Quote(m.buildOverrideScript(s, l.Env)) + "\n"
			commands += changedLogin + evaluate + "\n"
		}
		err = os.WriteFile(rcfile, []byte(commands), 0o600)
	} else {
		// The text is evaluated on the first line, so that its errors count lines from 1.
		p.script += statusVariable + "=" + shellword.Quote(string(l.Text)) + "\n"
		spec.Args = []string{spec.Args[0], "-c", load + ";" + evaluate}
	}
	spec.Env = append(spec.Env, m.listPassthroughEnv()...)
	if err == nil {
		p.Child, err = m.Procs.StartOn(l.Stdio, spec)
	}
	if err != nil {
		p.cleanup()
		return nil, err
	}
	p.Scope = p.OpenScope()
	return p, nil
}

// Resume lets the process run.
func (p *Launched) Resume() {
	if p.pipe == nil { // LaunchProgram started it
		return
	}
	script := p.script
	p.script = ""
	go func() {
		_, _ = io.WriteString(p.pipe, script) // fails only if the process has ended
		_ = p.pipe.Close()
	}()
}

// Close lets whatever the process started live on.
func (p *Launched) Close() {
	p.Scope.Close()
	p.cleanup()
}

func checkText(text []byte) error {
	switch {
	case len(text) > wire.MaxCommand:
		return wire.Errorf(wire.TooLarge, "the command is %d bytes, and the limit is %d", len(text), wire.MaxCommand)
	case bytes.IndexByte(text, 0) >= 0:
		return wire.Errorf(wire.Invalid, "the command holds a NUL byte, which no shell can read")
	}
	return nil
}

// applyLaunch is the state that a launch starts with.
func (s *state) applyLaunch(l Launch) (*state, error) {
	next := *s
	next.Vars = slices.Clone(s.Vars)
	if l.Interactive {
		next.Vars = slices.DeleteFunc(next.Vars, s.isNonInteractiveDefault)
		for _, v := range s.InteractiveVars {
			if _, isSet := next.lookUpScalar(v.Name); !isSet {
				next.setVariable(v)
			}
		}
	}
	for name, value := range l.Defaults {
		if _, isSet := s.lookUpScalar(name); !isSet {
			next.setVariable(variable{name, "x", []string{value}})
		}
	}
	for _, v := range l.Env {
		if !shellword.IsName(v.Name) || shellOwned[v.Name] || bytes.IndexByte(v.Value, 0) >= 0 {
			return nil, wire.Errorf(wire.Invalid, "cannot set the variable %.80q: it needs a name that a shell can assign to, and a value without NUL", v.Name)
		}
		next.setVariable(variable{v.Name, "x", []string{string(v.Value)}})
	}
	var err error
	if l.Interactive && l.Workdir == "" {
		next.Cwd = findNearestDir(s.Cwd)
	} else {
		next.Cwd, err = s.resolveWorkdir(cmp.Or(l.Workdir, "."))
	}
	return &next, err
}

// isNonInteractiveDefault reports whether a variable is as login set it for commands.
func (s *state) isNonInteractiveDefault(v variable) bool {
	_, configured := s.Applied[v.Name]
	return !configured && nonInteractiveEnv[v.Name] != "" && strings.Join(v.Values, "") == nonInteractiveEnv[v.Name]
}

// buildRestoreScript is the script that gives a new shell a state. The cd comes first,
// so that it cannot overwrite OLDPWD.
func (m *Manager) buildRestoreScript(s *state) string {
	return m.dialect.getBuiltinPrefix() + "cd " + shellword.Quote(s.Cwd) + ";\\unset OLDPWD\n" + m.dialect.buildRestoreScript(s)
}
