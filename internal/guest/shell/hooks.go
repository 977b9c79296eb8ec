package shell

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/shellword"
)

// The environment hooks get the timeout of the command that follows them, within these bounds.
const minHookTimeout, maxHookTimeout = 30 * time.Second, 10 * time.Minute

// buildHookScript returns calls to the functions in PROMPT_COMMAND that load a directory's
// environment, such as direnv's and mise's. The rest of it draws a prompt, which no command has.
//
// A hook can take longer than a hundred small commands, so it runs only if dir is not where the hooks
// last ran. The exception is direnv's where an .envrc applies, since any process may edit or allow that file.
func (s *state) buildHookScript(dir string) string {
	index := slices.IndexFunc(s.Vars, func(v variable) bool { return v.Name == "PROMPT_COMMAND" })
	if index < 0 || s.hooksDisabled {
		return ""
	}
	var script strings.Builder
	commands := strings.ReplaceAll(strings.Join(s.Vars[index].Values, ";"), "\n", ";")
	for command := range strings.SplitSeq(commands, ";") {
		name := strings.TrimSpace(command)
		isHook := s.functionNames[name] && (strings.Contains(name, "env") || strings.Contains(name, "_hook"))
		if isHook && (dir != s.hookDir || strings.Contains(name, "direnv") && s.hasEnvrc(dir)) {
			script.WriteString(shellword.Quote(name) + "\n")
		}
	}
	return script.String()
}

// hasEnvrc reports whether direnv has loaded an .envrc, or would find one from dir.
func (s *state) hasEnvrc(dir string) bool {
	if _, loaded := s.lookUpScalar("DIRENV_DIR"); loaded {
		return true
	}
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".envrc")); err == nil {
			return true
		}
		if dir == filepath.Dir(dir) {
			return false
		}
	}
}

// runHooks loads the environment of workdir, or if that is empty, of the shell's cwd.
// It leaves the lease with a live shell, even if the hooks end theirs.
func (m *Manager) runHooks(ctx context.Context, l *lease, workdir string, timeout time.Duration) (notices []string, err error) {
	dir := l.state.Cwd
	if workdir != "" {
		if dir, err = l.state.resolveWorkdir(workdir); err != nil {
			return nil, err
		}
	}
	script := l.state.buildHookScript(dir)
	if script == "" {
		return nil, nil
	}
	var stderr boundedBuffer
	s := step{text: "{ " + script + "} 2>&1 >/dev/null", scope: captureAll, stdout: &stderr}
	if workdir != "" {
		if err := m.setStepWorkdir(&s, l.state, workdir); err != nil {
			return nil, err
		}
	}
	if timeout <= 0 {
		timeout = maxHookTimeout
	}
	timeout = min(max(timeout, minHookTimeout), maxHookTimeout)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	out, err := l.runStep(limited, s)
	switch {
	case err != nil:
		return nil, err
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	next := *l.state
	next.hookDir = dir
	next.hooksDisabled = out.unusable
	l.state = &next
	if out.unusable {
		notice := fmt.Sprintf("the environment hooks in PROMPT_COMMAND exited, or ran for over %v; "+
			"this shell skips them until the sandbox restarts", timeout)
		return []string{notice}, m.ensureProcess(ctx, l)
	}
	for line := range strings.Lines(string(stderr.data)) {
		if strings.Contains(strings.ToLower(line), "error") {
			return []string{fmt.Sprintf("an environment hook in PROMPT_COMMAND reported %.300q", strings.TrimSpace(line))}, nil
		}
	}
	return nil, nil
}
