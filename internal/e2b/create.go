package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/e2b/template"
	"github.com/berth/berth/internal/idmap"
	"github.com/berth/berth/internal/manager"
)

// preparationTimeout bounds the wait for a shipped template. The SDKs give up after 60 seconds by default,
// and so show the reason; with a longer timeout, they repeat the request.
const preparationTimeout = 50 * time.Second

// createRequest is the body of both versions of the route.
type createRequest struct {
	TemplateID      string            `json:"templateID"`
	Timeout         *int32            `json:"timeout"`
	CPUCount        int               `json:"cpuCount"`
	MemoryMB        int               `json:"memoryMB"`
	Metadata        map[string]string `json:"metadata"`
	EnvVars         map[string]string `json:"envVars"`
	AutoPause       bool              `json:"autoPause"`
	AutoPauseMemory *bool             `json:"autoPauseMemory"`
	AutoResume      struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	AllowInternetAccess *bool         `json:"allow_internet_access"`
	Network             networkConfig `json:"network"`

	// Secure has no effect, as on E2B: every sandbox requires its token.
	Secure bool `json:"secure"`
	// MCP has no effect here, since the SDK starts the gateway with a command.
	MCP map[string]any `json:"mcp"`

	// These are rejected.
	PausedRetentionSeconds *int64         `json:"pausedRetentionSeconds"`
	IAM                    map[string]any `json:"iam"`
	VolumeMounts           []any          `json:"volumeMounts"`
}

var errPausedRetention = newUnsupportedError("pausedRetentionSeconds", "a paused sandbox stays until it is killed")

func (r createRequest) validate() error {
	switch {
	case r.TemplateID == "":
		return newInvalidError("templateID is required")
	case r.CPUCount < 0 || r.MemoryMB < 0:
		return newInvalidError("cpuCount and memoryMB cannot be negative, and are %v and %v", r.CPUCount, r.MemoryMB)
	case len(r.VolumeMounts) > 0:
		return newUnsupportedError("volumeMounts", "mount a host directory in every sandbox with terminal.docker_volumes")
	case len(r.IAM) > 0:
		return newUnsupportedError("iam", "pass a credential with terminal.secrets")
	case r.PausedRetentionSeconds != nil:
		return errPausedRetention
	case r.AutoResume.Enabled && isFalse(r.AutoPauseMemory):
		return newInvalidError("autoResume cannot be combined with autoPauseMemory: false")
	}
	return nil
}

func isFalse(value *bool) bool { return value != nil && !*value }

// parseTimeout converts seconds to a TTL. If it is nil, the version of r's route selects the default.
func parseTimeout(r *http.Request, seconds *int32) (time.Duration, error) {
	switch {
	case seconds == nil && strings.HasPrefix(r.URL.Path, "/v2/"):
		return defaultTimeoutV2, nil
	case seconds == nil:
		return defaultTimeoutV1, nil
	case *seconds < 0:
		return 0, newInvalidError("timeout is %d, and cannot be negative", *seconds)
	}
	// To Berth, a TTL of zero means none.
	return min(max(time.Duration(*seconds)*time.Second, time.Millisecond), berth.MaxTTL), nil
}

func (h *Handler) createSandbox(w http.ResponseWriter, r *http.Request) error {
	var request createRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	state, err := h.newState(r, request)
	if err != nil {
		return err
	}
	id := newID()
	// The key determines the ID, so the sandbox itself is the record of the request, also after a restart.
	idempotencyKey := r.Header.Get("Idempotency-Key")
	if idempotencyKey != "" {
		id = computeMAC(h.options.Key, "sandbox:"+idempotencyKey)[:idLength]
		canonicalRequest, _ := json.Marshal(request) // it was decoded from JSON
		state.RequestMAC = computeMAC(h.options.Key, "request:"+string(canonicalRequest))
	}
	defer h.locks.Lock(getAddress(id))()
	if idempotencyKey != "" {
		if err := h.replayCreation(w, r, id, state.RequestMAC); !errors.Is(err, berth.ErrNoSandbox) {
			return err
		}
	}
	if err := h.createFromTemplate(r.Context(), id, request, &state); err != nil {
		return err
	}
	if err := h.completeOrRemove(r.Context(), id, state); err != nil {
		return err
	}
	writeJSON(w, http.StatusCreated, h.newConnectionInfo(id, state))
	return nil
}

// newState validates request, and returns the part of the state that does not depend on the template.
func (h *Handler) newState(r *http.Request, request createRequest) (sandboxState, error) {
	state := sandboxState{
		Network: request.Network, AllowInternetAccess: request.AllowInternetAccess, AutoResume: request.AutoResume.Enabled,
		RebootsAfterExpiry: request.AutoPause && isFalse(request.AutoPauseMemory), SearchPath: request.EnvVars["PATH"],
	}.forNewSandbox()
	err := request.validate()
	if err != nil {
		return state, err
	}
	if state.Timeout, err = parseTimeout(r, request.Timeout); err != nil {
		return state, err
	}
	return state, h.validateNetwork(state)
}

// replayCreation responds for the sandbox that an earlier request with the same Idempotency-Key has created.
func (h *Handler) replayCreation(w http.ResponseWriter, r *http.Request, id, requestMAC string) error {
	target, err := h.acquireSandbox(id)
	if err != nil {
		return err
	}
	defer target.release()
	if target.state.RequestMAC != requestMAC {
		return &apiError{
			Code: http.StatusConflict, Kind: "idempotency_request_mismatch", Message: "the Idempotency-Key was used for a different request",
		}
	}
	if !target.isPaused() { // the server may have been killed during the earlier request
		if err := h.prepareSandbox(r.Context(), target.client, target.state); err != nil {
			return err
		}
	}
	writeJSON(w, http.StatusCreated, h.newConnectionInfo(id, target.state))
	return nil
}

// createFromTemplate creates the sandbox, and adds the template's part to state.
func (h *Handler) createFromTemplate(ctx context.Context, id string, request createRequest, state *sandboxState) error {
	resolveCtx, cancel := context.WithTimeout(ctx, preparationTimeout)
	defer cancel()
	source, err := h.templates.Resolve(resolveCtx, request.TemplateID)
	if errors.Is(err, berth.ErrNotFound) {
		if snapshotErr := h.createFromBerthSnapshot(ctx, id, request, state); !errors.Is(snapshotErr, berth.ErrNoSandbox) {
			return snapshotErr
		}
	}
	if err != nil {
		return err
	}
	profile, err := h.manager.LoadSettings()
	if err != nil {
		return err
	}
	if !profile.Terminal.PersistAcrossProcesses {
		return newInvalidError("an E2B sandbox outlasts its client, so terminal.docker_persist_across_processes must be true")
	}
	if runtime.GOOS == "linux" && !idmap.DetectMapping().HasSubordinateIDs() {
		h.warnOnce("you have no subordinate ids, so on native every E2B command runs as the sandbox's root, whatever its user; " +
			"`berth doctor` says how to add them")
	}
	source.CPUCount = cmp.Or(request.CPUCount, source.CPUCount)
	source.MemoryMB = cmp.Or(request.MemoryMB, source.MemoryMB)
	state.applyTemplate(source, berth.Limits{CPU: profile.Terminal.CPU, MemoryMB: profile.Terminal.MemoryMB, DiskMB: profile.Terminal.DiskMB})
	sandboxRequest := manager.SandboxRequest{
		Task: id, Image: source.Image, Env: buildEnv(id, *state, request.EnvVars), CPU: float64(source.CPUCount),
		MemoryMB: source.MemoryMB, MetadataRequest: newMetadataRequest(*state, request.Metadata, request.AutoPause),
		AllowSetuid: true,
	}
	_, _, err = h.manager.CreateSandbox(ctx, sandboxRequest)
	// Some SDKs give every template a cpuCount, which must not make it unusable on a machine that cannot limit CPU.
	if fault, isSetting := errors.AsType[*config.Error](err); isSetting && fault.Key == config.KeyCPU && request.CPUCount == 0 {
		h.warnOnce("the cpuCount of E2B templates is not applied: " + fault.Error())
		sandboxRequest.CPU = 0
		_, _, err = h.manager.CreateSandbox(ctx, sandboxRequest)
	}
	return err
}

// createFromBerthSnapshot forks the snapshot that the templateID TASK:NAME names. Any other templateID is berth.ErrNoSandbox.
func (h *Handler) createFromBerthSnapshot(ctx context.Context, id string, request createRequest, state *sandboxState) error {
	task, snapshotName, _ := strings.CutLast(request.TemplateID, ":")
	if task == "" || snapshotName == "" {
		return berth.ErrNoSandbox
	}
	parent, release, err := h.manager.AcquireSandbox(manager.Address{Task: task})
	if err != nil {
		return err
	}
	defer release()
	snapshots, err := parent.Snapshots(ctx)
	if err != nil {
		return err
	}
	index := slices.IndexFunc(snapshots, func(snapshot berth.Snapshot) bool { return snapshot.Name == snapshotName })
	switch {
	case index < 0:
		return berth.ErrNoSandbox
	case snapshots[index].Image == "":
		return newUnsupportedError("a snapshot without an image as a template", "create its sandbox with --image")
	// A fork has its parent's limits, and its services would start before a restriction applied.
	case request.CPUCount+request.MemoryMB > 0 || len(state.buildRestriction().Deny) > 0:
		return newUnsupportedError("limits or denied hosts with the template TASK:NAME", "make an image of it with `berth snapshot export`")
	}
	source, err := h.templates.Find(snapshots[index].Image)
	if err != nil {
		return err
	}
	info, err := parent.Inspect(ctx)
	if err != nil {
		return err
	}
	source.Name = request.TemplateID
	source.Settings = template.Settings{}
	state.applyTemplate(source, info.Limits)
	_, err = h.manager.ForkSandbox(ctx, parent, id, manager.ForkRequest{
		Snapshot: snapshotName, Env: buildEnv(id, *state, request.EnvVars),
		MetadataRequest: newMetadataRequest(*state, request.Metadata, request.AutoPause),
	})
	return err
}

// applyTemplate records source, and the limits that apply where it has none.
func (s *sandboxState) applyTemplate(source template.Template, limits berth.Limits) {
	s.TemplateID = source.Name
	s.User = source.User
	s.Workdir = source.Workdir
	s.SearchPath = cmp.Or(s.SearchPath, source.SearchPath)
	s.Settings = source.Settings
	s.Limits = limits
	s.Limits.CPU = cmp.Or(float64(source.CPUCount), limits.CPU)
	s.Limits.MemoryMB = cmp.Or(source.MemoryMB, limits.MemoryMB)
}

// buildEnv returns the variables by which a process identifies its E2B sandbox, with those of the request.
func buildEnv(id string, state sandboxState, requestedEnv map[string]string) map[string]string {
	env := map[string]string{"E2B_SANDBOX": "true", "E2B_SANDBOX_ID": id, "E2B_TEMPLATE_ID": state.TemplateID}
	maps.Copy(env, requestedEnv)
	return env
}

func newMetadataRequest(state sandboxState, metadata map[string]string, pausesAtTimeout bool) manager.MetadataRequest {
	ttl := state.Timeout
	if state.Settings.StartCommand != "" { // completeCreation starts the timeout once the sandbox is ready
		ttl = max(ttl, template.ReadyTimeout)
	}
	request := manager.MetadataRequest{Labels: metadata, Annotations: state.formatAnnotations(), TTLSeconds: new(ttl.Seconds())}
	if pausesAtTimeout {
		request.OnExpiry = berth.ExpiryPause
	}
	return request
}

// completeOrRemove makes a new sandbox ready for use. It removes the sandbox if that fails, or if no client waits for its ID any more.
func (h *Handler) completeOrRemove(ctx context.Context, id string, state sandboxState) error {
	err := h.completeCreation(ctx, id, state)
	if err == nil && state.RequestMAC == "" {
		err = ctx.Err()
	}
	if err != nil {
		return errors.Join(err, h.removeSandbox(ctx, id))
	}
	return nil
}

func (h *Handler) completeCreation(ctx context.Context, id string, state sandboxState) error {
	client, release, err := h.manager.AcquireSandbox(getAddress(id))
	if err != nil {
		return err
	}
	defer release()
	if err := h.prepareSandbox(ctx, client, state); err != nil || state.Settings.StartCommand == "" {
		return err
	}
	return client.Update(ctx, berth.UpdateOptions{TTL: state.Timeout})
}

// prepareSandbox restricts the network before any command runs, and then runs the template's start command. It may be repeated.
func (h *Handler) prepareSandbox(ctx context.Context, client *berth.Sandbox, state sandboxState) error {
	if restriction := state.buildRestriction(); len(restriction.Deny) > 0 {
		if err := client.Restrict(ctx, restriction); err != nil {
			return err
		}
	}
	h.manager.StartSampling(getAddress(client.Task()))
	return state.Settings.Start(ctx, client)
}
