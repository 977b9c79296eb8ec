package shell

import (
	"context"
	"fmt"
	"io/fs"
)

// Template is a shell's state at one moment, from which any number of processes can start.
type Template struct {
	state *state
	// Notices describe what the state lacks.
	Notices []string
}

// CaptureTemplate returns the current state of the named shell.
func (m *Manager) CaptureTemplate(ctx context.Context, name string) (Template, error) {
	sh, notices, err := m.openShell(ctx, name, false)
	if err != nil {
		return Template{}, err
	}
	return Template{state: sh.getState(), Notices: notices}, nil
}

// SaveTemplate writes template to path as a checkpoint, which holds no secret.
func (m *Manager) SaveTemplate(path string, template Template) error {
	env := m.Vars.Current()
	current, _, _ := template.state.withEnv(env)
	return saveCheckpoint(path, current, env)
}

// LoadTemplate reads what SaveTemplate wrote.
func (m *Manager) LoadTemplate(path string) (Template, error) {
	if _, err := m.findShell(DefaultName); err != nil { // which selects the dialect
		return Template{}, err
	}
	env := m.Vars.Current()
	loaded, err := loadCheckpoint(path, env)
	if err == nil && loaded == nil {
		err = fs.ErrNotExist
	}
	if err != nil {
		return Template{}, fmt.Errorf("read %s: %w", path, err)
	}
	return Template{state: loaded, Notices: loaded.describeDeferred(env)}, nil
}
