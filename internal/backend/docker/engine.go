package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/subprocess"
)

const (
	// queryTimeout bounds a query of an engine that answers the probe.
	queryTimeout = time.Minute
	// probeDelay is how long a query runs before the engine is probed, and probeTimeout bounds the probe.
	probeDelay   = time.Second
	probeTimeout = 3500 * time.Millisecond
	// operationTimeout is for work, which a loaded engine may be slow at.
	operationTimeout = 10 * time.Minute
)

// engine is the docker or podman CLI.
type engine struct {
	subprocess.Command
	// rootLabel is the value of labelRoot on this state root's containers and images.
	rootLabel string
}

func findEngine(c *config.Config) (engine, error) {
	forced := config.Getenv("DOCKER_BINARY")
	source := "BERTH_DOCKER_BINARY"
	if forced == "" {
		forced, source = c.Terminal.DockerBinary, "terminal.docker_binary"
	}
	if forced != "" {
		path, err := exec.LookPath(forced)
		if err != nil {
			return engine{}, fmt.Errorf("%w: %s: %w", backend.ErrUnavailable, source, err)
		}
		return engine{Path: path, rootLabel: computeRootLabel(c.Root)}, nil
	}
	home, _ := os.UserHomeDir()
	for _, name := range []string{
		"docker", "podman", "/usr/local/bin/docker", "/opt/homebrew/bin/docker",
		filepath.Join(home, ".docker/bin/docker"), "/Applications/Docker.app/Contents/Resources/bin/docker",
	} {
		if path, err := exec.LookPath(name); err == nil {
			return engine{Path: path, rootLabel: computeRootLabel(c.Root)}, nil
		}
	}
	return engine{}, fmt.Errorf("%w: neither docker nor podman was found; install one, or set BERTH_DOCKER_BINARY", backend.ErrUnavailable)
}

// withProbe returns the context of a query, which ends with ErrUnavailable if the engine hangs. A busy engine can take
// seconds to read its containers and images, so `version`, which reads neither, distinguishes the two.
func (e engine) withProbe(ctx context.Context) (queryCtx context.Context, cancel func()) {
	probeCtx, cancelWithCause := context.WithCancelCause(ctx)
	probeTimer := time.AfterFunc(probeDelay, func() {
		if _, err := e.Output(probeCtx, probeTimeout, "version"); errors.Is(err, subprocess.ErrUnavailable) {
			cancelWithCause(err)
		}
	})
	return probeCtx, func() {
		probeTimer.Stop()
		cancelWithCause(nil)
	}
}

// query runs a command that fails only on an unavailable engine.
func (e engine) query(ctx context.Context, args ...string) ([]byte, error) {
	ctx, cancel := e.withProbe(ctx)
	defer cancel()
	out, err := e.Output(ctx, queryTimeout, args...)
	if refusal := (*subprocess.ExitError)(nil); errors.As(err, &refusal) {
		err = fmt.Errorf("%w: %w", backend.ErrUnavailable, err)
	}
	return out, err
}

func (e engine) runCommand(ctx context.Context, args ...string) error {
	_, err := e.Output(ctx, operationTimeout, args...)
	return err
}

// listImages runs `images` with args. Podman fails if another process deletes any image meanwhile, so that is retried.
func (e engine) listImages(ctx context.Context, args ...string) (output []byte, err error) {
	for range (backoff.Policy{Initial: 20 * time.Millisecond, Max: time.Second, Timeout: 30 * time.Second}).Attempts(ctx) {
		output, err = e.Output(ctx, operationTimeout, append([]string{"images"}, args...)...)
		if err == nil || !strings.Contains(err.Error(), " not known") {
			break
		}
	}
	return output, err
}

// buildRemoveArgs removes containers at once, with their anonymous volumes.
func (e engine) buildRemoveArgs() []string { return []string{"rm", "--force", "--volumes"} }

// engineInfo is what the engine says of itself.
type engineInfo struct {
	ServerErrors    []string
	NCPU            float64
	MemoryLimit     bool
	CPUCfsQuota     bool
	PidsLimit       bool
	Driver          string
	DriverStatus    [][]string
	SecurityOptions []string
	ServerVersion   string
	ID              string
	ClientInfo      struct{ Context string }

	// The rest is podman's form, which queryInfo turns into docker's.
	Host struct {
		CPUs              float64
		CgroupControllers []string
		CgroupVersion     string
		Security          struct{ Rootless, SelinuxEnabled bool }
	}
	Store struct {
		GraphDriverName string
		GraphRoot       string
		GraphStatus     map[string]string
	}
	Version struct{ Version string }
}

func (i engineInfo) isPodman() bool { return i.Store.GraphDriverName != "" }

func (i *engineInfo) convertPodmanFields() {
	host := i.Host
	has := func(controller string) bool {
		// Without root it takes limits on cgroup v1, and ignores them.
		return slices.Contains(host.CgroupControllers, controller) && (!host.Security.Rootless || host.CgroupVersion != "v1")
	}
	i.NCPU = host.CPUs
	i.ServerVersion = i.Version.Version
	i.Driver = i.Store.GraphDriverName
	i.CPUCfsQuota = has("cpu")
	i.MemoryLimit = has("memory")
	i.PidsLimit = has("pids")
	if host.Security.Rootless {
		i.SecurityOptions = append(i.SecurityOptions, "name=rootless")
	} else {
		i.DriverStatus = [][]string{{i.Store.GraphStatus["Backing Filesystem"]}}
	}
	if host.Security.SelinuxEnabled {
		i.SecurityOptions = append(i.SecurityOptions, "name=selinux")
	}
}

func (e engine) queryInfo(ctx context.Context) (i engineInfo, err error) {
	if answer, err := e.requestInfo(ctx); err == nil || errors.Is(err, backend.ErrUnavailable) {
		return answer, err
	}
	out, err := e.query(ctx, "info", "--format", "{{json .}}")
	// An engine that is down is reported in the JSON, with any exit code.
	if parseErr := json.Unmarshal(out, &i); len(i.ServerErrors) > 0 {
		err = fmt.Errorf("%w: %s: %s", backend.ErrUnavailable, e.Name(), i.ServerErrors[0])
	} else if err == nil && parseErr != nil {
		err = fmt.Errorf("%w: %s info: %w", backend.ErrUnavailable, e.Name(), parseErr)
	}
	if i.isPodman() {
		i.convertPodmanFields()
	}
	return i, err
}

func (i engineInfo) hasSecurityOption(securityOption string) bool {
	return slices.ContainsFunc(i.SecurityOptions, func(o string) bool { return strings.HasPrefix(o, "name="+securityOption) })
}

// listUnenforceableLimits gives the limits that the engine would refuse or silently drop.
func (i engineInfo) listUnenforceableLimits() map[string]string {
	unenforceable := map[string]string{}
	for key, has := range map[string]bool{config.KeyCPU: i.CPUCfsQuota, config.KeyMemory: i.MemoryLimit, config.KeyPIDs: i.PidsLimit} {
		if !has {
			unenforceable[key] = "the engine has no cgroup controller for it"
		}
	}
	onXFS := slices.ContainsFunc(i.DriverStatus, func(row []string) bool { return slices.Contains(row, "xfs") })
	if i.usesContainerdStore() {
		unenforceable[config.KeyDisk] = "the engine's containerd image store ignores disk limits"
	} else if !onXFS && !slices.Contains([]string{"btrfs", "zfs", "devicemapper"}, i.Driver) {
		unenforceable[config.KeyDisk] = "the storage driver " + i.Driver + " has no quotas on this filesystem"
	}
	return unenforceable
}

// image is what a container needs from its image. The container overrides the
// user, directory and entrypoint, so they cannot be read back from it.
type image struct {
	ID           string `json:"id"`
	Architecture string `json:"architecture"`
	Config       struct {
		User       string              `json:"user,omitempty"`
		WorkingDir string              `json:"workingdir,omitempty"`
		Entrypoint []string            `json:"entrypoint,omitempty"`
		Env        []string            `json:"env,omitempty"`
		Volumes    map[string]struct{} `json:"volumes,omitempty"`
		Labels     map[string]string   `json:"labels,omitempty"`
	} `json:"config"`
	RootFS struct {
		Layers []string `json:"layers,omitempty"`
	} `json:"rootfs"`
	Parent string `json:"parent,omitempty"`
	Size   int64  `json:"size,omitempty"`
}

func (e engine) inspectImage(ctx context.Context, name string) (image, error) {
	out, err := e.Output(ctx, operationTimeout, "image", "inspect", name)
	if err != nil {
		return image{}, err
	}
	var images []image
	if err := json.Unmarshal(out, &images); err != nil || len(images) == 0 {
		return image{}, fmt.Errorf("%s gave no description of the image %s", e.Name(), name)
	}
	return images[0], nil
}
