package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	sdk "github.com/modal-labs/modal-client/go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth/berth/internal/backend/modal"
)

const (
	lookupTimeout   = 30 * time.Second
	snapshotTimeout = 10 * time.Minute
	// operationTimeout covers the build of an image.
	operationTimeout = 30 * time.Minute
	// A sandbox reserves Modal's minimum, since it pays for the larger of what it reserves and uses.
	minCPU, minMemoryMiB = 0.125, 128
)

// lookupError is a failure of the first call, where the SDK reports missing credentials with no type.
type lookupError struct{ error }

func (e lookupError) Unwrap() error { return e.error }

func isNotFound(err error) bool {
	return errors.As(err, new(sdk.NotFoundError)) || status.Code(err) == codes.NotFound
}

// findSandbox returns nil if no sandbox of that name runs.
func findSandbox(ctx context.Context, client *sdk.Client, app, name string) (*sdk.Sandbox, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	sandbox, err := client.Sandboxes.FromName(ctx, app, name, nil)
	switch {
	case err == nil || isNotFound(err):
		return sandbox, nil
	case ctx.Err() != nil:
		return nil, status.Errorf(codes.Unavailable, "Modal did not respond within %v", lookupTimeout)
	}
	return nil, lookupError{err}
}

func handleRequest(ctx context.Context, client *sdk.Client, verb string, req modal.Request) (reply modal.Reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	var sandbox *sdk.Sandbox
	if req.ID != "" {
		if sandbox, err = client.Sandboxes.FromID(ctx, req.ID, nil); err != nil {
			return reply, err
		}
	}
	var image *sdk.Image
	switch verb {
	case modal.Find:
		sandbox, err = findSandbox(ctx, client, req.App, req.Machine.Name)
	case modal.Create:
		sandbox, err = createSandbox(ctx, client, req)
	case modal.Snapshot:
		image, err = sandbox.SnapshotFilesystem(ctx, &sdk.SandboxSnapshotFilesystemParams{Timeout: snapshotTimeout, TTL: sdk.NoExpiryTTL})
	case modal.ExitSnapshot:
		image, err = getExitSnapshot(ctx, client, sandbox)
	case modal.Terminate:
		if _, err = sandbox.Terminate(ctx, &sdk.SandboxTerminateParams{Wait: true}); isNotFound(err) {
			err = nil
		}
	case modal.Discard:
		if err = client.Images.Delete(ctx, req.Snapshot, nil); isNotFound(err) {
			err = nil
		}
	default:
		err = fmt.Errorf("unknown verb %q", verb)
	}
	if sandbox != nil {
		reply.ID = sandbox.SandboxID
	}
	if image != nil {
		reply.Snapshot = image.ImageID
	}
	return reply, err
}

// getExitSnapshot returns nil if Modal has none and never will.
func getExitSnapshot(ctx context.Context, client *sdk.Client, sandbox *sdk.Sandbox) (*sdk.Image, error) {
	image, err := sandbox.ExperimentalGetExitSnapshot(ctx, &sdk.SandboxExperimentalGetExitSnapshotParams{Timeout: new(snapshotTimeout)})
	if err == nil {
		image, err = client.Images.FromID(ctx, image.ImageID, nil) // it may have expired
	}
	if isNotFound(err) || errors.As(err, new(sdk.SnapshotCreationError)) || errors.As(err, new(sdk.InvalidError)) {
		return nil, nil
	}
	return image, err
}

// newOutboundPolicy allows only domains and blocks. It is nil if both are empty. Modal rejects a route without entries.
func newOutboundPolicy(domains, blocks []string) *sdk.OutboundPolicy {
	var routes []sdk.OutboundRoute
	if len(domains) > 0 {
		routes = append(routes, sdk.OutboundRouteTLS{Domains: domains})
	}
	if len(blocks) > 0 {
		routes = append(routes, sdk.OutboundRouteIP{CIDRs: blocks})
	}
	if routes == nil {
		return nil
	}
	return &sdk.OutboundPolicy{Routes: append(routes, sdk.OutboundRouteAny{Redirect: sdk.OutboundBlock{}})}
}

func createSandbox(ctx context.Context, client *sdk.Client, req modal.Request) (*sdk.Sandbox, error) {
	app, err := client.Apps.FromName(ctx, req.App, &sdk.AppFromNameParams{CreateIfMissing: true})
	if err != nil {
		return nil, err
	}
	m := req.Machine
	image := client.Images.FromRegistry(m.Image, nil).DockerfileCommands([]string{"ENTRYPOINT []"}, nil)
	if req.Snapshot != "" {
		if image, err = client.Images.FromID(ctx, req.Snapshot, nil); isNotFound(err) {
			return nil, fmt.Errorf("the snapshot %s with the sandbox's files is no longer on Modal; `berth reset --purge` starts empty",
				req.Snapshot)
		} else if err != nil {
			return nil, err
		}
	}
	params := &sdk.SandboxCreateParams{
		Name: m.Name, Tags: m.Labels, Command: []string{"sleep", strconv.Itoa(math.MaxInt32)}, Timeout: req.Lifetime, IdleTimeout: m.Idle,
		CPU: min(m.Limits.CPU, minCPU), CPULimit: m.Limits.CPU, MemoryMiB: min(m.Limits.MemoryMB, minMemoryMiB),
		MemoryLimitMiB: m.Limits.MemoryMB,
		BlockNetwork:   m.Offline, ExperimentalOptions: map[string]any{"enable_exit_snapshot": !m.Disposable},
	}
	params.OutboundPolicy = newOutboundPolicy(m.Domains, m.Blocks)
	sandbox, err := client.Sandboxes.Create(ctx, app, image, params)
	if errors.As(err, new(sdk.AlreadyExistsError)) { // an earlier request got through
		return client.Sandboxes.FromName(ctx, req.App, m.Name, nil)
	}
	return sandbox, err
}
