package manager

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/wire"
)

const (
	defaultSearchLimit = 50
	maxSearchLimit     = 10_000
)

// SearchQuery selects a page of the items that contain some words.
type SearchQuery struct {
	Search string `query:"search" doc:"Each word must occur, in any case."`
	Offset int    `query:"offset"`
	Limit  int    `query:"limit" doc:"50 by default, 10,000 at most."`
}

// getRange returns the indexes at which the page starts and ends in a list of any length.
func (q SearchQuery) getRange() (start, end int, err error) {
	if q.Offset < 0 || q.Offset > 1<<30 || q.Limit < 0 || q.Limit > maxSearchLimit {
		return 0, 0, wire.Errorf(wire.Invalid, "offset is %d and limit is %d; offset must be from 0 to %d, and limit from 0 to %d",
			q.Offset, q.Limit, 1<<30, maxSearchLimit)
	}
	return q.Offset, q.Offset + cmp.Or(q.Limit, defaultSearchLimit), nil
}

// slicePage never returns nil.
func slicePage[Item any](items []Item, start, end int) []Item {
	return append([]Item{}, items[min(start, len(items)):min(end, len(items))]...)
}

// containsWords reports whether each word of search occurs in one of texts, in any case.
func containsWords(search string, texts ...string) bool {
	if search == "" {
		return true
	}
	joined := strings.ToLower(strings.Join(texts, "\n"))
	return !slices.ContainsFunc(strings.Fields(strings.ToLower(search)), func(word string) bool { return !strings.Contains(joined, word) })
}

// SandboxSearch filters, sorts and pages a profile's sandboxes. Its words match the task, project, image, backend and labels.
type SandboxSearch struct {
	SearchQuery
	Label  string `query:"label" doc:"KEY=VALUE."`
	State  string `query:"state" doc:"By default, every state but removed."`
	Copied bool   `query:"copied" doc:"Only those with a copy of a project."`
	Sort   string `query:"sort" doc:"used (the default, with the running ones first), created or task."`
}

// SandboxMatches is a page of a SandboxSearch.
type SandboxMatches struct {
	Sandboxes   []berth.Info   `json:"sandboxes"`
	Total       int            `json:"total"`
	StateCounts map[string]int `json:"state_counts" doc:"The matches in each state, whichever state was requested."`
	Warning     string         `json:"warning,omitempty" doc:"Why some states are unknown."`
}

var sandboxOrders = map[string]func(a, b berth.Info) int{
	"used":    compareActivity,
	"created": func(a, b berth.Info) int { return b.Created.Compare(a.Created) },
	"task":    func(a, b berth.Info) int { return cmp.Compare(a.Task, b.Task) },
}

// compareActivity puts the running sandboxes first, since a long job does not update the time of the last use.
func compareActivity(a, b berth.Info) int {
	ranks := map[berth.State]int{berth.Running: 2, berth.Paused: 1}
	return cmp.Or(cmp.Compare(ranks[b.State], ranks[a.State]), b.LastUsed.Compare(a.LastUsed))
}

func (s SandboxSearch) matches(info berth.Info) bool {
	texts := []string{info.Task, info.Mount, info.Image, info.Backend}
	var labels []string
	for key, value := range info.Labels {
		labels = append(labels, key+"="+value)
	}
	return (!s.Copied || info.Copied) && (s.Label == "" || slices.Contains(labels, s.Label)) &&
		containsWords(s.Search, append(texts, labels...)...)
}

// SearchSandboxes starts no sandbox.
func (m *Manager) SearchSandboxes(ctx context.Context, search SandboxSearch) (SandboxMatches, error) {
	result := SandboxMatches{StateCounts: map[string]int{}}
	start, end, err := search.getRange()
	if err != nil {
		return result, err
	}
	compare := sandboxOrders[cmp.Or(search.Sort, "used")]
	if compare == nil {
		return result, wire.Errorf(wire.Invalid, `sort is %.80q, and must be "used", "created" or "task"`, search.Sort)
	}
	page, err := m.ListSandboxPage(ctx, berth.ListQuery{IncludeRemoved: true})
	if err != nil && len(page.Sandboxes) == 0 {
		return result, err
	}
	if err != nil {
		result.Warning = err.Error()
	}
	var matches []berth.Info
	for _, info := range page.Sandboxes {
		if !search.matches(info) {
			continue
		}
		result.StateCounts[string(info.State)]++
		if string(info.State) == search.State || search.State == "" && info.State != berth.Removed {
			matches = append(matches, info)
		}
	}
	slices.SortStableFunc(matches, compare)
	result.Sandboxes = slicePage(matches, start, end)
	result.Total = len(matches)
	return result, nil
}

// SnapshotRef names a snapshot of a sandbox.
type SnapshotRef struct {
	SandboxRef
	Name string `json:"name"`
}

// ListProfileSnapshots lists the snapshots of all the profile's sandboxes, by task and then the newest first.
func (m *Manager) ListProfileSnapshots() ([]SnapshotRef, error) {
	inventories, err := sandbox.ListInventories(m.getProfileOptions())
	refs := []SnapshotRef{}
	for _, inventory := range inventories {
		if inventory.Removed {
			continue
		}
		for _, name := range slices.Backward(inventory.Snapshots) {
			refs = append(refs, SnapshotRef{SandboxRef{inventory.Task, inventory.GetProjectDir()}, name})
		}
	}
	slices.SortStableFunc(refs, func(a, b SnapshotRef) int { return cmp.Compare(a.Task, b.Task) })
	if len(refs) > 0 {
		return refs, nil // an unreadable record hides no other
	}
	return refs, err
}
