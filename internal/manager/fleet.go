package manager

import (
	"context"
	"math"
	"strings"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/wire"
)

// MetadataRequest is the labels and the TTL of a new sandbox or fork.
type MetadataRequest struct {
	Labels     map[string]string `json:"labels" doc:"At most 64. A key is 1 to 256 bytes without =, and a value at most 4,096 bytes."`
	TTLSeconds *float64          `json:"ttl_seconds" doc:"Time until on_expiry. 0 is never. A fork defaults to the deadline of its source."`
	OnExpiry   string            `json:"on_expiry" enum:"remove,pause" doc:"The default, remove, also deletes files and snapshots."`
	AutoResume bool              `json:"auto_resume" doc:"A call resumes the sandbox when it is paused, instead of failing."`
	// Annotations are for adapters, and no caller can set them.
	Annotations map[string]string `json:"-"`
}

func (r MetadataRequest) hasMetadata() bool {
	return len(r.Labels)+len(r.Annotations) > 0 || r.TTLSeconds != nil || r.OnExpiry != "" || r.AutoResume
}

func (r MetadataRequest) applyMetadataTo(options *berth.Options) {
	options.Labels = r.Labels
	options.Annotations = r.Annotations
	options.TTL = convertTTL(r.TTLSeconds)
	options.OnExpiry = r.OnExpiry
	options.AutoResume = r.AutoResume
}

// convertTTL maps nil to no change, and 0 to berth.NoTTL.
func convertTTL(seconds *float64) time.Duration {
	switch {
	case seconds == nil:
		return 0
	case *seconds == 0:
		return berth.NoTTL
	}
	return convertSeconds(*seconds)
}

// convertSeconds leaves it to the library to reject a value that is out of range. It never returns berth.NoTTL.
func convertSeconds(seconds float64) time.Duration {
	if math.Abs(seconds) >= float64(math.MaxInt64/time.Second) {
		return math.MaxInt64
	}
	if seconds < 0 {
		return min(time.Duration(seconds*float64(time.Second)), -time.Microsecond)
	}
	return time.Duration(math.Ceil(seconds * float64(time.Second)))
}

// UpdateRequest is all that a remote caller may change with berth.Sandbox.Update.
type UpdateRequest struct {
	Labels        map[string]string `json:"labels" doc:"Added to the sandbox's, replacing those with the same keys."`
	RemoveLabels  []string          `json:"remove_labels" doc:"Keys."`
	TTLSeconds    *float64          `json:"ttl_seconds" doc:"Sets the deadline to this long from now. 0 removes it."`
	ExtendSeconds float64           `json:"extend_seconds" doc:"Adds to the deadline."`
	OnExpiry      string            `json:"on_expiry" enum:"remove,pause"`
	AutoResume    *bool             `json:"auto_resume"`
}

// BuildOptions converts the request. The update validates it.
func (r UpdateRequest) BuildOptions() berth.UpdateOptions {
	return berth.UpdateOptions{
		Labels: r.Labels, RemoveLabels: r.RemoveLabels, TTL: convertTTL(r.TTLSeconds), ExtendTTL: convertSeconds(r.ExtendSeconds),
		OnExpiry: r.OnExpiry, AutoResume: r.AutoResume,
	}
}

// ParseLabels converts KEY=VALUE pairs. It returns nil for none.
func ParseLabels(pairs []string) (labels map[string]string, err error) {
	for _, pair := range pairs {
		key, value, hasValue := strings.Cut(pair, "=")
		if !hasValue || key == "" {
			return nil, wire.Errorf(wire.Invalid, "the label %.80q must be KEY=VALUE", pair)
		}
		if earlier, isRepeated := labels[key]; isRepeated && earlier != value {
			return nil, wire.Errorf(wire.Invalid, "the label %.80q has two values, %.80q and %.80q", key, earlier, value)
		}
		if labels == nil {
			labels = map[string]string{}
		}
		labels[key] = value
	}
	return labels, nil
}

// ListRequest filters and pages a list, in the form that a command line or a URL has.
type ListRequest struct {
	Labels []string `query:"label" doc:"KEY=VALUE. It may be repeated, and all must match."`
	States []string `query:"state" doc:"It may be repeated. The files that a removal has kept are listed only for removed."`
	Limit  int      `query:"limit" doc:"The most sandboxes in a page. By default there is one page."`
	Cursor string   `query:"cursor" doc:"The next_cursor of the previous page."`
}

// BuildQuery converts the request. The list validates it.
func (r ListRequest) BuildQuery() (berth.ListQuery, error) {
	labels, err := ParseLabels(r.Labels)
	query := berth.ListQuery{Labels: labels, Limit: r.Limit, Cursor: r.Cursor}
	for _, state := range r.States {
		query.States = append(query.States, berth.State(state))
	}
	return query, err
}

// ListSandboxPage is berth.ListPage for the profile.
func (m *Manager) ListSandboxPage(ctx context.Context, query berth.ListQuery) (berth.SandboxPage, error) {
	return berth.ListPage(ctx, berth.Options(m.getProfileOptions()), query)
}
