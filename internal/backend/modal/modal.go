// Package modal runs sandboxes on Modal. A sandbox there cannot be stopped, only
// ended, so a stopped machine is a snapshot of its files.
package modal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/cloud"
	"github.com/berth/berth/internal/backend/remote"
	"github.com/berth/berth/internal/config"
)

// maxLifetime is Modal's.
const maxLifetime = 24 * time.Hour

// service implements cloud.Service.
type service struct{ backend.Host }

// machineRecord lead from a machine to its files. They are written before the step that
// would lose the files without them.
type machineRecord struct {
	Format int    `json:"format"`
	App    string `json:"app"`
	// ID is the machine's latest sandbox, and Saved means that the last snapshot holds all that it wrote.
	ID    string `json:"id,omitempty"`
	Saved bool   `json:"saved,omitempty"`
	// Snapshots run from the oldest. Each is built on the one before, so all are kept.
	Snapshots []string `json:"snapshots,omitempty"`
}

const recordName = "modal.json"

func getRecordPath(m cloud.Machine) string { return filepath.Join(m.Dir, recordName) }

func (s service) readRecord(m cloud.Machine) (machineRecord, error) {
	return cloud.LoadRecord(m, recordName, machineRecord{Format: 1, App: s.Config.Terminal.Cloud.ModalApp})
}

func (n machineRecord) write(m cloud.Machine) error { return cloud.SaveRecord(m, recordName, n) }

func (n *machineRecord) addSnapshot(snapshot string) {
	if n.Saved = true; snapshot != "" && !slices.Contains(n.Snapshots, snapshot) {
		n.Snapshots = append(n.Snapshots, snapshot)
	}
}

// findRunning returns the machine's notes, and its running sandbox or "".
func (s service) findRunning(ctx context.Context, m cloud.Machine) (machineRecord, string, error) {
	n, err := s.readRecord(m)
	if err != nil {
		return n, "", err
	}
	found, err := s.call(ctx, Find, Request{App: n.App, Machine: m})
	return n, found.ID, err
}

func (s service) getLifetime() time.Duration {
	return time.Duration(s.Config.Terminal.Cloud.ModalLifetimeSeconds) * time.Second
}

// Limits implements cloud.Service.
func (service) Limits(spec backend.Spec) (backend.Limits, error) {
	const unsupportedReason = "modal has no such limit"
	return spec.FilterEnforceableLimits(map[string]string{config.KeyPIDs: unsupportedReason, config.KeyDisk: unsupportedReason})
}

// Find implements cloud.Service.
func (s service) Find(ctx context.Context, m cloud.Machine) (backend.Status, error) {
	switch n, running, err := s.findRunning(ctx, m); {
	case err != nil:
		return backend.Status{}, err
	case running != "":
		return backend.Status{State: backend.Running, ID: running}, nil
	case n.ID != "" && !m.Disposable:
		return backend.Status{State: backend.Stopped, ID: n.ID}, nil
	}
	return backend.Status{State: backend.Absent}, nil
}

// Start implements cloud.Service.
func (s service) Start(ctx context.Context, m cloud.Machine) error {
	n, running, err := s.findRunning(ctx, m)
	if err != nil {
		return err
	}
	if running == "" {
		if s.getLifetime() < time.Minute || s.getLifetime() > maxLifetime {
			return config.Errorf(config.KeyModalLifetime, "%.0f must be from 60 to %.0f", s.getLifetime().Seconds(), maxLifetime.Seconds())
		}
		if err := s.recoverFiles(ctx, m, &n); err != nil {
			return err
		}
		req := Request{App: n.App, Machine: m, Lifetime: s.getLifetime()}
		if len(n.Snapshots) > 0 {
			req.Snapshot = n.Snapshots[len(n.Snapshots)-1]
		} else {
			_, _ = fmt.Fprintf(s.Progress, "berth: modal is preparing %s\n", m.Image)
		}
		created, err := s.call(ctx, Create, req)
		if running = created.ID; err != nil {
			return err
		}
	}
	n.ID, n.Saved = running, false
	return n.write(m)
}

// recoverFiles fetches the files of a sandbox that Modal ended by itself. If they are
// lost, it fails once, so that no caller takes older files for the latest.
func (s service) recoverFiles(ctx context.Context, m cloud.Machine, n *machineRecord) error {
	if n.ID == "" || n.Saved || m.Disposable {
		return nil
	}
	last, err := s.call(ctx, ExitSnapshot, Request{ID: n.ID})
	if err != nil {
		return err
	}
	if n.addSnapshot(last.Snapshot); last.Snapshot == "" {
		err = fmt.Errorf("modal ended the sandbox %s and has no snapshot of it, so what it wrote since it last started is lost; the next call goes on without that", n.ID)
	}
	return cmp.Or(n.write(m), err)
}

// Stop implements cloud.Service.
func (s service) Stop(ctx context.Context, m cloud.Machine) error {
	n, running, err := s.findRunning(ctx, m)
	if err != nil || running == "" {
		return err
	}
	saved, err := s.call(ctx, Snapshot, Request{ID: running})
	if err != nil {
		return fmt.Errorf("the sandbox is left running, because its files cannot be saved: %w", err)
	}
	n.ID = running
	n.addSnapshot(saved.Snapshot)
	if err := n.write(m); err != nil {
		return err
	}
	_, err = s.call(ctx, Terminate, Request{ID: running})
	return err
}

// Delete implements cloud.Service.
func (s service) Delete(ctx context.Context, m cloud.Machine) error {
	n, running, err := s.findRunning(ctx, m)
	if err == nil && running != "" {
		_, err = s.call(ctx, Terminate, Request{ID: running})
	}
	if err != nil {
		return err
	}
	// With its state deleted the machine is Absent, whichever snapshots are left.
	if err := os.Remove(getRecordPath(m)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if id := cmp.Or(running, n.ID); id != "" && !m.Disposable {
		last, _ := s.call(ctx, ExitSnapshot, Request{ID: id})
		n.addSnapshot(last.Snapshot)
	}
	for _, snapshot := range slices.Backward(n.Snapshots) {
		if _, err := s.call(ctx, Discard, Request{Snapshot: snapshot}); err != nil {
			_, _ = fmt.Fprintf(s.Progress, "berth: the snapshot %s is left on modal: %v\n", snapshot, err)
		}
	}
	return nil
}

// Shell implements cloud.Service.
func (s service) Shell(_ context.Context, m cloud.Machine) (remote.Shell, error) {
	n, err := s.readRecord(m)
	if err != nil {
		return nil, err
	}
	tool, err := s.findCommand()
	tool.Args = append(tool.Args, "exec", n.App, m.Name)
	return remote.CommandShell{Command: tool}, err
}
