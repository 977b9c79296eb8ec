package e2b

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/berth/berth"
)

// minAutoResumeTimeout is the least lifetime that E2B gives a sandbox which traffic has resumed.
const minAutoResumeTimeout = 5 * time.Minute

// resumeRequest is the body of connect and of resume.
type resumeRequest struct {
	Timeout *int32 `json:"timeout"`
	// Memory set to false discards the frozen processes.
	Memory   *bool `json:"memory"`
	CPUCount int   `json:"cpuCount"`
	MemoryMB int   `json:"memoryMB"`
	// AutoPause is deprecated.
	AutoPause *bool `json:"autoPause"`
}

func readResumeRequest(w http.ResponseWriter, r *http.Request) (request resumeRequest, timeout time.Duration, err error) {
	if err := readJSON(w, r, &request); err != nil {
		return request, 0, err
	}
	timeout, err = parseTimeout(r, request.Timeout)
	return request, timeout, err
}

// connectSandbox resumes a paused sandbox, and otherwise only extends the timeout.
func (h *Handler) connectSandbox(w http.ResponseWriter, r *http.Request, target *sandbox) error {
	if target.isPaused() {
		return h.resumeSandbox(w, r, target)
	}
	_, timeout, err := readResumeRequest(w, r)
	if err != nil {
		return err
	}
	if err := target.client.Update(r.Context(), berth.UpdateOptions{MinTTL: timeout}); err != nil {
		return err
	}
	h.manager.StartSampling(getAddress(target.info.Task)) // the server may have been restarted
	writeJSON(w, http.StatusOK, h.newConnectionInfo(target.info.Task, target.state))
	return nil
}

func (h *Handler) resumeSandbox(w http.ResponseWriter, r *http.Request, target *sandbox) error {
	request, timeout, err := readResumeRequest(w, r)
	if err != nil {
		return err
	}
	state := target.state
	switch {
	case !target.isPaused():
		return newError(http.StatusConflict, "the sandbox %s is already running", target.info.Task)
	case request.CPUCount != 0 && request.CPUCount != state.getCPUCount(),
		request.MemoryMB != 0 && request.MemoryMB != state.Limits.MemoryMB:
		return newUnsupportedError("a change of cpuCount or memoryMB", "create a sandbox from a snapshot of this one")
	}
	update := berth.UpdateOptions{TTL: timeout}
	if request.AutoPause != nil {
		update.OnExpiry = berth.ExpiryRemove
		if *request.AutoPause {
			update.OnExpiry = berth.ExpiryPause
		}
	}
	if err := h.resume(r.Context(), target, update, isFalse(request.Memory)); err != nil {
		return err
	}
	writeJSON(w, http.StatusCreated, h.newConnectionInfo(target.info.Task, state))
	return nil
}

// resume continues a paused sandbox, and then applies update. A failure leaves no TTL that would delete its files.
func (h *Handler) resume(ctx context.Context, target *sandbox, update berth.UpdateOptions, reboots bool) error {
	detachedCtx := context.WithoutCancel(ctx)
	state := target.state
	reboots = reboots || state.rebootsAtResume()
	state.PausedWithMemory = nil
	update.Annotations = state.formatAnnotations()
	if reboots {
		if err := target.client.Stop(detachedCtx); err != nil {
			return err
		}
	}
	if err := target.client.Resume(detachedCtx); err != nil {
		return err
	}
	if err := target.client.Update(detachedCtx, update); err != nil {
		return err
	}
	h.manager.StartSampling(getAddress(target.info.Task))
	if !reboots {
		return nil
	}
	return state.Settings.Start(ctx, target.client)
}

// resumeForTraffic resumes a sandbox that has autoResume. For any other, the error is berth.ErrPaused.
func (h *Handler) resumeForTraffic(ctx context.Context, paused *sandbox) error {
	if !paused.state.AutoResume {
		return berth.ErrPaused
	}
	defer h.locks.Lock(getAddress(paused.info.Task))()
	target, err := h.acquireSandbox(paused.info.Task)
	if err != nil {
		return err
	}
	defer target.release()
	if !target.isPaused() {
		return nil
	}
	return h.resume(ctx, target, berth.UpdateOptions{TTL: max(target.state.Timeout, minAutoResumeTimeout)}, false)
}

func pauseSandbox(w http.ResponseWriter, r *http.Request, target *sandbox) error {
	var request struct {
		Memory *bool `json:"memory"`
		// RequireHealthyGuest has no effect, since a pause always fails if the guest does not respond.
		RequireHealthyGuest bool `json:"requireHealthyGuest"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if target.isPaused() {
		return newError(http.StatusConflict, "the sandbox %s is already paused", target.info.Task)
	}
	ctx := context.WithoutCancel(r.Context())
	state := target.state
	state.PausedWithMemory = new(!isFalse(request.Memory))
	// The TTL goes first, so that it cannot delete a sandbox that is paused.
	if err := target.client.Update(ctx, berth.UpdateOptions{TTL: berth.NoTTL, Annotations: state.formatAnnotations()}); err != nil {
		return err
	}
	err := stopAndPause(ctx, target.client, isFalse(request.Memory))
	if err != nil && !target.info.ExpiresAt.IsZero() {
		remaining := max(time.Until(target.info.ExpiresAt), time.Millisecond)
		return errors.Join(err, target.client.Update(ctx, berth.UpdateOptions{TTL: remaining}))
	}
	return writeNoContent(w, err)
}

func stopAndPause(ctx context.Context, client *berth.Sandbox, stops bool) error {
	if stops {
		if err := client.Stop(ctx); err != nil {
			return err
		}
	}
	return client.Pause(ctx)
}

func setTimeout(w http.ResponseWriter, r *http.Request, target *sandbox) error {
	var request struct {
		Timeout *int32 `json:"timeout"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if request.Timeout == nil {
		return newInvalidError("timeout is required")
	}
	timeout, err := parseTimeout(r, request.Timeout)
	if err != nil {
		return err
	}
	return writeNoContent(w, updateIfRunning(r.Context(), target, berth.UpdateOptions{TTL: timeout}))
}

func refreshSandbox(w http.ResponseWriter, r *http.Request, target *sandbox) error {
	var request struct {
		Duration *int32 `json:"duration"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	timeout, err := parseTimeout(r, request.Duration)
	if err != nil {
		return err
	}
	return writeNoContent(w, updateIfRunning(r.Context(), target, berth.UpdateOptions{MinTTL: timeout}))
}

// updateIfRunning responds to a paused sandbox with 404, as E2B does.
func updateIfRunning(ctx context.Context, target *sandbox, update berth.UpdateOptions) error {
	if target.isPaused() {
		return newError(http.StatusNotFound, "the sandbox %s is paused, and has no timeout; connect resumes it", target.info.Task)
	}
	return target.client.Update(ctx, update)
}

// setPausedRetention accepts only null, which every sandbox has.
func setPausedRetention(w http.ResponseWriter, r *http.Request, _ *sandbox) error {
	var request struct {
		Seconds *int64 `json:"pausedRetentionSeconds"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if request.Seconds != nil {
		return errPausedRetention
	}
	return writeNoContent(w, nil)
}
