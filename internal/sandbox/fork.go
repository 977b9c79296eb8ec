package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/snapshot"
	"github.com/berth/berth/internal/wire"
)

// MaxForkCount bounds ForkMany, which holds a descriptor for each fork.
const MaxForkCount = 1000

// keyForwardEnv lists the variables that each caller passes on.
const keyForwardEnv = "terminal.docker_forward_env"

// ForkOptions are berth.ForkOptions, which documents them and converts to this type.
type ForkOptions struct {
	Snapshot   string
	Network    string
	Env        map[string]string
	ForwardEnv []string

	Labels, Annotations map[string]string
	TTL                 time.Duration
	OnExpiry            string
	AutoResume          bool
}

var errNoForkTask = wire.Errorf(wire.Invalid, "a fork needs a task id of its own")

// Fork creates and starts the sandbox of a new task from the named snapshot, or without one from this sandbox as it is.
// The client has not attached.
func (o Operations) Fork(ctx context.Context, task string, options ForkOptions) (*Client, error) {
	if task == "" {
		return nil, errNoForkTask
	}
	forks, err := o.createForks(ctx, []string{task}, options)
	if err != nil {
		return nil, err
	}
	return forks[0], nil
}

// ForkMany creates the tasks prefix-1 to prefix-count from one snapshot: all of them, or none. The clients have not attached.
func (o Operations) ForkMany(ctx context.Context, prefix string, count int, options ForkOptions) ([]*Client, error) {
	if prefix == "" {
		return nil, errNoForkTask
	}
	if count < 1 || count > MaxForkCount {
		return nil, wire.Errorf(wire.Invalid, "count is %d, and must be from 1 to %d", count, MaxForkCount)
	}
	tasks := make([]string, count)
	for index := range tasks {
		tasks[index] = fmt.Sprintf("%s-%d", prefix, index+1)
	}
	return o.createForks(ctx, tasks, options)
}

func (o Operations) createForks(ctx context.Context, tasks []string, options ForkOptions) ([]*Client, error) {
	parent := o.client
	profile, err := parent.resolver.getProfile()
	if err != nil {
		return nil, err
	}
	overrides, err := options.formatOverrides(profile.Config)
	if err != nil {
		return nil, err
	}
	if err := options.getUpdate().validateForNewSandbox(); err != nil {
		return nil, err
	}
	batch := &forkBatch{parent: o, options: options}
	clients := make([]*Client, len(tasks))
	for index, task := range tasks {
		if err := store.ValidateTask(task); err != nil {
			return nil, err
		}
		id := store.Identity{Home: parent.Identity.Home, BaseDir: parent.Identity.BaseDir, Task: task}
		// Every task in this directory has it in its identity.
		if profile.Config.Terminal.MountCwd || parent.hasProjectCopy() {
			id.Mount = parent.Identity.Mount
		}
		clients[index] = profile.NewClientOf(id)
		batch.forks = append(batch.forks, &pendingFork{client: clients[index]})
	}
	if err := batch.create(ctx, overrides); err != nil {
		return nil, err
	}
	return clients, nil
}

// formatOverrides validates the options that are settings, and returns them as text by key.
func (o ForkOptions) formatOverrides(profile *config.Config) (map[string]string, error) {
	options := Options{Network: o.Network, Env: o.Env}
	if len(o.ForwardEnv) > 0 {
		options.Settings = map[string]string{keyForwardEnv: encodeJSON(o.ForwardEnv)}
	}
	overrides, err := options.formatOverrides(profile)
	if err != nil {
		return nil, err
	}
	_, err = profile.With(config.FromFlag, overrides)
	return overrides, err
}

// checkForkNetwork rejects a network in overrides that is looser than the sandbox's, as it runs or as it is configured.
func (m *Machine) checkForkNetwork(overrides map[string]string) error {
	network, isOverridden := overrides[config.KeyNetwork]
	for _, current := range []string{m.Sandbox.Spec.Network, m.settings.Network()} {
		if isOverridden && config.RankNetworkPolicy(network) < config.RankNetworkPolicy(current) {
			return wire.Errorf(wire.Denied, "the sandbox's network is %s, and a fork cannot have the looser %s", current, network)
		}
	}
	return nil
}

// withForkSource runs copyFrom on the named snapshot, or with an empty name on a temporary one.
func (m *Machine) withForkSource(ctx context.Context, name string, copyFrom func(*snapshot.Snapshot) error) error {
	if m.getCapabilities().SharedAcrossMachines {
		return wire.Errorf(wire.Unsupported, "a fork could replace a sandbox that another machine shares; unset %s", config.KeyKubernetesShare)
	}
	m.Identity.ReservedSpace().Allocate() // a copy must not use it up
	if name != "" {
		source, err := m.findRestorableSnapshot(name)
		if err != nil {
			return err
		}
		return copyFrom(source)
	}
	source, err := m.saveSnapshot(ctx, "")
	if err != nil {
		return err
	}
	defer func() { _ = m.getCatalog().Delete(context.WithoutCancel(ctx), source) }() // or the next sweep does
	return copyFrom(source)
}

// copySnapshot gives the fork, which is in PhaseForking, the files of source.
// With mayCreate, a snapshot.ForkDriver also creates its instance meanwhile.
func (f *pendingFork) copySnapshot(ctx context.Context, source *snapshot.Snapshot, mayCreate bool) error {
	m := f.machine
	err := m.stageRestore(ctx, source.Dir)
	if err == nil {
		driver, _ := m.findSnapshotDriver() // stageRestore has found it
		if forkDriver, isForkDriver := driver.(snapshot.ForkDriver); isForkDriver && mayCreate {
			f.hasInstance = true
			err = m.commitAndCreate(ctx, forkDriver, source.Dir)
		} else {
			err = m.swapStagedFiles(ctx, source.Dir)
		}
	}
	m.Identity.ReservedSpace().ReleaseIfDiskLow()
	if err != nil {
		return fmt.Errorf("the fork was not created: %w", err)
	}
	if err := m.removeStagingFiles(ctx); err != nil {
		return err
	}
	m.Staging = store.StagingNone // which is saved when PhaseForking ends
	return nil
}

// commitAndCreate is swapStagedFiles and createInstance.
func (m *Machine) commitAndCreate(ctx context.Context, driver snapshot.ForkDriver, dir string) error {
	if err := fstree.CommitStagedDirs(string(m.getTmpfsArchive()), string(m.getCopyStore())); err != nil {
		return err
	}
	_, err := m.createInstanceWith(ctx, func() (backend.Losses, error) {
		return backend.Losses{}, driver.CommitAndCreate(ctx, &m.Sandbox, dir)
	})
	return err
}

// newForkMachine returns the machine of a fork's unsaved record, and reports which of the parent's mounts it has.
func (c *components) newForkMachine(parent *store.Record, source *snapshot.Snapshot, overrides map[string]string) (*Machine, error) {
	record := c.Identity.NewRecord(store.PhaseForking)
	record.Backend = parent.Backend
	record.Settings = parent.Settings
	record.AmbientKeys = parent.AmbientKeys
	record.ProfileNetwork = parent.ProfileNetwork
	record.Sandbox.Spec = parent.Sandbox.Spec
	record.Sandbox.Installation = parent.Sandbox.Installation
	record.Sandbox.Spec.Guards = nil // they are in the parent's store
	record.ReadOnlyProject = cmp.Or(parent.Sandbox.Spec.Project, parent.ReadOnlyProject)
	record.Bind(c.Identity)
	record.PinUniqueNames()
	if len(overrides) > 0 {
		record.Settings = mergeSettings(record.Settings, overrides)
	}
	readOnlyTargets, sharedTargets := makeOwnMountsReadOnly(record)
	if len(readOnlyTargets) > 0 {
		c.Notices.Add("mounts are not copied, so these are read-only in the fork: " + strings.Join(readOnlyTargets, ", "))
	}
	if len(sharedTargets) > 0 {
		c.Notices.Add("the profile's volumes are shared with the fork, as with any sandbox: " + strings.Join(sharedTargets, ", "))
	}
	adoptSnapshotImage(record, source)
	machine, err := c.newMachine(record)
	if err != nil {
		return nil, err
	}
	// The order of volumes follows from the settings. Any other change to them is for the first call to apply.
	volumes := record.Sandbox.Spec.Volumes
	desiredSpec, err := machine.buildDesiredSpec(false)
	isNew := func(volume config.Volume) bool { return !slices.Contains(volumes, volume) }
	if err == nil && len(desiredSpec.Volumes) == len(volumes) && !slices.ContainsFunc(desiredSpec.Volumes, isNew) {
		record.Sandbox.Spec.Volumes = desiredSpec.Volumes
	}
	network, hasNetwork := overrides[config.KeyNetwork]
	if !hasNetwork {
		return machine, nil
	}
	// The fork's first start must have the network already, since its services run then.
	record.ProfileNetwork = machine.profile.Config.Network()
	if network != record.Sandbox.Spec.Network {
		record.Sandbox.Spec.Network = network
		record.Sandbox.Spec.Allow = desiredSpec.Allow
	}
	return machine, err
}

// makeOwnMountsReadOnly rewrites the project and the volumes that only the parent was given.
// It returns their targets, and those of the profile's writable volumes.
func makeOwnMountsReadOnly(record *store.Record) (readOnlyTargets, sharedTargets []string) {
	spec := &record.Sandbox.Spec
	spec.Volumes = slices.Clone(spec.Volumes)
	var ownVolumes, readOnlyVolumes []string
	_ = json.Unmarshal([]byte(record.Settings[config.KeyVolumes]), &ownVolumes) // there may be none
	if spec.Project != "" {
		spec.Volumes = append(spec.Volumes, config.Volume{Source: spec.Project, Target: backend.Workspace})
		ownVolumes = append(ownVolumes, spec.Project+":"+backend.Workspace)
		spec.Project = ""
	}
	for i, volume := range spec.Volumes {
		switch text := volume.Source + ":" + volume.Target; {
		case volume.ReadOnly || volume.IsAgentMount(): // a login belongs to the profile, and the agent must be able to refresh it
		case hasSameTarget(ownVolumes, text):
			spec.Volumes[i].ReadOnly = true
			readOnlyTargets = append(readOnlyTargets, volume.Target)
			readOnlyVolumes = append(readOnlyVolumes, strings.TrimSuffix(text+":ro,"+volume.Relabel, ","))
		default:
			sharedTargets = append(sharedTargets, volume.Target)
		}
	}
	if len(readOnlyVolumes) > 0 {
		record.Settings = mergeSettings(record.Settings, map[string]string{config.KeyVolumes: encodeJSON(readOnlyVolumes)})
	}
	return readOnlyTargets, sharedTargets
}
