package singularity

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/subprocess"
)

const (
	home = "/root"
	// overlayDir holds what the sandbox has changed in its image.
	overlayDir = "overlay"
	// temporaryDir holds what lasts only until the next start, such as /tmp.
	temporaryDir = "passing"
)

// plan is all that decides a container's arguments.
type plan struct {
	driverState
	sandbox *backend.Sandbox
	command subprocess.Command
	asRoot  bool
	// stateDirs are Berth's directories on the host, and masks are the mounts that hide them in volumes.
	stateDirs []string
	masks     []config.Volume
}

func checkSpec(spec backend.Spec) error {
	refuse := func(key, reason string) error {
		return config.Errorf(key, "the singularity backend %s; unset it", reason)
	}
	switch {
	case len(spec.ExtraArgs) > 0:
		return refuse(config.KeyExtraArgs, "takes singularity_extra_args")
	case spec.KeepEntrypoint:
		return refuse(config.KeyKeepEntrypoint, "runs no ENTRYPOINT")
	}
	for _, v := range spec.Volumes {
		if v.IsNamed() {
			return config.Errorf(config.KeyVolumes, "the singularity backend has no named volumes; give %s as a path", v.Source)
		}
		if _, err := os.Stat(v.Source); err != nil {
			return config.Errorf(config.KeyVolumes, "%w", err)
		}
	}
	return nil
}

// buildExecArgs starts the arguments of any container: the user is root in it, and it has
// none of this machine's directories, not even those that the site binds for everyone.
func (p plan) buildExecArgs() []string {
	args := []string{"--silent", "--nocolor", "exec", "--containall", "--no-init", "--no-eval", "--no-mount", "hostfs,cwd", "--pwd", "/"}
	switch {
	case p.asRoot:
		return append(args, "--userns")
	case p.command.Name() == "apptainer": // whose fakeroot command would take the guest's place as PID 1
		args = append(args, "--ignore-fakeroot-command")
	}
	return append(args, "--fakeroot")
}

func buildLimitArgs(l backend.Limits) (args []string) {
	if l.CPU > 0 {
		args = append(args, "--cpus", strconv.FormatFloat(l.CPU, 'f', -1, 64))
	}
	if memory := fmt.Sprintf("%dM", l.MemoryMB); l.MemoryMB > 0 {
		args = append(args, "--memory", memory, "--memory-swap", memory)
	}
	if l.PIDs > 0 {
		args = append(args, "--pids-limit", strconv.Itoa(l.PIDs))
	}
	return args
}

// listPersistentVolumes are the host's directories for /workspace and the home.
func (p plan) listPersistentVolumes() []config.Volume {
	dir := p.sandbox.PersistentDir
	if p.sandbox.Spec.InMemory {
		dir = filepath.Join(p.sandbox.Dir, temporaryDir)
	}
	return []config.Volume{
		{Source: filepath.Join(dir, backend.WorkspaceDir), Target: backend.Workspace}, {Source: filepath.Join(dir, backend.HomeDir), Target: home},
	}
}

// listVolumes returns the mounts that hold the user's files.
func (p plan) listVolumes() []config.Volume {
	spec := p.sandbox.Spec
	return append(slices.DeleteFunc(p.listPersistentVolumes(), func(v config.Volume) bool { return spec.HasMountAt(v.Target) }),
		spec.Mounts(home)...)
}

// buildArgs end with the guest's path.
func (p plan) buildArgs() []string {
	s := p.sandbox
	args := slices.Concat(p.buildExecArgs(), buildLimitArgs(s.Limits), []string{
		"--no-privs", "--add-caps", p.formatCapabilities(),
		// These paths are relative to the sandbox's directory, since the options take no colon or comma.
		"--overlay", overlayDir, "--workdir", temporaryDir, "--scratch", backend.GuestScratch, "--no-mount", "home",
	})
	networkArgs, _ := p.buildNetworkArgs()
	args = append(args, networkArgs...)
	var mounts []config.Volume
	if p.asRoot { // the kernel would let the machine's own root write these, even with no capability
		args = append(args, "--no-mount", "sys")
		for _, path := range []string{"/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/sys/devices/system"} {
			if _, err := os.Stat(path); err == nil {
				mounts = append(mounts, config.Volume{Source: path, Target: path, ReadOnly: true})
			}
		}
	}
	for _, name := range []string{backend.BinDir, backend.RunDir, backend.StateDir} {
		mounts = append(mounts, config.Volume{Source: filepath.Join(s.Dir, name), Target: backend.GuestRoot + "/" + name, ReadOnly: name == backend.BinDir})
	}
	mounts = slices.Concat(mounts, p.listVolumes(), p.masks)
	// The runtime mounts in the order given, and an outer mount would hide an inner one.
	slices.SortStableFunc(mounts, func(a, b config.Volume) int { return len(a.Target) - len(b.Target) })
	return slices.Concat(args, buildMountArgs(mounts...), p.listExtraArgs(), []string{p.Image, backend.GuestPath})
}

func buildMountArgs(mounts ...config.Volume) (args []string) {
	for _, v := range mounts {
		fields := []string{"type=bind", "source=" + v.Source, "destination=" + v.Target}
		if v.ReadOnly {
			fields = append(fields, "ro")
		}
		var line strings.Builder
		_ = csv.NewWriter(&line).WriteAll([][]string{fields})
		args = append(args, "--mount", strings.TrimSuffix(line.String(), "\n"))
	}
	return args
}

// buildEnvironment leaves out the variables by which the runtime would take further
// mounts and options, or pass values on to the container.
func buildEnvironment() (env []string) {
	for _, name := range []string{
		"PATH", "HOME", "USER", "TMPDIR", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS",
		"APPTAINER_CONFIGDIR", "APPTAINER_TMPDIR", "SINGULARITY_CONFIGDIR", "SINGULARITY_TMPDIR",
	} {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	return env
}
