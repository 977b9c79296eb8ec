// Package docker runs sandboxes in containers, through the docker or podman CLI.
package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backoff"
)

// socketTimeout is how long a started guest has to listen before the engine's
// exec is used in place of its socket.
const socketTimeout = 500 * time.Millisecond

// Backend implements backend.Backend.
type Backend struct {
	host backend.Host
	// engine is looked for only when it is needed, which a warm call is not.
	engine func() (engine, error)
}

// New returns the backend.
func New(host backend.Host) backend.Backend {
	return &Backend{host, sync.OnceValues(func() (engine, error) { return findEngine(host.Config) })}
}

// driverState is what Create learned.
type driverState struct {
	// Image is the one that the sandbox began with, and Source its name in the spec.
	Image  image  `json:"image"`
	Source string `json:"source,omitempty"`
	// Stale means that the sandbox was removed since, so that its next image may be another.
	Stale bool `json:"stale,omitempty"`
	// Layered means that a layer has been saved.
	Layered bool `json:"layered,omitempty"`
	Podman  bool `json:"podman,omitempty"`
	// Engine is the one that has its container and layers.
	Engine engineIdentity `json:"engine,omitzero"`
	// Starter is the user that the guest starts as.
	Starter string `json:"starter,omitempty"`
	// LimitsResized means that the limits were changed while the container ran. The sizes
	// of its files in memory did not follow, and podman forgets the change.
	LimitsResized bool `json:"outgrown,omitempty"`
	// Home is HOME in the sandbox.
	Home string `json:"home"`
	// RemoteEngine means that the engine cannot see this machine's files. The persistent
	// directories are then the engine's volumes.
	RemoteEngine bool `json:"blind,omitempty"`
	// Seeded means that the persistent directories have been given the image's files.
	Seeded bool `json:"seeded,omitempty"`
	// Masked lists the paths at which the container hides Berth's directories in a volume.
	Masked []string `json:"masked,omitempty"`
	// ConfiguresNetwork means that the container's guest sets up the network when it starts.
	ConfiguresNetwork bool `json:"configures_network,omitempty"`
}

// container is the output of inspect.
type container struct {
	ID      string
	Name    string
	Created time.Time
	State   struct {
		Status                string
		StartedAt, FinishedAt time.Time
		OOMKilled             bool
	}
	Config struct {
		Labels map[string]string
		Env    []string
	}
	HostConfig struct{ AutoRemove bool }
	Image      string
	Mounts     []mount
	// OCIRuntime is set only by podman.
	OCIRuntime string
}

type mount struct{ Destination string }

func (c container) hasNeverRun() bool {
	return c.State.StartedAt.IsZero() && slices.Contains([]string{"created", "configured", "initialized"}, c.State.Status)
}

func (c container) getStatus() backend.Status {
	status := backend.Status{State: backend.Stopped, ID: c.ID}
	switch c.State.Status {
	case "running", "restarting", "stopping":
		status.State = backend.Running
	case "paused":
		status.State = backend.Paused
	case "exited", "stopped":
		status.Ended, status.OutOfMemory = c.State.FinishedAt, c.State.OOMKilled
	}
	if c.hasNeverRun() {
		status.Ended = c.Created
	}
	return status
}

// listContainers lists Berth's containers that match a filter, by name.
func (e engine) listContainers(ctx context.Context, filter string) (map[string]container, error) {
	var failure error
	// A container removed between the two calls fails the second.
	for range 5 {
		listed, err := e.query(ctx, "ps", "--all", "--quiet", "--no-trunc", "--filter", "label=berth=1", "--filter", filter)
		ids := strings.Fields(string(listed))
		if err != nil || len(ids) == 0 {
			return nil, err
		}
		var found []container
		out, err := e.Output(ctx, operationTimeout, append([]string{"container", "inspect"}, ids...)...)
		failure = err
		if err != nil {
			continue
		}
		if err := json.Unmarshal(out, &found); err != nil {
			return nil, fmt.Errorf("%s inspect: %w", e.Name(), err)
		}
		byName := map[string]container{}
		for _, c := range found {
			byName[strings.TrimPrefix(c.Name, "/")] = c
		}
		return byName, nil
	}
	return nil, failure
}

// findContainer returns nil if the sandbox has no container.
func (b *Backend) findContainer(ctx context.Context, s *backend.Sandbox) (engine, *container, error) {
	e, err := b.engine()
	if err != nil {
		return e, nil, err
	}
	all, err := e.listContainers(ctx, "name=^/?"+s.Name+"$")
	if c, found := all[s.Name]; found {
		if err := backend.CheckFormat(s.Name, c.Config.Labels); err != nil {
			return e, nil, err
		}
		return e, &c, nil
	}
	if err == nil {
		err = e.checkEngineIdentity(ctx, s)
	}
	return e, nil, err
}

// Find implements backend.Backend.
func (b *Backend) Find(ctx context.Context, s *backend.Sandbox) (backend.Status, error) {
	e, c, err := b.findContainer(ctx, s)
	switch {
	case err != nil:
		return backend.Status{}, err
	case c == nil:
		return backend.Status{State: backend.Absent}, nil
	case c.Config.Labels[labelInstanceID] != s.InstanceID:
		return backend.Status{}, e.newForeignContainerError(s)
	}
	return c.getStatus(), nil
}

func (e engine) newForeignContainerError(s *backend.Sandbox) error {
	return fmt.Errorf("the container %s belongs to an earlier sandbox whose record is no longer in %s; restore that directory or sandbox_dir, or run `%s rm -f %s`",
		s.Name, s.Dir, e.Name(), s.Name)
}

// FindAll implements backend.BatchFinder.
func (b *Backend) FindAll(ctx context.Context, sandboxes []*backend.Sandbox) ([]backend.Status, error) {
	e, err := b.engine()
	if err != nil {
		return nil, err
	}
	all, err := e.listContainers(ctx, "label="+labelRoot+"="+e.rootLabel)
	if err != nil {
		return nil, err
	}
	statuses := slices.Repeat([]backend.Status{{State: backend.Absent}}, len(sandboxes))
	getEngineInfo := sync.OnceValues(func() (engineInfo, error) { return e.queryInfo(ctx) })
	for i, s := range sandboxes {
		if c, found := all[s.Name]; found {
			statuses[i] = c.getStatus()
		} else if identityErr := checkEngineIdentity(s, getEngineInfo); identityErr != nil {
			statuses[i], err = backend.Status{}, identityErr
		}
	}
	return statuses, err
}

// Start implements backend.Backend. A stopped sandbox gets this host's guest.
func (b *Backend) Start(ctx context.Context, s *backend.Sandbox, status backend.Status) (losses backend.Losses, err error) {
	e, err := b.engine()
	if err != nil {
		return losses, err
	}
	if status.State == backend.Paused {
		return losses, e.runCommand(ctx, "unpause", status.ID)
	}
	state, err := b.loadDriverState(ctx, s)
	if err != nil {
		return losses, err
	}
	p := plan{driverState: state, sandbox: s, stateDirs: b.getStateDirs()}
	if err := p.checkMasks(); err != nil {
		return losses, err
	}
	if state.LimitsResized || !slices.Equal(state.Masked, p.listMaskTargets()) {
		if err := b.Park(ctx, s); err != nil {
			return losses, err
		}
		return b.Create(ctx, s)
	}
	if err := b.installGuest(ctx, s, state); err != nil {
		return losses, err
	}
	return losses, b.startContainer(ctx, e, s, state)
}

func (b *Backend) startContainer(ctx context.Context, e engine, s *backend.Sandbox, state driverState) error {
	if state.RemoteEngine {
		if err := e.copyGuest(ctx, s, s.Name); err != nil {
			return err
		}
	}
	if err := e.runCommand(ctx, "start", s.Name); err != nil {
		return err
	}
	b.waitForSocket(ctx, s, state)
	return nil
}

func (b *Backend) usesSocket(state driverState) bool {
	return runtime.GOOS == "linux" && !state.RemoteEngine && b.host.Config.Terminal.Transport != "stdio"
}

func (b *Backend) waitForSocket(ctx context.Context, s *backend.Sandbox, state driverState) {
	if b.usesSocket(state) {
		s.WaitForSocket(ctx, socketTimeout)
	}
}

// Dial implements backend.Backend.
func (b *Backend) Dial(_ context.Context, s *backend.Sandbox) (io.ReadWriteCloser, error) {
	// A remote engine has put no socket on this machine, so the driver state is not needed.
	if b.usesSocket(driverState{}) {
		if conn, err := s.DialSocket(); err == nil {
			return conn, nil
		}
	}
	e, err := b.engine()
	if err != nil {
		return nil, err
	}
	return e.Pipe("exec", "--interactive", s.Name, backend.GuestPath, "relay", backend.GuestSocket)
}

// Stop implements backend.Backend.
func (b *Backend) Stop(ctx context.Context, s *backend.Sandbox) error {
	e, c, err := b.findContainer(ctx, s)
	if c == nil || c.getStatus().State == backend.Stopped {
		return err
	}
	if c.Config.Labels[labelInstanceID] != s.InstanceID {
		return e.newForeignContainerError(s)
	}
	if c.getStatus().State == backend.Paused { // or the guest could not save its shells
		if err := e.runCommand(ctx, "unpause", c.ID); err != nil {
			return err
		}
	}
	failure := e.runCommand(ctx, "stop", c.ID)
	if failure != nil { // it may have ended, and been removed, by itself
		if _, c, err = b.findContainer(ctx, s); err == nil && (c == nil || c.getStatus().State == backend.Stopped) {
			return nil
		}
	}
	return failure
}

// Remove implements backend.Backend.
func (b *Backend) Remove(ctx context.Context, s *backend.Sandbox, depth backend.Depth) error {
	state, err := backend.DecodeDriverState[driverState](s)
	if err != nil {
		return err
	}
	if err := b.removeContainer(ctx, s); err != nil {
		return err
	}
	e, _ := b.engine() // removeContainer has found it
	// A sandbox whose engine no longer exists can be removed. One that runs on another cannot.
	if conn, dialErr := s.DialSocket(); dialErr == nil {
		_ = conn.Close()
		if err := e.checkEngineIdentity(ctx, s); err != nil {
			return err
		}
	}
	if state.RemoteEngine {
		if err := e.removeVolumes(ctx, listPersistentVolumes(s, depth)); err != nil {
			return err
		}
	}
	if depth >= backend.GuestState && !s.Private {
		if err := e.removeSaved(ctx, s); err != nil {
			return err
		}
		state.Stale = true
		state.Layered = false
		state.Seeded = false
		if err := s.SetDriverState(state); err != nil {
			return err
		}
	}
	if err := b.removeDirs(ctx, e, s, s.HostDirs(depth)); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(s.Dir, backend.BinDir)) // removeDirs may have installed a guest
}

// removeSaved deletes the sandbox's layers, the tag on its image, and the volumes that stand for anonymous ones.
func (e engine) removeSaved(ctx context.Context, s *backend.Sandbox) error {
	var both errgroup.Group
	both.Go(func() error {
		if err := e.dropLayers(ctx, s.InstanceID, ""); err != nil {
			return err
		}
		return e.releaseBase(ctx, s.InstanceID)
	})
	both.Go(func() error {
		volumes, err := e.listNamedVolumes(ctx, s)
		if err != nil {
			return err
		}
		return e.removeVolumes(ctx, volumes)
	})
	return both.Wait()
}

// removeContainer takes a helper too, which may still be copying for a process
// that was killed. It waits out a removal that the engine began by itself.
func (b *Backend) removeContainer(ctx context.Context, s *backend.Sandbox) error {
	e, err := b.engine()
	if err != nil {
		return err
	}
	var failure error
	const maxAttempts = 10
	retry := backoff.Policy{Initial: 10 * time.Millisecond, Max: 5 * time.Second}
	for attempt := range retry.Attempts(ctx) {
		all, err := e.listContainers(ctx, "name=^/?"+s.Name+"("+helperSuffix+"|"+selfRemovingHelperSuffix+")?$")
		if c, found := all[s.Name]; found && c.Config.Labels[labelInstanceID] != s.InstanceID && !c.hasNeverRun() {
			delete(all, s.Name) // it holds the packages of another record's sandbox
		}
		if err = cmp.Or(err, backend.CheckFormat(s.Name, all[s.Name].Config.Labels)); len(all) == 0 || err != nil {
			return err
		}
		args := e.buildRemoveArgs()
		for _, c := range all {
			args = append(args, c.ID)
			if c.OCIRuntime != "" {
				args = append(args, "--time=0") // or podman would wait for it to stop
			}
		}
		if failure = e.runCommand(ctx, args...); failure == nil || attempt+1 == maxAttempts {
			break
		}
	}
	return failure
}
