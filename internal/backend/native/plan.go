package native

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/statemask"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/idmap"
	"github.com/berth/berth/internal/wire"
)

// plan is all that decides what a sandbox sees.
type plan struct {
	sandbox *backend.Sandbox
	mapping idmap.Mapping
	cgroups cgroups
	// getHostEntries returns the result of listHostEntries, which runs once.
	getHostEntries func() ([]wire.Entry, error)
	// trees are the mounts of the directories that a snapshot holds, except for the guest's state.
	trees []wire.Entry
	// state are Berth's directories, which no mount may reveal. homes may be
	// revealed only by the user's own mounts.
	state, homes []string

	// image is nil unless the sandbox has one.
	image *imageState
	// isBuildStep leaves /workspace, the home directory, /tmp, /var/tmp and /run in the root tree.
	isBuildStep bool
	// extraEntries are mounted as they are, like the user's volumes.
	extraEntries []wire.Entry
}

func (b *Backend) newPlan(s *backend.Sandbox) plan {
	return plan{sandbox: s, mapping: newHostProgramMapping(), state: b.listStateDirs(), homes: listHomeDirs()}
}

// getHome returns HOME in the sandbox.
func (p plan) getHome() string {
	if p.image != nil {
		return p.image.Home
	}
	return home
}

// newHostProgramMapping returns the mapping of a sandbox without an image, whose one user is the caller. That user is never root:
// programs such as tar and npm would expect root to be able to give files away, and there is no one else to give them to.
func newHostProgramMapping() idmap.Mapping {
	const substituteID = 1000
	mapping := idmap.NewSingleMapping()
	mapping.InnerUID = cmp.Or(mapping.UID, substituteID)
	mapping.InnerGID = cmp.Or(mapping.GID, substituteID)
	return mapping
}

// validateVolumes rejects the mounts that cannot be made, or must not be.
func (p plan) validateVolumes() error {
	for _, v := range p.sandbox.Spec.Volumes {
		if v.IsNamed() {
			return config.Errorf(config.KeyVolumes, "%s is one of an engine's volumes, and the native backend has no engine; give a directory, such as ./%[1]s", v.Source)
		}
		_, err := filepath.EvalSymlinks(v.Source)
		switch {
		case err != nil:
			return config.Errorf(config.KeyVolumes, "cannot mount %s: %w", v.Source, err)
		case v.Target == "/etc" || v.Target == "/dev" || fstree.IsWithin(v.Target, "/proc") || fstree.IsWithin(v.Target, "/sys"):
			return config.Errorf(config.KeyVolumes, "the native backend cannot mount anything at %s", v.Target)
		case p.sandbox.Spec.Image == "" && p.lacksMountPoint(v):
			return config.Errorf(config.KeyVolumes, "%s does not exist, and cannot be made in this machine's read-only directories; choose a target such as /opt/%s", v.Target, filepath.Base(v.Target))
		}
	}
	return statemask.CheckVolumes(p.sandbox.Spec.Volumes, p.state)
}

// lacksMountPoint reports whether a volume's target must be created in a system directory.
func (p plan) lacksMountPoint(v config.Volume) bool {
	_, err := os.Stat(v.Target)
	return err != nil && slices.ContainsFunc(systemDirs, func(dir string) bool {
		_, err := os.Stat(dir)
		return err == nil && fstree.IsWithin(v.Target, dir)
	}) && !slices.ContainsFunc(p.sandbox.Spec.Volumes, func(outer config.Volume) bool {
		return outer != v && fstree.IsWithin(v.Target, outer.Target)
	})
}

// listOwnMounts returns Berth's own directories, with their sources on the host.
func (p plan) listOwnMounts() []wire.Entry {
	s := p.sandbox
	own := func(name string) wire.Entry {
		return wire.Entry{Kind: wire.Bind, Source: filepath.Join(s.Dir, name), Target: backend.GuestRoot + "/" + name, ReadOnly: name != backend.StateDir}
	}
	mounts := []wire.Entry{own(backend.BinDir), own(backend.RunDir)}
	if !s.Private {
		mounts = append(mounts, own(backend.StateDir))
	}
	return mounts
}

// buildLaunchRequest has the guest bind its socket from outside, so that no command can delete the way in.
func (p plan) buildLaunchRequest() (wire.Launch, error) {
	s := p.sandbox
	args := s.ServeArgs()
	if p.needsMemoryMonitor() {
		args = append(args, "--memory-limit-file", backend.GuestRoot+"/"+backend.BinDir+"/"+memoryLimitName)
	}
	hostEntries, err := p.getHostEntries()
	if err != nil {
		return wire.Launch{}, err
	}
	bundleMounts, err := p.writeSystemBundle()
	if err != nil {
		return wire.Launch{}, err
	}
	inRunDir := slices.Index(args, backend.GuestRoot+"/"+backend.RunDir+"/"+backend.SocketName)
	launch := wire.Launch{
		Args: slices.Delete(args, inRunDir-1, inRunDir+1), Socket: filepath.Join(s.Dir, backend.RunDir, backend.SocketName),
		Jail: p.buildJail(slices.Concat(hostEntries, bundleMounts)), Redirect: s.Spec.Network != config.NetworkNone,
	}
	if p.image == nil {
		return launch, nil
	}
	return launch, p.completeImageJail(launch.Jail)
}

// listHostEntries returns what the sandbox sees of the host: the system, the toolchains and the user's mounts, with their masks.
// Without an image, it sets the sandbox's driver state.
func (p plan) listHostEntries() (_ []wire.Entry, err error) {
	var system []wire.Entry
	var toolchains toolchainSet
	if p.image != nil {
		system = listImageSystemEntries()
	} else {
		if toolchains, err = resolveToolchains(p.sandbox); err != nil {
			return nil, err
		}
		system = listSystemEntries(p.mapping)
	}
	var selected []wire.Entry
	for _, v := range p.sandbox.Spec.Mounts(p.getHome()) {
		selected = append(selected,
			wire.Entry{Kind: wire.Bind, Source: v.Source, Target: resolveEntryLinks(v.Target, system), ReadOnly: v.ReadOnly})
	}
	// Berth's own mounts are never inside, or over, a directory of the user's.
	sources := sourceResolver{}
	visible := slices.DeleteFunc(slices.Concat(system, toolchains.entries), func(e wire.Entry) bool {
		return slices.ContainsFunc(selected, func(c wire.Entry) bool { return fstree.IsWithin(e.Target, c.Target) }) ||
			e.Optional && exposesHiddenDir(sources.resolve(e), p.state, p.homes)
	})
	return slices.Concat(visible, sources.listMasks(visible, slices.Concat(p.state, p.homes)), selected,
		sources.listMasks(selected, p.state)), nil
}

func (p plan) buildJail(hostEntries []wire.Entry) *wire.Jail {
	entries := slices.Concat(p.trees, p.listMemoryMounts(), p.listOwnMounts(), p.listCgroupMounts(), hostEntries, p.extraEntries)
	if link := p.sandbox.Spec.GetProjectLink(); link != "" {
		entries = append(entries, wire.Entry{Kind: wire.Symlink, Source: backend.Workspace, Target: link, Optional: true})
	}
	// A mount comes after those above it. At one path, the later in this list wins.
	slices.SortStableFunc(entries, func(a, b wire.Entry) int { return strings.Count(a.Target, "/") - strings.Count(b.Target, "/") })

	jail := &wire.Jail{Guest: backend.GuestPath, Hostname: hostname, Entries: entries, Cgroups: p.cgroups.tasks}
	jail.HostRoot = p.mapping.UID == 0
	jail.SharedTmpfsOptions = formatSharedTmpfsOptions(p.sandbox.Limits.MemoryMB)
	if !p.cgroups.enforcesLimit(config.KeyPIDs) {
		jail.Processes = p.sandbox.Limits.PIDs
	}
	return jail
}

// resolveEntryLinks resolves the links that Berth itself makes, such as /var/run.
func resolveEntryLinks(path string, entries []wire.Entry) string {
	for _, e := range entries {
		if e.Kind == wire.Symlink && fstree.IsWithin(path, e.Target) {
			dir := filepath.Dir(e.Target)
			if filepath.IsAbs(e.Source) {
				dir = "/"
			}
			return filepath.Join(dir, e.Source, strings.TrimPrefix(path, e.Target))
		}
	}
	return path
}
