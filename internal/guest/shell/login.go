package shell

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/shellword"
)

const (
	loginTimeout  = 30 * time.Second
	systemProfile = "/etc/profile"
	// defaultPrompt is bash's PS1 unless the environment or a login file sets it. It says which sandbox a terminal is in.
	defaultPrompt = `\u@\h:\w\$ `
)

var errLoginFailed = errors.New("the shell's login files exited, or ran for over 30 s")

// createLoginState makes a new shell's first state. The files run in a shell of their own,
// so one that exits or hangs costs only what it would have set up. beforeLogin runs while that shell loads, and may be repeated.
func (m *Manager) createLoginState(
	ctx context.Context, env *environ.Values, beforeLogin func() error,
) (s *state, notices []string, err error) {
	s, err = m.runLogin(ctx, env, beforeLogin)
	if errors.Is(err, errLoginFailed) {
		notices = []string{err.Error() + "; this shell started without them"}
		s, err = m.sourceFiles(ctx, env, func() []string { return nil }, beforeLogin)
	}
	if err != nil {
		return nil, nil, err
	}
	s.Cwd = m.Cwd
	s.LoginHashes = hashFiles(m.listUserLoginFiles())
	s.Vars = slices.DeleteFunc(s.Vars, func(v variable) bool { return v.Name == "COLUMNS" || v.Name == "LINES" || v.Name == "OLDPWD" })
	for i, v := range s.Vars {
		if v.Name == "PATH" && len(v.Values) == 1 {
			s.Vars[i].Values = []string{mergePath(v.Values[0], m.getenv("PATH"))}
		}
	}
	// Some systems alias these to ask first. With no one to answer, they would silently do nothing.
	for _, name := range []string{"cp", "mv", "rm"} {
		delete(s.Aliases, name)
	}
	for _, v := range s.Vars {
		if _, configured := env.Vars[v.Name]; nonInteractiveEnv[v.Name] != "" && !configured {
			s.InteractiveVars = append(s.InteractiveVars, v)
		}
	}
	// The state has no Applied yet, so configured variables win over the files.
	s.Vars = slices.DeleteFunc(s.Vars, func(v variable) bool { return nonInteractiveEnv[v.Name] != "" })
	for name, value := range nonInteractiveEnv {
		s.Vars = append(s.Vars, variable{name, "x", []string{value}})
	}
	return s, notices, nil
}

// nonInteractiveEnv keeps pagers, editors and prompts from waiting for input, and escape sequences out of output.
var nonInteractiveEnv = map[string]string{
	"PAGER": "cat", "GIT_PAGER": "cat", "MANPAGER": "cat", "SYSTEMD_PAGER": "cat",
	"EDITOR": "true", "VISUAL": "true", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0",
	"DEBIAN_FRONTEND": "noninteractive", "TERM": "dumb",
}

// runLogin returns the state after the login files. It starts no shell if there is nothing for one to evaluate.
func (m *Manager) runLogin(ctx context.Context, env *environ.Values, beforeLogin func() error) (*state, error) {
	pairs := slices.Concat(m.Env, env.List())
	isForBash := func(pair string) bool { return strings.HasPrefix(pair, "BASH") } // an exported function or options
	if m.listLoginFiles() != nil || slices.ContainsFunc(pairs, isForBash) {
		return m.sourceFiles(ctx, env, m.listLoginFiles, beforeLogin)
	}
	if err := beforeLogin(); err != nil {
		return nil, err
	}
	if m.listLoginFiles() != nil { // beforeLogin has filled the home directory
		return m.sourceFiles(ctx, env, m.listLoginFiles, beforeLogin)
	}
	s := &state{Vars: m.listDefaultVariables()}
	for _, pair := range pairs {
		if name, value, _ := strings.Cut(pair, "="); shellword.IsName(name) && !shellOwned[name] {
			s.setVariable(variable{name, "x", []string{value}})
		}
	}
	return s, nil
}

// listDefaultVariables returns the variables that a new shell has besides its environment and its own defaults.
func (m *Manager) listDefaultVariables() []variable {
	if _, isBash := m.dialect.(bash); !isBash || m.getenv("PS1") != "" {
		return nil
	}
	return []variable{{Name: "PS1", Values: []string{defaultPrompt}}}
}

func (m *Manager) sourceFiles(
	ctx context.Context, env *environ.Values, listFiles func() []string, beforeLogin func() error,
) (*state, error) {
	p, err := m.spawnProcess(true, append(slices.Clone(m.Env), env.List()...))
	if err != nil {
		return nil, err
	}
	defer p.close()
	if err := beforeLogin(); err != nil {
		return nil, err
	}
	files := listFiles()
	b := m.dialect.getBuiltinPrefix()
	var script strings.Builder
	script.WriteString(b + "cd " + shellword.Quote(m.Cwd) + "\n")
	for _, v := range m.listDefaultVariables() {
		script.WriteString(m.dialect.formatDeclaration(v))
	}
	for _, file := range files {
		script.WriteString(b + ". " + shellword.Quote(file) + "\n")
	}
	limited, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	out, err := p.runStep(limited, step{text: script.String() + `\trap - EXIT`, scope: captureAll}, &state{})
	switch {
	case err != nil:
		return nil, err
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case out.state == nil && files == nil:
		return nil, fmt.Errorf("the sandbox's shell exits with code %d as it starts", out.code)
	case out.state == nil:
		return nil, errLoginFailed
	}
	return out.state, nil
}

// listLoginFiles lists the files that exist and are not empty, in the order of a login shell.
func (m *Manager) listLoginFiles() []string {
	home := m.getenv("HOME")
	_, isBash := m.dialect.(bash)
	var files []string
	add := func(path string) (exists bool) {
		info, err := os.Stat(path)
		if err == nil && (info.Size() > 0 || !info.Mode().IsRegular()) {
			files = append(files, path)
		}
		return err == nil
	}
	add(systemProfile)
	if len(m.InitFiles) > 0 {
		for _, file := range m.InitFiles {
			if file = strings.TrimPrefix(os.Expand(file, m.getenv), "~/"); !filepath.IsAbs(file) {
				file = filepath.Join(home, file)
			}
			add(file)
		}
		return files
	}
	profiles := []string{home + "/.bash_profile", home + "/.bash_login", home + "/.profile"}
	if !isBash {
		profiles = profiles[2:]
	}
	profileIndex := slices.IndexFunc(profiles, add)
	if isBash && m.Bashrc && (profileIndex < 0 || !sourcesBashrc(profiles[profileIndex])) {
		add(home + "/.bashrc")
	}
	// An image may activate its tools in this file, which `bash -c` reads and an interactive shell does not.
	if file := m.getenv("BASH_ENV"); isBash && file != "" {
		if file = os.Expand(file, m.getenv); filepath.IsAbs(file) && !slices.Contains(files, file) {
			add(file)
		}
	}
	return files
}

// sourcesBashrc reports whether a profile reads .bashrc itself, as most do.
func sourcesBashrc(profile string) bool {
	text, _ := os.ReadFile(profile)
	for line := range bytes.Lines(text) {
		if code, _, _ := bytes.Cut(line, []byte("#")); bytes.Contains(code, []byte("/.bashrc")) {
			return true
		}
	}
	return false
}

// mergePath restores the image's entries that a login file dropped, each ahead
// of the entry that it preceded.
func mergePath(login, image string) string {
	entries := filepath.SplitList(login)
	at := len(entries)
	for _, entry := range slices.Backward(filepath.SplitList(image)) {
		if i := slices.Index(entries, entry); i >= 0 {
			at = min(at, i)
		} else {
			entries = slices.Insert(entries, at, entry)
		}
	}
	return strings.Join(entries, ":")
}

// getenv reads the environment that shells start from.
func (m *Manager) getenv(name string) string {
	for _, pair := range slices.Backward(m.Env) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// listPassthroughEnv returns the pairs of m.Env whose names, such as discovery.type, cannot be shell variables, and so are in no state.
// Bash passes them on to its children. Exported functions are in the state.
func (m *Manager) listPassthroughEnv() (env []string) {
	for _, pair := range m.Env {
		if name, _, _ := strings.Cut(pair, "="); !shellword.IsName(name) && !strings.HasPrefix(name, "BASH_FUNC_") {
			env = append(env, pair)
		}
	}
	return env
}
