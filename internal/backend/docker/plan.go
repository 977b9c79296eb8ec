package docker

import (
	"crypto/sha256"
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire"
)

const (
	labelRoot         = "berth-root"
	labelInstanceID   = "berth-birth"
	labelHelper       = "berth-helper"
	labelProfile      = "berth-profile"
	labelInstallation = "berth-installation"
)

// plan is all that decides a container's arguments.
type plan struct {
	driverState
	sandbox *backend.Sandbox
	info    engineInfo
	limits  backend.Limits
	// sourceImage is the image to run: the spec's, or a saved layer.
	sourceImage string
	// existingVolumes lists the named volumes that exist.
	existingVolumes []string
	// stateDirs are Berth's directories on the host, and masks are the mounts that hide them in volumes.
	stateDirs []string
	masks     []config.Volume
	// usesHostNetwork means that the engine gives containers the host's network namespace by default.
	usesHostNetwork bool
}

// check refuses settings that contradict each other.
func (p plan) check() error {
	spec := p.sandbox.Spec
	for name, value := range iterateOptions(spec.ExtraArgs) {
		switch {
		case (name == "--network" || name == "--net") && spec.Network != config.NetworkOpen && value != "none":
			return config.Errorf(config.KeyExtraArgs, "%s contradicts network: %s", name, spec.Network)
		case name == "--name" || name == "--entrypoint" || name == "--rm":
			return config.Errorf(config.KeyExtraArgs, "%s would break the sandbox's lifecycle; remove it", name)
		case name == "--storage-opt" && strings.HasPrefix(value, "size=") && p.info.usesContainerdStore():
			return config.Errorf(config.KeyExtraArgs, "%s %s cannot be enforced: %s; remove it", name, value,
				p.info.listUnenforceableLimits()[config.KeyDisk])
		}
	}
	return p.checkMasks()
}

// checkSources refuses a volume that is missing, unless the engine has files of its own.
func (p plan) checkSources() error {
	for _, v := range p.sandbox.Spec.Volumes {
		if _, err := os.Stat(v.Source); errors.Is(err, os.ErrNotExist) && !v.IsNamed() && !p.RemoteEngine && v.Relabel == "" {
			return config.Errorf(config.KeyVolumes, "cannot mount %s, which does not exist", v.Source)
		}
	}
	return nil
}

func (p plan) buildArgs() []string {
	s, spec := p.sandbox, p.sandbox.Spec
	args := slices.Concat([]string{"--name", s.Name, "--pull", "never"}, buildLabelArgs(s), []string{
		"--label", "berth-task-id=" + backend.LabelValue(s.Task), "--label", labelInstanceID + "=" + s.InstanceID,
		"--entrypoint", backend.GuestPath, "--workdir", "/", "--stop-signal", strconv.Itoa(wire.StopSignal), "--no-healthcheck",
		"--cap-drop", "ALL", "--user", p.getInitialUser(),
	})
	if spec.AllowSetuid && !spec.HostUser {
		args = append(args, "--cap-add", "AUDIT_WRITE") // or sudo prints a warning at each run
	} else {
		args = append(args, "--security-opt", "no-new-privileges")
	}
	capabilities := []string{"DAC_OVERRIDE", "CHOWN", "FOWNER"}
	if !spec.HostUser {
		capabilities = append(capabilities, "SETUID", "SETGID", "KILL")
	}
	for _, capability := range capabilities {
		args = append(args, "--cap-add", capability)
	}
	if s.Private {
		args = append(args, "--rm")
	}
	networkArgs, guestArgs := p.buildNetworkArgs()
	args = append(args, networkArgs...)
	limits := buildLimitArgs(p.limits)
	for _, key := range slices.Sorted(maps.Keys(limits)) {
		args = append(args, limits[key]...)
	}
	if p.Layered { // a merged layer has lost them
		for _, pair := range p.Image.Config.Env {
			args = append(args, "--env", pair)
		}
	}
	return slices.Concat(args, p.buildTmpfsArgs(), p.buildMountArgs(), p.buildVolumeArgs(), []string{p.sourceImage}, s.ServeArgs(), guestArgs)
}

// getInitialUser returns who the guest serves as until it boots. In a rootless engine, root is the host's user.
func (p plan) getInitialUser() string {
	if p.sandbox.Spec.HostUser && !p.info.hasSecurityOption("rootless") {
		return fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid())
	}
	return "0:0"
}

func buildLimitArgs(l backend.Limits) map[string][]string {
	args := map[string][]string{}
	if l.CPU > 0 {
		args[config.KeyCPU] = []string{"--cpus", strconv.FormatFloat(l.CPU, 'f', -1, 64)}
	}
	if memory := strconv.Itoa(l.MemoryMB) + "m"; l.MemoryMB > 0 {
		args[config.KeyMemory] = []string{"--memory", memory, "--memory-swap", memory}
	}
	if l.DiskMB > 0 {
		args[config.KeyDisk] = []string{"--storage-opt", "size=" + strconv.Itoa(l.DiskMB) + "m"}
	}
	if l.PIDs > 0 {
		args[config.KeyPIDs] = []string{"--pids-limit", strconv.Itoa(l.PIDs)}
	}
	return args
}

// listOwnMounts are Berth's own directories, with their sources on the host.
func (p plan) listOwnMounts() []config.Volume {
	s := p.sandbox
	own := func(name string) config.Volume {
		return config.Volume{Source: filepath.Join(s.Dir, name), Target: backend.GuestRoot + "/" + name, ReadOnly: name == backend.BinDir}
	}
	var mounts []config.Volume
	if !p.RemoteEngine {
		mounts = append(mounts, own(backend.BinDir), own(backend.RunDir))
	}
	if !s.Private {
		mounts = append(mounts, own(backend.StateDir))
	}
	for _, target := range s.Spec.ListPersistentTargets(p.Home) {
		if source := filepath.Join(s.PersistentDir, backend.HomeDir); !s.Spec.InMemory {
			if target == backend.Workspace {
				source = filepath.Join(s.PersistentDir, backend.WorkspaceDir)
			}
			mounts = append(mounts, config.Volume{Source: source, Target: target})
		}
	}
	return mounts
}

func (p plan) makeDirs() error {
	for _, mount := range p.listOwnMounts() {
		if err := fstree.MakeDir(mount.Source); err != nil {
			return err
		}
	}
	return nil
}

func (p plan) buildMountArgs() (args []string) {
	for _, mount := range p.listOwnMounts() {
		if p.RemoteEngine {
			mount.Source = getVolumeName(p.sandbox, mount.Source)
			if p.Podman {
				args = append(args, "--volume", mount.Source+":"+mount.Target+":nocopy")
			} else {
				args = append(args, "--mount", fmt.Sprintf("type=volume,source=%s,target=%s,volume-nocopy,volume-label=berth=1", mount.Source, mount.Target))
			}
			continue
		}
		if p.info.hasSecurityOption("selinux") {
			mount.Relabel = "z"
		}
		args = append(args, buildMountArgs(mount)...)
	}
	for _, mount := range slices.Concat(p.sandbox.Spec.Mounts(p.Home), p.masks) {
		args = append(args, buildMountArgs(mount)...)
	}
	return args
}

// getVolumeName is the engine's volume that stands for a host directory when the engine is remote.
func getVolumeName(s *backend.Sandbox, dir string) string {
	return s.StorageOwner + "-" + filepath.Base(dir)
}

func listPersistentVolumes(s *backend.Sandbox, depth backend.Depth) (names []string) {
	for _, dir := range s.HostDirs(depth)[len(s.HostDirs(backend.Instance)):] {
		if filepath.Base(dir) != backend.StateDir || !s.Private {
			names = append(names, getVolumeName(s, dir))
		}
	}
	return names
}

// buildMountArgs prefers --mount, which takes any path and fails if the source is
// missing. Only --volume can relabel.
func buildMountArgs(v config.Volume) []string {
	if v.Relabel != "" {
		access := "rw"
		if v.ReadOnly {
			access = "ro"
		}
		return []string{"--volume", v.Source + ":" + v.Target + ":" + access + "," + v.Relabel}
	}
	fields := []string{"type=bind", "source=" + v.Source, "target=" + v.Target}
	if v.IsNamed() {
		fields[0] = "type=volume"
	}
	if v.ReadOnly {
		fields = append(fields, "readonly")
	}
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{fields})
	return []string{"--mount", strings.TrimSuffix(line.String(), "\n")}
}

func buildLabelArgs(s *backend.Sandbox) []string {
	return []string{
		"--label", "berth=1", "--label", backend.FormatLabel + "=" + backend.Format, "--label", labelProfile + "=" + backend.LabelValue(s.Home.Profile),
		"--label", labelRoot + "=" + computeRootLabel(s.Home.Root), "--label", labelInstallation + "=" + s.Installation,
	}
}

func computeRootLabel(root string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(root)))[:16] }
