// Package managed runs Modal sandboxes through the tool gateway of Hermes Agent, which holds the Modal account.
package managed

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/cloud"
	"github.com/berth/berth/internal/backend/remote"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/shellword"
)

const (
	// These bounds are the values that Hermes requests. The gateway documents none.
	maxLifetime    = time.Hour
	minIdleTimeout = 5 * time.Minute
	// markerPath holds the ID of the latest sandbox that had the disk, which shows whether the gateway restored the latest files.
	markerPath = "/.berth-sandbox-id"
)

// Service implements cloud.Service.
type Service struct{ backend.Host }

// machineRecord is a stored format. The gateway has no route that finds a sandbox.
type machineRecord struct {
	Format int `json:"format"`
	// LogicalKey selects the gateway's snapshot. It is random, because no route deletes the snapshot of a purged machine.
	LogicalKey string `json:"logical_key"`
	// ID is the latest sandbox. PreviousID is the one before, until the latest has been checked for its files.
	ID         string `json:"id,omitempty"`
	PreviousID string `json:"previous_id,omitempty"`
	IsChecked  bool   `json:"checked,omitempty"`
}

const recordName = "modal-managed.json"

func getRecordPath(machine cloud.Machine) string { return filepath.Join(machine.Dir, recordName) }

// HasMachine reports whether machine was created through the gateway.
func HasMachine(machine cloud.Machine) bool {
	_, err := os.Stat(getRecordPath(machine))
	return err == nil
}

func loadRecord(machine cloud.Machine) (machineRecord, error) {
	initial := machineRecord{Format: 1, LogicalKey: machine.Name + "-" + strings.ToLower(rand.Text()[:8])}
	return cloud.LoadRecord(machine, recordName, initial)
}

func (r machineRecord) save(machine cloud.Machine) error {
	return cloud.SaveRecord(machine, recordName, r)
}

// Limits implements cloud.Service.
func (Service) Limits(spec backend.Spec) (backend.Limits, error) {
	return spec.FilterEnforceableLimits(map[string]string{config.KeyPIDs: "modal has no such limit"})
}

// ValidateMachine implements cloud.Validator.
func (Service) ValidateMachine(machine cloud.Machine) error {
	if machine.Offline || len(machine.Domains)+len(machine.Blocks) > 0 {
		return config.Errorf(config.KeyNetwork, "modal_mode: managed cannot restrict the network; use modal_mode: direct")
	}
	return nil
}

func (s Service) findRunning(ctx context.Context, machine cloud.Machine) (record machineRecord, isRunning bool, err error) {
	if record, err = loadRecord(machine); err != nil || record.ID == "" {
		return record, false, err
	}
	_, err = client{s.Config}.runScript(ctx, record.ID, ":", "")
	if isSandboxNotFound(err) {
		return record, false, nil
	}
	return record, err == nil, err
}

// Find implements cloud.Service.
func (s Service) Find(ctx context.Context, machine cloud.Machine) (backend.Status, error) {
	switch record, isRunning, err := s.findRunning(ctx, machine); {
	case err != nil:
		return backend.Status{}, err
	case isRunning:
		return backend.Status{State: backend.Running, ID: record.ID}, nil
	case record.ID != "" && !machine.Disposable:
		return backend.Status{State: backend.Stopped, ID: record.ID}, nil
	}
	return backend.Status{State: backend.Absent}, nil
}

// Start implements cloud.Service. If the gateway has lost files it fails once, so that no caller takes older files for the latest.
func (s Service) Start(ctx context.Context, machine cloud.Machine) error {
	record, isRunning, err := s.findRunning(ctx, machine)
	if err == nil && !isRunning {
		err = s.createSandbox(ctx, machine, &record)
	}
	if err != nil || record.IsChecked {
		return err
	}
	script := fmt.Sprintf("cat %s 2>/dev/null; echo %s >>%[1]s", markerPath, shellword.Quote(record.ID))
	markers, err := client{s.Config}.runScript(ctx, record.ID, script, "")
	if err != nil {
		return err
	}
	record.IsChecked = true
	if err := record.save(machine); err != nil || machine.Disposable || strings.Contains(markers, record.PreviousID) {
		return err
	}
	return fmt.Errorf("the Modal gateway ended the sandbox %s without a snapshot, so what it wrote since it last started is lost; "+
		"the next call continues without that", record.PreviousID)
}

func (s Service) createSandbox(ctx context.Context, machine cloud.Machine, record *machineRecord) error {
	if err := s.ValidateMachine(machine); err != nil {
		return err
	}
	if err := record.save(machine); err != nil { // so that a killed caller's successor repeats the idempotency key
		return err
	}
	lifetime := min(time.Duration(s.Config.Terminal.Cloud.ModalLifetimeSeconds)*time.Second, maxLifetime)
	if lifetime < time.Minute {
		return config.Errorf(config.KeyModalLifetime, "%.0f must be 60 or more", lifetime.Seconds())
	}
	body := map[string]any{
		"image": machine.Image, "cwd": "/root", "logicalKey": record.LogicalKey, "persistentFilesystem": !machine.Disposable,
		"timeoutMs": lifetime.Milliseconds(), "idleTimeoutMs": max(cmp.Or(machine.Idle, lifetime), minIdleTimeout).Milliseconds(),
	}
	limits := machine.Limits
	for name, value := range map[string]float64{"cpu": limits.CPU, "memoryMiB": float64(limits.MemoryMB), "diskMiB": float64(limits.DiskMB)} {
		if value > 0 {
			body[name] = value
		}
	}
	_, _ = fmt.Fprintf(s.Progress, "berth: modal is preparing %s\n", machine.Image)
	var created struct{ ID string }
	call := request{method: http.MethodPost, idempotencyKey: record.LogicalKey + "-after-" + record.ID, body: body, result: &created}
	if err := (client{s.Config}).sendWithRetries(ctx, call); err != nil {
		return err
	}
	if created.ID == "" {
		return errors.New("the Modal gateway returned no sandbox id")
	}
	if record.IsChecked {
		record.PreviousID = record.ID
	}
	record.ID = created.ID
	record.IsChecked = false
	return record.save(machine)
}

func (s Service) terminateSandbox(ctx context.Context, machine cloud.Machine, shouldSnapshot bool) error {
	record, err := loadRecord(machine)
	if err != nil || record.ID == "" {
		return err
	}
	body := map[string]bool{"snapshotBeforeTerminate": shouldSnapshot}
	path := "/" + url.PathEscape(record.ID) + "/terminate"
	err = client{s.Config}.sendWithRetries(ctx, request{method: http.MethodPost, path: path, body: body})
	if isSandboxNotFound(err) {
		return nil
	}
	return err
}

// Stop implements cloud.Service.
func (s Service) Stop(ctx context.Context, machine cloud.Machine) error {
	return s.terminateSandbox(ctx, machine, true)
}

// Delete implements cloud.Service, except that the gateway keeps any earlier snapshot.
func (s Service) Delete(ctx context.Context, machine cloud.Machine) error {
	if err := s.terminateSandbox(ctx, machine, false); err != nil {
		return err
	}
	return os.RemoveAll(getRecordPath(machine))
}

// Shell implements cloud.Service.
func (s Service) Shell(_ context.Context, machine cloud.Machine) (remote.Shell, error) {
	record, err := loadRecord(machine)
	if err == nil && record.ID == "" {
		err = errors.New("the Modal gateway has no sandbox for this task")
	}
	return shell{client{s.Config}, record.ID}, err
}
