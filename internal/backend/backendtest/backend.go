package backendtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/snapshot"
	"github.com/berth/berth/internal/wire"
)

// fakeBackend is one client's view of an Engine. Each method is one step.
type fakeBackend struct{ *Engine }

var _ interface {
	backend.Sweeper
	backend.Resizer
	snapshot.Driver
} = fakeBackend{}

func getFilesPath(s *backend.Sandbox) string {
	return filepath.Join(s.PersistentDir, backend.WorkspaceDir, "files")
}

func readFile(path string) string {
	data, _ := os.ReadFile(path) // a missing file is empty
	return string(data)
}

func writeFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o600)
}

func (fakeBackend) Capabilities(backend.Spec) backend.Capabilities {
	return backend.Capabilities{Images: true, IdleStop: true}
}

func (b fakeBackend) ValidateSpec(context.Context, *backend.Sandbox) error {
	return b.runStep("validate", func() error { return nil })
}

func (c container) getStatus() backend.Status {
	return backend.Status{State: c.state, Ended: time.Unix(1, 0)}
}

func (b fakeBackend) Find(_ context.Context, s *backend.Sandbox) (status backend.Status, err error) {
	err = b.runStep("find", func() error {
		status = backend.Status{State: backend.Absent}
		if found, exists := b.containers[s.Name]; exists {
			status = found.getStatus()
		}
		return nil
	})
	return status, err
}

func (b fakeBackend) Create(_ context.Context, s *backend.Sandbox) (backend.Losses, error) {
	return backend.Losses{}, b.runStep("create", func() error {
		if _, exists := b.containers[s.Name]; exists {
			return fmt.Errorf("the container %s exists", s.Name)
		}
		b.containers[s.Name] = container{
			state: backend.Stopped, owner: s.Name, instanceID: s.InstanceID, packages: b.parkedPackages[s.InstanceID],
		}
		b.setState(s.Name, backend.Running)
		s.Limits = s.Spec.Limits
		return nil
	})
}

func (b fakeBackend) Start(_ context.Context, s *backend.Sandbox, _ backend.Status) (backend.Losses, error) {
	return backend.Losses{}, b.runStep("start", func() error {
		b.setState(s.Name, backend.Running)
		return nil
	})
}

func (b fakeBackend) Prepare(context.Context, *backend.Sandbox, backend.StartedGuest) (wire.BootRequest, error) {
	return wire.BootRequest{}, b.runStep("prepare", func() error { return nil })
}

func (b fakeBackend) Stop(_ context.Context, s *backend.Sandbox) error {
	return b.runStep("stop", func() error {
		b.setState(s.Name, backend.Stopped)
		return nil
	})
}

func (b fakeBackend) Remove(_ context.Context, s *backend.Sandbox, depth backend.Depth) error {
	return b.runStep("remove", func() error {
		b.setState(s.Name, backend.Absent)
		delete(b.parkedPackages, s.InstanceID)
		for _, dir := range s.HostDirs(depth) {
			if err := fstree.Remove(dir); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b fakeBackend) Resize(_ context.Context, s *backend.Sandbox) error {
	return b.runStep("resize", func() error {
		s.Limits = s.Spec.Limits
		return nil
	})
}

func (b fakeBackend) Park(_ context.Context, s *backend.Sandbox) error {
	return b.runStep("park", func() error {
		if existing, exists := b.containers[s.Name]; exists {
			b.parkedPackages[s.InstanceID] = existing.packages
		}
		b.setState(s.Name, backend.Absent)
		return nil
	})
}

func (fakeBackend) ListTmpfsDirs(*backend.Sandbox) []string { return nil }

func (b fakeBackend) ListContainers(context.Context) (infos []backend.ContainerInfo, err error) {
	err = b.runStep("list", func() error {
		for name, one := range b.containers {
			infos = append(infos, backend.ContainerInfo{Status: one.getStatus(), Name: name, Owner: one.owner, InstanceID: one.instanceID})
		}
		return nil
	})
	return infos, err
}

func (b fakeBackend) RemoveContainer(_ context.Context, info backend.ContainerInfo) error {
	return b.runStep("remove-container", func() error {
		b.parkedPackages[info.InstanceID] = b.containers[info.Name].packages
		b.setState(info.Name, backend.Absent)
		return nil
	})
}

func (fakeBackend) ListUnclaimed(context.Context, []string, []string) ([]backend.Problem, error) {
	return nil, nil
}

func (b fakeBackend) SaveSnapshot(_ context.Context, s *backend.Sandbox, dir string) error {
	return b.runStep("save-snapshot", func() error {
		packages := b.parkedPackages[s.InstanceID]
		if existing, exists := b.containers[s.Name]; exists {
			packages = existing.packages
		}
		if err := writeFile(filepath.Join(dir, "packages"), packages); err != nil {
			return err
		}
		return writeFile(filepath.Join(dir, "files"), readFile(getFilesPath(s)))
	})
}

func (b fakeBackend) StageRestore(_ context.Context, s *backend.Sandbox, dir string) error {
	return b.runStep("stage-restore", func() error {
		stagedDir, err := fstree.MakeStagedDir(filepath.Dir(getFilesPath(s)))
		if err != nil {
			return err
		}
		return writeFile(filepath.Join(stagedDir, "files"), readFile(filepath.Join(dir, "files")))
	})
}

func (b fakeBackend) CommitRestore(_ context.Context, s *backend.Sandbox, dir string) error {
	return b.runStep("commit-restore", func() error {
		b.setState(s.Name, backend.Absent)
		b.parkedPackages[s.InstanceID] = readFile(filepath.Join(dir, "packages"))
		return fstree.CommitStagedDirs(filepath.Dir(getFilesPath(s)))
	})
}

func (b fakeBackend) CleanRestore(_ context.Context, s *backend.Sandbox) error {
	return b.runStep("clean-restore", func() error { return fstree.RemoveStagingDirs(filepath.Dir(getFilesPath(s))) })
}

func (b fakeBackend) ReleaseSnapshot(context.Context, string) error {
	return b.runStep("release-snapshot", func() error { return nil })
}

// Dial connects to a guest that runs in this process, and answers only the lifecycle's calls.
func (b fakeBackend) Dial(_ context.Context, s *backend.Sandbox) (io.ReadWriteCloser, error) {
	hostEnd, guestEnd := net.Pipe()
	err := b.runStep("dial", func() error {
		if b.containers[s.Name].state != backend.Running {
			return errors.New("connection refused")
		}
		handlers := b.newGuestHandlers(s.Name)
		b.guestConns[s.Name] = append(b.guestConns[s.Name], wire.NewServer(guestEnd, func() wire.Handlers { return handlers }))
		return nil
	})
	if err != nil {
		_ = hostEnd.Close()
		return nil, err
	}
	return hostEnd, nil
}

func (b fakeBackend) newGuestHandlers(name string) wire.Handlers {
	handlers := wire.Handlers{}
	handleStep(b, handlers, wire.Hello, name, func(c *container, _ wire.HelloRequest) (wire.HelloResult, error) {
		return wire.HelloResult{Instance: strconv.Itoa(c.generation), Booted: c.isBooted, Features: wire.Features}, nil
	})
	handleStep(b, handlers, wire.Boot, name, func(c *container, _ wire.BootRequest) (wire.None, error) {
		c.isBooted = true
		return wire.None{}, nil
	})
	handleStep(b, handlers, wire.Activity, name, func(c *container, _ wire.ActivityRequest) (wire.ActivityResult, error) {
		return wire.ActivityResult{Busy: c.isBusy}, nil
	})
	handleStep(b, handlers, wire.Hold, name, func(c *container, request wire.HoldRequest) (wire.HoldResult, error) {
		if request.IfIdle && c.isBusy {
			return wire.HoldResult{}, wire.Errorf(wire.Conflict, "the sandbox is busy")
		}
		return wire.HoldResult{Booted: c.isBooted}, nil
	})
	b.addPauseHandlers(handlers, name)
	return handlers
}

// handleStep makes a guest's method a step, which runs on the named container.
func handleStep[Request, Result any](
	b fakeBackend, handlers wire.Handlers, method wire.Method[Request, Result], name string, handle func(*container, Request) (Result, error),
) {
	method.Handle(handlers, func(_ context.Context, request Request, _ *wire.Stream) (result Result, err error) {
		err = b.runStep(string(method), func() (err error) {
			b.updateContainer(name, func(c *container) { result, err = handle(c, request) })
			return err
		})
		return result, err
	})
}
