package berth

import (
	"context"
	"time"

	"github.com/berth/berth/internal/sandbox"
)

// The limits on labels and annotations. Keys and values are UTF-8, and a label's key is not empty and has no "=".
const (
	MaxLabelCount      = sandbox.MaxLabelCount
	MaxLabelKeyBytes   = sandbox.MaxLabelKeyBytes
	MaxLabelValueBytes = sandbox.MaxLabelValueBytes
	// MaxAnnotationBytes is for all of a sandbox's keys and values together.
	MaxAnnotationBytes = sandbox.MaxAnnotationBytes
)

const (
	// NoTTL is the TTL of a sandbox that never expires.
	NoTTL = sandbox.NoTTL
	// MaxTTL is the longest TTL.
	MaxTTL = sandbox.MaxTTL
)

// What happens to a sandbox at its TTL.
const (
	// ExpiryRemove deletes it with its files and snapshots. It is the default.
	ExpiryRemove = sandbox.ExpiryRemove
	// ExpiryPause pauses it. The same TTL starts again when it is resumed.
	ExpiryPause = sandbox.ExpiryPause
)

// Origin is the sandbox that a fork was made from, which may have been removed since.
type Origin struct {
	Task  string `json:"task"`
	Mount string `json:"mount,omitempty"`
	// Snapshot is empty for a fork of the sandbox as it was then.
	Snapshot string `json:"snapshot,omitempty"`
}

// UpdateOptions are the changes that Update makes. A zero field changes nothing.
type UpdateOptions struct {
	// Labels are added, and replace those with the same keys.
	Labels map[string]string
	// RemoveLabels holds keys.
	RemoveLabels []string
	// Annotations are added likewise. An empty value removes one.
	Annotations map[string]string
	// TTL sets the deadline to this long from now, and NoTTL removes it. At most one of TTL, MinTTL and ExtendTTL may be set.
	TTL time.Duration
	// MinTTL is TTL, if that postpones a deadline.
	MinTTL time.Duration
	// ExtendTTL adds to the deadline. Without one, the error is ErrInvalid.
	ExtendTTL time.Duration
	// OnExpiry is ExpiryRemove or ExpiryPause.
	OnExpiry   string
	AutoResume *bool
}

// Update changes the sandbox's labels, annotations, TTL and AutoResume, all or none. It neither starts nor resumes the sandbox.
func (s *Sandbox) Update(ctx context.Context, o UpdateOptions) error {
	return s.client.Operations().Update(ctx, sandbox.UpdateOptions(o))
}

// Pause freezes the sandbox's processes, which keep their memory. Calls in progress wait for Resume. New calls fail
// with ErrPaused, or with AutoResume resume it. Pausing twice is no error. A backend that cannot pause returns ErrUnsupported.
func (s *Sandbox) Pause(ctx context.Context) error { return s.client.Operations().Pause(ctx) }

// Resume continues the processes of a paused sandbox, and starts a stopped one. Resuming a running one is no error.
func (s *Sandbox) Resume(ctx context.Context) error { return s.client.Operations().Resume(ctx) }

// ReadInfo is Inspect from the sandbox's record alone. It does not query the engine, so the state is Paused or Unknown.
func (s *Sandbox) ReadInfo() (Info, error) {
	summary, err := s.client.Inspector().DescribeStored()
	return convertSummary(summary), err
}

// ListQuery filters and pages ListPage. The zero value selects what List does.
type ListQuery struct {
	// Labels must all match.
	Labels map[string]string
	// States, if set, are those to list. The default is all but Removed.
	States []State
	// IncludeRemoved adds Removed to that default.
	IncludeRemoved bool
	// Limit is the most sandboxes in a page. Zero is no limit.
	Limit int
	// Cursor is the NextCursor of the previous page.
	Cursor string
}

// SandboxPage is a part of a list.
type SandboxPage struct {
	Sandboxes []Info
	// NextCursor is empty on the last page.
	NextCursor string
}

// ListPage is List for the sandboxes that query selects. A sandbox that exists throughout is on exactly one page.
func ListPage(ctx context.Context, o Options, query ListQuery) (SandboxPage, error) {
	profile, err := sandbox.LoadProfile(sandbox.Options(o))
	if err != nil {
		return SandboxPage{}, err
	}
	filter := sandbox.ListQuery{Labels: query.Labels, IncludeRemoved: query.IncludeRemoved, Limit: query.Limit, Cursor: query.Cursor}
	for _, state := range query.States {
		filter.States = append(filter.States, string(state))
	}
	summaries, nextCursor, err := profile.ListPage(ctx, filter)
	page := SandboxPage{Sandboxes: make([]Info, len(summaries)), NextCursor: nextCursor}
	for index, summary := range summaries {
		page.Sandboxes[index] = convertSummary(summary)
	}
	return page, err
}

// Selector chooses sandboxes by exactly one of Tasks, Labels and All. An empty one is ErrInvalid.
type Selector struct {
	// Tasks are resolved as Options.Task is.
	Tasks []string
	// Labels must all match.
	Labels map[string]string
	All    bool
	// IncludeRemoved also selects the files that Remove has kept, for a purge.
	IncludeRemoved bool
}

// BulkResult is the outcome of an operation on one sandbox of a Selection.
type BulkResult struct {
	// Task is empty for a record that could not be read.
	Task, Mount string
	// Err is nil after a success.
	Err error
}

// Selection is the sandboxes that a Selector matched. Its operations run concurrently, continue after
// a failure, and affect no sandbox that was created after Select.
type Selection struct{ selection sandbox.Selection }

// Select finds the sandboxes of the profile that the options name. It starts none.
func Select(o Options, selector Selector) (Selection, error) {
	profile, err := sandbox.LoadProfile(sandbox.Options(o))
	if err != nil {
		return Selection{}, err
	}
	selection, err := profile.Select(sandbox.Selector(selector))
	return Selection{selection}, err
}

// Stop is Sandbox.Stop for each.
func (s Selection) Stop(ctx context.Context) []BulkResult {
	return s.runOperation(ctx, sandbox.Operations.Stop)
}

// Pause is Sandbox.Pause for each.
func (s Selection) Pause(ctx context.Context) []BulkResult {
	return s.runOperation(ctx, sandbox.Operations.Pause)
}

// Resume is Sandbox.Resume for each.
func (s Selection) Resume(ctx context.Context) []BulkResult {
	return s.runOperation(ctx, sandbox.Operations.Resume)
}

// Remove is Sandbox.Remove for each.
func (s Selection) Remove(ctx context.Context, o RemoveOptions) []BulkResult {
	if o.Purge {
		return s.runOperation(ctx, sandbox.Operations.RemoveWithFiles)
	}
	return s.runOperation(ctx, sandbox.Operations.Remove)
}

func (s Selection) runOperation(ctx context.Context, operation func(sandbox.Operations, context.Context) error) []BulkResult {
	results := []BulkResult{}
	for _, result := range s.selection.Run(ctx, operation) {
		results = append(results, BulkResult(result))
	}
	return results
}
