package backend

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/egress/policy"
)

// Spec is what the user asked a sandbox to be.
type Spec struct {
	Image string `json:"image,omitempty"`
	// Volumes have absolute or named sources.
	Volumes []config.Volume `json:"volumes,omitempty"`
	// Credentials are read-only, with targets relative to the sandbox's home.
	Credentials []config.Volume `json:"credentials,omitempty"`
	// Project is the cwd mount: a host directory at /workspace. Files made in it
	// belong to the host's user.
	Project string `json:"project,omitempty"`
	// Copy is set instead of Project if the workspace is a copy of a project.
	Copy *ProjectCopy `json:"copy,omitempty"`
	// Guards are mounts over the parts of Project that the host would execute, or over the git settings in a fork's read-only project.
	Guards []config.Volume `json:"guards,omitempty"`
	// InMemory puts /workspace, /root and /home on tmpfs.
	InMemory       bool     `json:"in_memory,omitempty"`
	HostUser       bool     `json:"host_user,omitempty"`
	AllowSetuid    bool     `json:"allow_setuid,omitempty"`
	KeepEntrypoint bool     `json:"keep_entrypoint,omitempty"`
	ExtraArgs      []string `json:"extra_args,omitempty"`
	Network        string   `json:"network"`
	Allow          []string `json:"allow,omitempty"`
	// NetworkOverrides are the changes that `berth network` has made to Allow, in order.
	NetworkOverrides []policy.Override `json:"network_overrides,omitempty"`
	// Secrets maps the name of each injected variable to its hosts.
	Secrets map[string][]string `json:"secrets,omitempty"`
	Limits  Limits              `json:"limits"`
	// ExplicitKeys lists the keys of the limits and the image that the user set. Such
	// a limit must be enforced; the others are best effort.
	ExplicitKeys []string `json:"chosen,omitempty"`
}

// Workspace is where a sandbox's work goes.
const Workspace = "/workspace"

// Mounts lists the user's volumes, the project and the credentials.
func (s Spec) Mounts(home string) []config.Volume {
	mounts := slices.Clone(s.Volumes)
	if s.Project != "" {
		mounts = append(mounts, config.Volume{Source: s.Project, Target: Workspace})
	}
	mounts = append(mounts, s.Guards...)
	for _, c := range s.Credentials {
		c.Target = home + "/" + c.Target
		mounts = append(mounts, c)
	}
	return mounts
}

// HasMountAt reports whether one of the user's mounts is at exactly this path.
func (s Spec) HasMountAt(target string) bool {
	return target == Workspace && s.Project != "" || slices.ContainsFunc(s.Volumes, func(v config.Volume) bool { return v.Target == target })
}

// LimitKeys are the settings that Limits holds.
var LimitKeys = []string{config.KeyCPU, config.KeyMemory, config.KeyDisk, config.KeyPIDs}

// Limits bound a sandbox's resources. Zero is no limit.
type Limits struct {
	CPU      float64 `json:"cpu"`
	MemoryMB int     `json:"memory_mb"`
	DiskMB   int     `json:"disk_mb"`
	PIDs     int     `json:"pids"`
}

// FilterEnforceableLimits drops the limits that a backend lacks, given as key and reason.
// It fails if the user chose one of them.
func (s Spec) FilterEnforceableLimits(unenforceable map[string]string) (Limits, error) {
	l := s.Limits
	err := cmp.Or(
		dropLimit(s, &l.CPU, config.KeyCPU, unenforceable), dropLimit(s, &l.MemoryMB, config.KeyMemory, unenforceable),
		dropLimit(s, &l.DiskMB, config.KeyDisk, unenforceable), dropLimit(s, &l.PIDs, config.KeyPIDs, unenforceable))
	return l, err
}

// LimitError is a limit that the user chose, and that cannot be enforced.
type LimitError struct {
	Limit  any
	Reason string
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("%v cannot be enforced: %s; unset it, or set it to 0", e.Limit, e.Reason)
}

func dropLimit[T int | float64](s Spec, limit *T, key string, unenforceable map[string]string) error {
	reason, isUnenforceable := unenforceable[key]
	if isUnenforceable && *limit != 0 && slices.Contains(s.ExplicitKeys, key) {
		return &config.Error{Key: key, Err: &LimitError{*limit, reason}}
	}
	if isUnenforceable {
		*limit = 0
	}
	return nil
}

// RejectLimits is FilterEnforceableLimits for a backend that enforces none.
func (s Spec) RejectLimits(reason string) error {
	_, err := s.FilterEnforceableLimits(map[string]string{
		config.KeyCPU: reason, config.KeyMemory: reason, config.KeyDisk: reason, config.KeyPIDs: reason,
	})
	return err
}
