package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/wire"
)

// Each preset has these directories in the profile's, and sees them below config.AgentMountRoot. Neither is in a snapshot.
const (
	programsDirName = "programs"
	loginDirName    = "login"
)

// Plan is what the host gives to an agent in one sandbox.
type Plan struct {
	Preset *Preset
	// Options open the sandbox with the agent's mounts, secrets and hosts.
	Options sandbox.Options

	host      *hostSettings
	layout    sandbox.Layout
	endpoints []endpoint
	hasMounts bool
}

// NewPlan completes options for the named agent. With allowsMounts false, the sandbox gets no directory of the host.
func NewPlan(options sandbox.Options, name string, allowsMounts bool) (*Plan, error) {
	preset, err := FindPreset(name)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Preset: preset, Options: options}
	if plan.layout, err = sandbox.PredictLayout(options); err != nil {
		return nil, err
	}
	if plan.layout.SharedFileSystem {
		return nil, wire.Errorf(wire.Unsupported, "%s would run without permission prompts, and this backend does not confine it; "+
			"use native or a container", preset.Title)
	}
	if plan.layout.Spec.Network == config.NetworkNone {
		return nil, config.Errorf(config.KeyNetwork, "is none, so %s cannot reach its model; allowlist lets it reach only that", preset.Title)
	}
	options.Warn = nil // opening the sandbox reports the warnings
	profile, err := sandbox.LoadProfile(options)
	if err != nil {
		return nil, err
	}
	if plan.host, err = loadHostSettings(preset, profile.Config); err != nil {
		return nil, err
	}
	if err := plan.addEndpoints(); err != nil {
		return nil, err
	}
	plan.hasMounts = allowsMounts && plan.layout.IsStorageOnHost
	if plan.hasMounts {
		return plan, plan.addMounts()
	}
	return plan, nil
}

// addEndpoints finds the keys, and adds them and their hosts to the options.
func (p *Plan) addEndpoints() error {
	terminal := p.layout.Settings.Terminal
	isForwarded := func(name string) bool {
		return terminal.Secrets[name] == nil && (terminal.Env[name] != "" || slices.Contains(terminal.ForwardEnv, name))
	}
	providers := p.Preset.providers
	if p.Preset.findProviders != nil {
		providers = p.Preset.findProviders(p.host)
	}
	secrets := map[string][]string{}
	values := map[string]string{}
	var hosts []string
	isAllowlist := p.layout.Spec.Network == config.NetworkAllowlist
	if isAllowlist {
		hosts = slices.Clone(p.Preset.hosts)
	}
	for _, api := range providers {
		resolved, err := resolveEndpoint(api, p.host, isForwarded)
		if err != nil {
			return err
		}
		if ownHosts, isGiven := p.Options.Secrets[resolved.keyVariable]; isGiven && len(ownHosts) == 0 { // as under --no-secret
			resolved.secretName = ""
			if !slices.Contains(terminal.ForwardEnv, resolved.keyVariable) {
				resolved.keyVariable = ""
			}
		}
		if name := resolved.secretName; name != "" {
			if name != resolved.keyVariable {
				values[name] = resolved.key
			}
			if p.host.profile.Terminal.Secrets[name] == nil { // otherwise the user has chosen its hosts
				secrets[name] = append(secrets[name], resolved.host)
			}
		} else if resolved.isOnHostLoopback() || isAllowlist && resolved.baseURL+resolved.keyVariable != "" {
			hosts = append(hosts, resolved.host)
		}
		p.endpoints = append(p.endpoints, resolved)
	}
	maps.Copy(secrets, p.Options.Secrets)
	maps.Copy(values, p.Options.SecretValues)
	p.Options.Secrets = secrets
	p.Options.SecretValues = values
	p.Options.Allow = slices.Concat(p.Options.Allow, hosts)
	return nil
}

// addMounts creates the agent's directories, and adds them to the options. Their sources are
// relative to the profile's directory, so they survive its rename, and no update of the agent changes them.
func (p *Plan) addMounts() error {
	if err := os.MkdirAll(p.locateOnHost(""), 0o700); err != nil {
		return fmt.Errorf("create the directory of %s: %w", p.Preset.Title, err)
	}
	var volumes []string
	for _, mount := range []struct {
		name, access string
		mode         os.FileMode // for any user of an image; the parent directory excludes the host's other users
	}{{programsDirName, "ro", 0o755}, {loginDirName, "rw", 0o777}} {
		dir := p.locateOnHost(mount.name)
		err := os.Mkdir(dir, mount.mode)
		if err == nil {
			err = os.Chmod(dir, mount.mode)
		}
		if err != nil && !errors.Is(err, os.ErrExist) {
			return fmt.Errorf("create a directory of %s: %w", p.Preset.Title, err)
		}
		source := path.Join(config.AgentsSubdir, p.Preset.Name, mount.name)
		volumes = append(volumes, source+":"+p.locateInSandbox(mount.name)+":"+mount.access)
	}
	if provided := p.Options.Settings[config.KeyVolumes]; provided != "" {
		var others []string
		if err := json.Unmarshal([]byte(provided), &others); err != nil {
			return &config.Error{Key: config.KeyVolumes, Err: err}
		}
		volumes = append(others, volumes...)
	}
	encoded, _ := json.Marshal(volumes) // strings always encode
	settings := map[string]string{}
	maps.Copy(settings, p.Options.Settings)
	settings[config.KeyVolumes] = string(encoded)
	p.Options.Settings = settings
	return nil
}

func (p *Plan) locateOnHost(name string) string {
	return filepath.Join(p.host.profile.Dir(), config.AgentsSubdir, p.Preset.Name, name)
}

func (p *Plan) locateInSandbox(name string) string {
	return path.Join(config.AgentMountRoot, p.Preset.Name, name)
}

// getLoginDir returns the sandbox's directory for the login. Without mounts it is the sandbox's own, and still outside snapshots.
func (p *Plan) getLoginDir() string {
	if p.hasMounts {
		return p.locateInSandbox(loginDirName)
	}
	return "/dev/shm/berth-login-" + p.Preset.Name
}
