package manager

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/wire"
)

// SandboxRequest is all that a remote caller may set on a new sandbox. Only HostSettings has a backend, mount, engine flag or host path.
type SandboxRequest struct {
	Task     string            `json:"task" required:"true" doc:"The sandbox's id: any text."`
	Image    string            `json:"image" doc:"A registry reference, such as python:3.13."`
	Cwd      string            `json:"cwd" doc:"Where new shells start."`
	Env      map[string]string `json:"env" doc:"Variables, added to the profile's."`
	CPU      float64           `json:"cpu" doc:"Cores."`
	MemoryMB int               `json:"memory_mb"`
	DiskMB   int               `json:"disk_mb"`
	PIDs     int               `json:"pids" doc:"Processes and threads."`
	Network  string            `json:"network" enum:"open,allowlist,none" doc:"It cannot be looser than the profile's."`
	Allow    []string          `json:"allow" doc:"Entries within the profile's policy. A domain selects allowlist by default."`

	Reuse     bool `json:"reuse" doc:"If the task has a sandbox, change its settings as berth create does, and do not fail."`
	Ephemeral bool `json:"ephemeral" doc:"If this request creates the sandbox, purge it when the server exits."`
	HostSettings
	MetadataRequest

	// AllowSetuid is set by a front end whose sandboxes have sudo, and never by its caller.
	AllowSetuid bool `json:"-"`
}

// hasSettings reports whether the request has more than a task id.
func (r SandboxRequest) hasSettings() bool {
	return r.Image+r.Cwd+r.Network != "" || len(r.Env)+len(r.Allow) > 0 || r.CPU > 0 || max(r.MemoryMB, r.DiskMB, r.PIDs) > 0 ||
		r.HostSettings.hasSettings() || r.hasMetadata()
}

// checkSandboxRequest rejects a request that is malformed, or that asks for more than the manager's callers may.
func (m *Manager) checkSandboxRequest(request SandboxRequest) error {
	if m.isTrusted {
		request.Image = "" // it may be a host file
		return request.validate(config.NetworkOpen)
	}
	if request.hasProject() || request.HostSettings.hasSettings() {
		return m.requireTrust("backend, project_dir, copy_cwd, mount_cwd, include, volumes, secrets, secret_values, forward_env and settings")
	}
	profile, err := m.LoadSettings()
	if err != nil {
		return err
	}
	if err := request.validate(profile.Network()); err != nil {
		return err
	}
	return checkAllowEntries(profile, request.Allow)
}

// checkReuse rejects a request that has settings, unless they may be applied to the existing sandbox.
func (m *Manager) checkReuse(request SandboxRequest, existing berth.Info) error {
	if !request.Reuse || existing.Private {
		return wire.Errorf(wire.Exists, "the task %.200q has a sandbox; delete it first, or use another task", request.Task)
	}
	if request.Network != "" && config.RankNetworkPolicy(request.Network) < config.RankNetworkPolicy(existing.Network) {
		return m.requireTrust("a looser network for an existing sandbox")
	}
	return nil
}

// validate rejects a request that is malformed, names a host file, or has a looser network than profileNetwork.
func (r SandboxRequest) validate(profileNetwork string) error {
	switch restrictionRank := config.RankNetworkPolicy(cmp.Or(r.Network, config.NetworkNone)); {
	case restrictionRank < 0:
		return wire.Errorf(wire.Invalid, "network is %.80q, and must be open, allowlist or none", r.Network)
	case restrictionRank < config.RankNetworkPolicy(profileNetwork):
		return wire.Errorf(wire.Denied, "network is %s, which is less restrictive than the profile's %s", r.Network, profileNetwork)
	case r.Image != "" && !isRegistryReference(r.Image):
		return wire.Errorf(wire.Invalid, "image %.200q must be a registry reference, such as python:3.13", r.Image)
	case r.CPU < 0 || r.MemoryMB < 0 || r.DiskMB < 0 || r.PIDs < 0:
		return wire.Errorf(wire.Invalid, "cpu, memory_mb, disk_mb and pids cannot be negative, and are %v, %d, %d and %d",
			r.CPU, r.MemoryMB, r.DiskMB, r.PIDs)
	}
	if err := wire.CheckVariables("env", r.Env); err != nil {
		return err
	}
	for name := range r.Env {
		if err := config.CheckVariableName(name); err != nil {
			return wire.Errorf(wire.Invalid, "env: %v", err)
		}
	}
	return nil
}

// applyTo sets the request's fields in options, whose Settings must not be nil.
func (r SandboxRequest) applyTo(options *berth.Options) {
	r.HostSettings.applyTo(options)
	r.applyMetadataTo(options)
	options.Image = r.Image
	options.Cwd = r.Cwd
	options.Env = r.Env
	options.CPU = r.CPU
	options.MemoryMB = r.MemoryMB
	options.Network = r.Network
	options.Allow = r.Allow
	if r.AllowSetuid {
		options.Settings[config.KeyAllowSetuid] = "true"
	}
	for key, limit := range map[string]int{config.KeyDisk: r.DiskMB, config.KeyPIDs: r.PIDs} {
		if limit > 0 {
			options.Settings[key] = strconv.Itoa(limit)
		}
	}
}

var imageReferencePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\w[\w.-]*(:\d+)?(/\w[\w.-]*)*(:\w[\w.-]*)?(@\w+:[0-9a-f]+)?$`)
})

// isRegistryReference is false for flags, and for the names that Singularity or Podman reads as host files.
func isRegistryReference(image string) bool {
	transport, _, hasColon := strings.Cut(image, ":")
	isHostFile := hasColon && slices.Contains([]string{"oci", "oci-archive", "docker-archive", "dir", "sif", "tarball"}, transport)
	return imageReferencePattern().MatchString(image) && !isHostFile && !strings.HasSuffix(image, ".sif")
}

// validateTaskWorkspace rejects a workspace that would mount a host directory.
func validateTaskWorkspace(workspace string) error {
	if workspace != kanban.Scratch {
		return wire.Errorf(wire.Denied, "workspace is %.200q, and must be scratch; only `berth kanban create` can mount a host directory",
			workspace)
	}
	return nil
}
