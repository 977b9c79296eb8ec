package manager

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/worker"
	"github.com/berth/berth/internal/wire"
)

// NewTrusted is New for a server whose only caller is the process that started it. That caller may do all that the CLI can.
func NewTrusted(home config.Home) *Manager {
	m := New(home)
	m.isTrusted = true
	return m
}

// requireTrust fails unless the manager is trusted. subject names what the caller has sent.
func (m *Manager) requireTrust(subject string) error {
	if m.isTrusted {
		return nil
	}
	return wire.Errorf(wire.Denied, "only the private server that an SDK starts for itself accepts %s; use that or the CLI", subject)
}

// HostSettings are the settings of a sandbox that only a trusted caller may give.
type HostSettings struct {
	Backend      string              `json:"backend" doc:"Private server only."`
	ProjectDir   string              `json:"project_dir" doc:"Private server only. The directory in which the CLI would run."`
	CopyCwd      bool                `json:"copy_cwd" doc:"Private server only. Copy the project of project_dir to /workspace."`
	MountCwd     bool                `json:"mount_cwd" doc:"Private server only. Mount project_dir at /workspace."`
	Include      []string            `json:"include" doc:"Private server only. Patterns of ignored files to copy too."`
	Volumes      []string            `json:"volumes" doc:"Private server only. Each is host:container[:ro]."`
	Secrets      map[string][]string `json:"secrets" doc:"Private server only. The hosts that get each variable's value."`
	SecretValues map[string]string   `json:"secret_values" doc:"Private server only. Values of secrets, which are not stored."`
	ForwardEnv   []string            `json:"forward_env" doc:"Private server only. Variables to forward without storing them."`
	Settings     map[string]string   `json:"settings" doc:"Private server only. Any key of config.yaml; lists and maps are JSON."`
}

// hasProject reports whether the settings select a sandbox by its project.
func (s HostSettings) hasProject() bool { return s.ProjectDir != "" || s.CopyCwd || s.MountCwd }

// hasSettings reports whether the settings do more than select a sandbox.
func (s HostSettings) hasSettings() bool {
	return s.Backend != "" || len(s.Include)+len(s.Volumes)+len(s.Secrets)+len(s.SecretValues)+len(s.ForwardEnv)+len(s.Settings) > 0
}

// applyProjectTo makes options select the sandbox that the CLI would in ProjectDir.
func (s HostSettings) applyProjectTo(options *berth.Options) error {
	if !s.hasProject() {
		return nil
	}
	if info, err := os.Stat(s.ProjectDir); s.ProjectDir != "" && (err != nil || !info.IsDir()) {
		return wire.Errorf(wire.Invalid, "project_dir %.200q is not a directory", s.ProjectDir)
	}
	options.Dir = s.ProjectDir
	options.CopyDir = s.CopyCwd
	options.MountDir = s.MountCwd
	options.NoProject = false
	delete(options.Settings, config.KeyMountCwd)
	return nil
}

// applyTo sets the other fields in options, whose Settings must not be nil.
func (s HostSettings) applyTo(options *berth.Options) {
	options.Backend = s.Backend
	options.Include = s.Include
	options.Volumes = s.Volumes
	options.Secrets = s.Secrets
	if len(s.SecretValues) > 0 {
		options.SecretValues = s.SecretValues
	}
	maps.Copy(options.Settings, s.Settings)
	if len(s.ForwardEnv) > 0 {
		names, _ := json.Marshal(s.ForwardEnv) // strings always encode
		options.Settings["terminal.docker_forward_env"] = string(names)
	}
}

// getSecretValues returns the values that a caller gave for a sandbox. No record has them, so each new client needs them.
func (m *Manager) getSecretValues(address Address) map[string]string {
	stored, _ := m.secretValues.Load(address)
	values, _ := stored.(map[string]string)
	return values
}

func (m *Manager) setSecretValues(address Address, values map[string]string) {
	if len(values) == 0 {
		m.secretValues.Delete(address)
	} else {
		m.secretValues.Store(address, values)
	}
}

// CreateRequestedTask is CreateRemoteTask, except that a trusted caller's task may have any workspace and image.
func (m *Manager) CreateRequestedTask(ctx context.Context, board *kanban.Board, draft kanban.Draft) (kanban.Task, error) {
	if !m.isTrusted {
		return CreateRemoteTask(ctx, board, draft)
	}
	if dir, isDir := strings.CutPrefix(draft.Workspace, kanban.Dir+":"); isDir && filepath.IsAbs(dir) {
		if err := worker.CheckDir(board.Root, dir); err != nil {
			return kanban.Task{}, wire.Errorf(wire.Invalid, "%v", err)
		}
	}
	return CreateTask(ctx, board, draft)
}

// ImportHostImage is ImportImage for a trusted caller.
func (m *Manager) ImportHostImage(ctx context.Context, source, name string) (berth.Image, error) {
	if err := m.requireTrust("a source on the host"); err != nil {
		return berth.Image{}, err
	}
	store, err := m.OpenImageStore()
	if err != nil {
		return berth.Image{}, err
	}
	return ImportImage(ctx, store, source, name)
}

// ImportImage stores source, which is the path of an archive or docker:REF, under name.
func ImportImage(ctx context.Context, store *berth.ImageStore, source, name string) (berth.Image, error) {
	if err := wire.CheckLimit("the source", len(source), wire.MaxPath, "bytes"); err != nil {
		return berth.Image{}, err
	}
	if reference, isInEngine := strings.CutPrefix(source, "docker:"); isInEngine {
		return store.ImportFromEngine(ctx, reference, name)
	}
	if info, err := os.Stat(source); err == nil && info.IsDir() {
		return berth.Image{}, wire.Errorf(wire.Invalid, "%s is a directory; archive it: `tar -C DIRECTORY -c . | berth image import - NAME`",
			source)
	}
	archive, err := os.Open(source) //nolint:gosec // the user names the file
	if os.IsNotExist(err) {
		return berth.Image{}, wire.Errorf(wire.NotFound, "cannot import %s: %v", name, err)
	}
	if err != nil {
		return berth.Image{}, fmt.Errorf("cannot import %s: %w", name, err)
	}
	defer func() { _ = archive.Close() }()
	return store.Import(ctx, archive, name)
}
