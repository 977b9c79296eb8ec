package e2b

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"runtime"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/e2b/template"
	"github.com/berth/berth/internal/manager"
)

const (
	// stateAnnotation holds a sandboxState. The E2B API sees no sandbox without it.
	stateAnnotation = "e2b"
	// clientID fills a deprecated field that the SDKs require.
	clientID = "berth"
)

// sandboxState is what E2B knows of a sandbox and Berth does not. Its metadata are the sandbox's labels, and its timeout is the TTL.
type sandboxState struct {
	TemplateID   string `json:"template_id"`
	AccessToken  string `json:"access_token"`
	TrafficToken string `json:"traffic_token"`
	User         string `json:"user"`
	Workdir      string `json:"workdir,omitempty"`
	// SearchPath is the PATH of the create request, else the template's.
	SearchPath string `json:"search_path,omitempty"`
	// StartedAt orders the list, for which berth.Info.Created is too coarse.
	StartedAt time.Time `json:"started_at"`
	// Settings are the template's, with the limits of the create request. A snapshot inherits them.
	Settings template.Settings `json:"settings"`
	// Limits are those of Settings, and otherwise the profile's.
	Limits berth.Limits `json:"limits"`

	Network             networkConfig `json:"network"`
	AllowInternetAccess *bool         `json:"allow_internet_access,omitempty"`

	// AutoResume is not Berth's, since a resume by traffic must also set a TTL.
	AutoResume bool `json:"auto_resume,omitempty"`
	// Timeout is the lifetime that the sandbox was created with.
	Timeout time.Duration `json:"timeout"`
	// RebootsAfterExpiry is autoPauseMemory: false.
	RebootsAfterExpiry bool `json:"reboots_after_expiry,omitempty"`
	// PausedWithMemory is nil unless a request has paused the sandbox, and then says whether its processes were kept.
	PausedWithMemory *bool `json:"paused_with_memory,omitempty"`
	// RequestMAC identifies the create request, if that had an Idempotency-Key.
	RequestMAC string `json:"request_mac,omitempty"`
}

// forNewSandbox returns the state of a new sandbox with the same settings.
func (s sandboxState) forNewSandbox() sandboxState {
	s.StartedAt = time.Now().UTC()
	s.AccessToken = rand.Text()
	s.TrafficToken = rand.Text()
	return s
}

func (s sandboxState) formatAnnotations() map[string]string {
	encoded, _ := json.Marshal(s) //nolint:gosec // every field can be encoded, and only the user can read the record
	return map[string]string{stateAnnotation: string(encoded)}
}

// rebootsAtResume reports whether the last pause was to keep only the files.
func (s sandboxState) rebootsAtResume() bool {
	if s.PausedWithMemory != nil {
		return !*s.PausedWithMemory
	}
	return s.RebootsAfterExpiry
}

// getCPUCount returns the limit, or the machine's cores if there is none.
func (s sandboxState) getCPUCount() int {
	return cmp.Or(int(math.Ceil(s.Limits.CPU)), runtime.NumCPU())
}

// sandbox is an E2B sandbox, as its record was when it was read.
type sandbox struct {
	info  berth.Info
	state sandboxState
	// client and release are set only by acquireSandbox.
	client  *berth.Sandbox
	release func()
}

func getAddress(id string) manager.Address { return manager.Address{Task: id} }

func newSandbox(info berth.Info) (*sandbox, error) {
	annotation, isE2B := info.Annotations[stateAnnotation]
	if !isE2B || info.Mount != "" {
		return nil, &manager.NoSandboxError{Task: info.Task}
	}
	target := &sandbox{info: info}
	if err := json.Unmarshal([]byte(annotation), &target.state); err != nil {
		return nil, fmt.Errorf("decode the annotation %s of the sandbox %s: %w", stateAnnotation, info.Task, err)
	}
	return target, nil
}

func (s *sandbox) isPaused() bool { return s.info.State == berth.Paused }

// acquireSandbox reads a sandbox's record, and starts nothing. The caller must call release on the result.
func (h *Handler) acquireSandbox(id string) (*sandbox, error) {
	if !isID(id) {
		return nil, &manager.NoSandboxError{Task: id}
	}
	client, release, err := h.manager.AcquireSandbox(getAddress(id))
	if err != nil {
		return nil, err
	}
	info, err := client.ReadInfo()
	if err != nil {
		release()
		return nil, err
	}
	target, err := newSandbox(info)
	if err != nil {
		release()
		return nil, err
	}
	target.client = client
	target.release = release
	return target, nil
}

// listSandboxes returns the E2B sandboxes that have labels. A damaged record or an engine that is down hides no other sandbox.
func (h *Handler) listSandboxes(ctx context.Context, labels map[string]string) ([]*sandbox, error) {
	page, err := h.manager.ListSandboxPage(ctx, berth.ListQuery{Labels: labels})
	if err != nil && len(page.Sandboxes) == 0 {
		return nil, err
	}
	var sandboxes []*sandbox
	for _, info := range page.Sandboxes {
		if listed, err := newSandbox(info); err == nil {
			sandboxes = append(sandboxes, listed)
		}
	}
	return sandboxes, nil
}

// sandboxIdentity is the part of every response that describes a sandbox.
type sandboxIdentity struct {
	SandboxID   string `json:"sandboxID"`
	TemplateID  string `json:"templateID"`
	Alias       string `json:"alias"`
	ClientID    string `json:"clientID"`
	EnvdVersion string `json:"envdVersion"`
	CPUCount    int    `json:"cpuCount"`
	MemoryMB    int    `json:"memoryMB"`
}

func newSandboxIdentity(id string, state sandboxState) sandboxIdentity {
	return sandboxIdentity{
		SandboxID: id, TemplateID: state.TemplateID, Alias: state.TemplateID, ClientID: clientID, EnvdVersion: envdVersion,
		CPUCount: state.getCPUCount(), MemoryMB: state.Limits.MemoryMB,
	}
}

// connectionInfo is the response to create, connect and fork.
type connectionInfo struct {
	sandboxIdentity
	Domain      string `json:"domain"`
	AccessToken string `json:"envdAccessToken"`
	// TrafficToken is also returned for a public sandbox, since the SDKs send no other token to the routes of contexts.
	TrafficToken string `json:"trafficAccessToken"`
}

func (h *Handler) newConnectionInfo(id string, state sandboxState) connectionInfo {
	return connectionInfo{
		sandboxIdentity: newSandboxIdentity(id, state),
		Domain:          h.options.Domain, AccessToken: state.AccessToken, TrafficToken: state.TrafficToken,
	}
}

// listedSandbox is an item of the list of sandboxes.
type listedSandbox struct {
	sandboxIdentity
	State      string            `json:"state"`
	StartedAt  time.Time         `json:"startedAt"`
	EndAt      time.Time         `json:"endAt"`
	DiskSizeMB int               `json:"diskSizeMB"`
	Metadata   map[string]string `json:"metadata,omitempty"`
	// PausedRetentionSeconds and ExpiresAt are always null: a paused sandbox stays until it is killed.
	PausedRetentionSeconds *int64     `json:"pausedRetentionSeconds"`
	ExpiresAt              *time.Time `json:"expiresAt"`
}

// The states of an E2B sandbox. One that Berth has stopped counts as running, since the next call starts it.
const (
	stateRunning = "running"
	statePaused  = "paused"
)

func (s *sandbox) describe() listedSandbox {
	listed := listedSandbox{
		sandboxIdentity: newSandboxIdentity(s.info.Task, s.state),
		State:           stateRunning, StartedAt: s.state.StartedAt, EndAt: s.info.ExpiresAt.UTC(),
		DiskSizeMB: s.state.Limits.DiskMB, Metadata: s.info.Labels,
	}
	switch {
	case s.isPaused():
		listed.State = statePaused
		listed.EndAt = time.Now().UTC()
	case s.info.ExpiresAt.IsZero(): // it was resumed or updated with Berth's own commands
		listed.EndAt = listed.StartedAt.Add(berth.MaxTTL)
	}
	return listed
}

type lifecycleInfo struct {
	AutoResume bool   `json:"autoResume"`
	OnTimeout  string `json:"onTimeout"`
}

func (h *Handler) describeSandbox(w http.ResponseWriter, _ *http.Request, target *sandbox) error {
	lifecycle := lifecycleInfo{AutoResume: target.state.AutoResume, OnTimeout: "kill"}
	if target.info.OnExpiry == berth.ExpiryPause {
		lifecycle.OnTimeout = "pause"
	}
	writeJSON(w, http.StatusOK, struct {
		listedSandbox
		Domain              string        `json:"domain"`
		AccessToken         string        `json:"envdAccessToken"`
		AllowInternetAccess *bool         `json:"allowInternetAccess,omitempty"`
		Network             networkConfig `json:"network"`
		Lifecycle           lifecycleInfo `json:"lifecycle"`
	}{target.describe(), h.options.Domain, target.state.AccessToken, target.state.AllowInternetAccess, target.state.Network, lifecycle})
	return nil
}

func (h *Handler) killSandbox(w http.ResponseWriter, r *http.Request, target *sandbox) error {
	return writeNoContent(w, h.removeSandbox(r.Context(), target.info.Task))
}

func (h *Handler) removeSandbox(ctx context.Context, id string) error {
	return h.manager.DeleteSandbox(ctx, getAddress(id), berth.RemoveOptions{Purge: true})
}

// metric is one sample. Berth does not measure the page cache, so MemoryCache is always 0.
type metric struct {
	Timestamp      time.Time `json:"timestamp"`
	TimestampUnix  int64     `json:"timestampUnix"`
	CPUCount       int       `json:"cpuCount"`
	CPUUsedPercent float64   `json:"cpuUsedPct"`
	MemoryUsed     int64     `json:"memUsed"`
	MemoryTotal    int64     `json:"memTotal"`
	MemoryCache    int64     `json:"memCache"`
	DiskUsed       int64     `json:"diskUsed"`
	DiskTotal      int64     `json:"diskTotal"`
}

func (h *Handler) listMetrics(w http.ResponseWriter, r *http.Request, target *sandbox) error {
	start, err := parseQueryNumber(r, "start", 0)
	if err != nil {
		return err
	}
	end, err := parseQueryNumber(r, "end", math.MaxInt)
	if err != nil {
		return err
	}
	samples, err := h.manager.ReadMetrics(r.Context(), getAddress(target.info.Task))
	if err != nil {
		return err
	}
	cpuCount := target.state.getCPUCount()
	metrics := []metric{}
	for _, sample := range samples {
		if seconds := sample.Time.Unix(); seconds >= int64(start) && seconds <= int64(end) {
			metrics = append(metrics, metric{
				Timestamp: sample.Time, TimestampUnix: seconds, CPUCount: cpuCount, CPUUsedPercent: 100 * sample.CPU / float64(cpuCount),
				MemoryUsed: sample.MemoryBytes, MemoryTotal: int64(target.state.Limits.MemoryMB) << 20,
				DiskUsed: sample.DiskBytes, DiskTotal: int64(target.state.Limits.DiskMB) << 20,
			})
		}
	}
	writeJSON(w, http.StatusOK, metrics)
	return nil
}
