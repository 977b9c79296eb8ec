// Package daytona runs sandboxes on Daytona, through its REST API and its SSH access.
// Versions 0 and 2 of the API are separate platforms, and a sandbox exists on only one.
package daytona

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/cloud"
	"github.com/berth/berth/internal/config"
)

const (
	// stateTimeout is how long a change of state may take. It may build an image, or fetch an archived disk.
	stateTimeout = 20 * time.Minute
	// retryTimeout is how long a request may conflict with another change, and a recovery may leave the state at error.
	retryTimeout = 2 * time.Minute
	// defaultDiskMB is the most that Daytona gives without a raised quota.
	defaultDiskMB = 10 << 10
)

// New returns the backend.
func New(host backend.Host) backend.Backend { return cloud.New("daytona", host, service{host}) }

// service implements cloud.Service.
type service struct{ backend.Host }

// platform is what differs between the versions of the API.
type platform interface {
	call(ctx context.Context, method, path string, body, result any) error
	reportPreparing(cloud.Machine)
	// getSandbox reports a sandbox that does not exist as destroyed.
	getSandbox(context.Context, cloud.Machine) (sandbox, error)
	createSandbox(context.Context, cloud.Machine) error
	// getPath returns the sandbox's resource, below which its actions are.
	getPath(sandbox) string
	// checkPolicy reports whether a started sandbox enforces the machine's network policy. It fails if it never will.
	checkPolicy(context.Context, cloud.Machine, sandbox) (isEnforced bool, err error)
	grantLogin(ctx context.Context, m cloud.Machine, lifetime time.Duration) (login, error)
}

// selectPlatform returns the platform that an existing machine is on, and otherwise the configured one.
func (s service) selectPlatform(m cloud.Machine) (platform, error) {
	record, err := readRecord(m)
	if err != nil {
		return nil, err
	}
	v0URL, v2URL := s.getURLs()
	if record.URL != "" || v2URL != "" && !m.Used {
		return platformV2{client{s.Host, cmp.Or(v2URL, record.URL), v2URLVariable}}, nil
	}
	return platformV0{client{s.Host, v0URL, v0URLVariable}}, nil
}

// getURLs returns the base URL of each version. v2URL is empty unless version 2 is configured.
func (s service) getURLs() (v0URL, v2URL string) {
	v0URL, _ = s.Config.Lookup(v0URLVariable)
	v2URL, _ = s.Config.Lookup(v2URLVariable)
	if parsed, err := url.Parse(v0URL); err == nil && parsed.Hostname() == v2Host {
		return defaultURL, cmp.Or(v2URL, v0URL)
	}
	return cmp.Or(v0URL, defaultURL), v2URL
}

// sandbox is what the API says of one, in the terms of version 0.
type sandbox struct {
	firewall
	ID          string
	State       string
	ErrorReason string
	Recoverable bool
	Labels      map[string]string
	// AutoDestroyAt is set if the sandbox has a time to live, which an organisation may impose.
	AutoDestroyAt string
}

// The states that Berth acts on.
const (
	started     = "started"
	stopped     = "stopped"
	paused      = "paused"
	archived    = "archived"
	destroying  = "destroying"
	destroyed   = "destroyed"
	failed      = "error"
	buildFailed = "build_failed"
)

func (sb sandbox) newFailureError() error {
	if sb.State != failed && sb.State != buildFailed {
		return nil
	}
	return fmt.Errorf("daytona reports the state %s: %.300s", sb.State, cmp.Or(sb.ErrorReason, "it gives no reason"))
}

func formatDockerfile(m cloud.Machine) string {
	return fmt.Sprintf("FROM %s\nUSER root\nENTRYPOINT [\"sleep\", \"%d\"]\n", m.Image, math.MaxInt32)
}

// Limits implements cloud.Service. Daytona always has limits, in whole cores and GiB.
func (service) Limits(spec backend.Spec) (backend.Limits, error) {
	l, err := spec.FilterEnforceableLimits(map[string]string{config.KeyPIDs: "daytona has no such limit"})
	if !slices.Contains(spec.ExplicitKeys, config.KeyDisk) {
		l.DiskMB = defaultDiskMB
	}
	checkWhole := func(key string, value, unit float64, hint string) error {
		if value > 0 && math.Mod(value, unit) == 0 {
			return nil
		}
		return config.Errorf(key, "%v cannot be enforced: daytona takes %s", value, hint)
	}
	return l, cmp.Or(err, checkWhole(config.KeyCPU, l.CPU, 1, "whole cores, from 1"),
		checkWhole(config.KeyMemory, float64(l.MemoryMB), 1024, "whole GiB, from 1g"), checkWhole(config.KeyDisk, float64(l.DiskMB), 1024,
			"whole GiB, from 1g"))
}

// ValidateMachine implements cloud.Validator.
func (s service) ValidateMachine(m cloud.Machine) error {
	for _, block := range m.Blocks {
		if strings.Contains(block, ":") {
			return config.Errorf(config.KeyNetworkAllow, "daytona takes only IPv4 addresses; leave out %s", block)
		}
	}
	if _, v2URL := s.getURLs(); v2URL == "" && len(m.Blocks) > maxV0Blocks {
		return config.Errorf(config.KeyNetworkAllow, "daytona takes at most %d addresses and CIDR blocks, and the list has %d; "+
			"merge some, or list domains", maxV0Blocks, len(m.Blocks))
	}
	return nil
}

// getOwnSandbox fails for a sandbox without Berth's label.
func getOwnSandbox(ctx context.Context, api platform, m cloud.Machine) (sandbox, error) {
	sb, err := api.getSandbox(ctx, m)
	if err == nil && sb.State != destroyed && sb.Labels["berth"] != "1" {
		err = fmt.Errorf("daytona's sandbox %s was not created by Berth, which will not modify it", m.Name)
	}
	return sb, err
}

func (s service) getSandbox(ctx context.Context, m cloud.Machine) (sandbox, error) {
	api, err := s.selectPlatform(m)
	if err != nil {
		return sandbox{}, err
	}
	return getOwnSandbox(ctx, api, m)
}

// Find implements cloud.Service.
func (s service) Find(ctx context.Context, m cloud.Machine) (backend.Status, error) {
	sb, err := s.getSandbox(ctx, m)
	switch sb.State {
	case destroyed, destroying:
		return backend.Status{State: backend.Absent}, err
	case started:
		return backend.Status{State: backend.Running, ID: sb.ID}, err
	}
	return backend.Status{State: backend.Stopped, ID: sb.ID}, err
}

// HasExpiry implements cloud.Expirer.
func (s service) HasExpiry(ctx context.Context, m cloud.Machine) (bool, error) {
	sb, err := s.getSandbox(ctx, m)
	return sb.AutoDestroyAt != "", err
}

// Start implements cloud.Service.
func (s service) Start(ctx context.Context, m cloud.Machine) error {
	t, err := s.newTransition(m)
	if err != nil {
		return err
	}
	_, isV2 := t.api.(platformV2)
	hasReported := false
	var last sandbox
	err = t.run(ctx, func(sb sandbox) (bool, error) {
		last = sb
		switch sb.State {
		case destroyed:
			s.removeAccessFile(m)
			return false, t.requestOnce("create", func() error { return t.api.createSandbox(ctx, m) })
		case stopped, paused, archived:
			return false, t.postAction(ctx, sb, "/start")
		case started:
			return t.api.checkPolicy(ctx, m, sb)
		case "pending_build", "building_snapshot", "pulling_snapshot":
			if !hasReported {
				t.api.reportPreparing(m)
			}
			hasReported = true
		}
		return false, t.recoverOrFail(ctx, sb, "/recover")
	})
	if err == nil && last.AutoDestroyAt != "" && !m.Disposable {
		_, _ = fmt.Fprintf(s.Progress, "berth: daytona will destroy this sandbox at %.40s; before then, `berth stop` copies its files "+
			"to this machine, or `berth recreate` moves them to a new one\n", last.AutoDestroyAt)
	}
	if err == nil && isV2 {
		return s.waitForSSH(ctx, m)
	}
	return err
}

// Stop implements cloud.Service.
func (s service) Stop(ctx context.Context, m cloud.Machine) error {
	t, err := s.newTransition(m)
	if err != nil {
		return err
	}
	return t.run(ctx, func(sb sandbox) (bool, error) {
		switch sb.State {
		case started:
			return false, t.postAction(ctx, sb, "/stop")
		case stopped, paused, archived, "archiving", destroyed:
			return true, nil
		}
		return false, t.recoverOrFail(ctx, sb, "/recover?skipStart=true")
	})
}

// Delete implements cloud.Service.
func (s service) Delete(ctx context.Context, m cloud.Machine) error {
	s.removeAccessFile(m)
	t, err := s.newTransition(m)
	if err != nil {
		return err
	}
	err = t.run(ctx, func(sb sandbox) (bool, error) {
		if sb.State == destroyed || sb.State == destroying {
			return sb.State == destroyed, nil
		}
		err := t.requestOnce("delete", func() error { return t.api.call(ctx, http.MethodDelete, t.api.getPath(sb), nil, nil) })
		if isAPIStatus(err, http.StatusNotFound) {
			return true, nil
		}
		return false, err
	})
	if err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(m.Dir, getRecordName(m)))
}
