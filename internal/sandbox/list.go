package sandbox

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/wire"
)

// states are the values of Summary.State.
var states = []string{
	string(backend.Running), string(backend.Paused), string(backend.Stopped), string(Parked),
	string(backend.Absent), string(Unknown), string(Removed),
}

// ListQuery is berth.ListQuery, which documents it.
type ListQuery struct {
	Labels         map[string]string
	States         []string
	IncludeRemoved bool
	Limit          int
	Cursor         string
}

// getSortKey orders sandboxes by task, project and name. A cursor is the key of a page's last sandbox.
func getSortKey(task, mount, name string) string { return task + "\x00" + mount + "\x00" + name }

func getRecordSortKey(record *store.Record) string {
	return getSortKey(record.Identity.Task, record.Identity.Mount, record.Sandbox.Name)
}

// decodeCursor validates the query, and returns the key after which its page starts.
func (q ListQuery) decodeCursor() (string, error) {
	for _, state := range q.States {
		if !slices.Contains(states, state) {
			return "", wire.Errorf(wire.Invalid, "the state %.80q is not one of %s", state, strings.Join(states, ", "))
		}
	}
	if q.Limit < 0 {
		return "", wire.Errorf(wire.Invalid, "limit is %d, and cannot be negative", q.Limit)
	}
	key, err := base64.RawURLEncoding.DecodeString(q.Cursor)
	if err != nil || q.Cursor != "" && strings.Count(string(key), "\x00") != 2 {
		return "", wire.Errorf(wire.Invalid, "the cursor %.80q is not one that a list returned", q.Cursor)
	}
	return string(key), validateLabels(q.Labels)
}

// listRecords returns the profile's records in the order of their keys. It counts as a use of Berth, which restarts the expirer.
func (p Profile) listRecords() ([]*store.Record, error) {
	p.EnsureExpirer()
	records, err := store.ListRecords(p.Config)
	slices.SortFunc(records, func(a, b *store.Record) int { return strings.Compare(getRecordSortKey(a), getRecordSortKey(b)) })
	return records, err
}

// ListSandboxes describes the profile's sandboxes, also those whose engine it fails to query.
func (p Profile) ListSandboxes(ctx context.Context) ([]Summary, error) {
	summaries, _, err := p.ListPage(ctx, ListQuery{})
	return summaries, err
}

// ListPage is ListSandboxes for those that query selects. It asks an engine only about those that the records do not exclude.
func (p Profile) ListPage(ctx context.Context, query ListQuery) (summaries []Summary, nextCursor string, err error) {
	previousKey, err := query.decodeCursor()
	if err != nil {
		return nil, "", err
	}
	records, listErr := p.listRecords()
	includesRemoved := query.IncludeRemoved || slices.Contains(query.States, string(Removed))
	records = slices.DeleteFunc(records, func(record *store.Record) bool {
		isListed := record.Exists() || includesRemoved && record.IsRemoved()
		return !isListed || !record.HasLabels(query.Labels) || getRecordSortKey(record) <= previousKey
	})
	var lastKey string
	if query.Limit > 0 && len(records) > query.Limit && len(query.States) == 0 {
		records = records[:query.Limit]
		lastKey = getRecordSortKey(records[query.Limit-1])
	}
	summaries, err = p.summarizeRecords(ctx, records)
	summaries = slices.DeleteFunc(summaries, func(summary Summary) bool {
		return len(query.States) > 0 && !slices.Contains(query.States, string(summary.State))
	})
	if query.Limit > 0 && len(summaries) > query.Limit {
		summaries = summaries[:query.Limit]
		last := summaries[query.Limit-1]
		lastKey = getSortKey(last.Task, last.Mount, last.Name)
	}
	return summaries, base64.RawURLEncoding.EncodeToString([]byte(lastKey)), cmp.Or(listErr, err)
}

// summarizeRecords keeps the order of records. It omits a private sandbox that has ended, and a removed one that kept nothing.
func (p Profile) summarizeRecords(ctx context.Context, records []*store.Record) (summaries []Summary, firstErr error) {
	liveRecordsByBackend := map[string][]*store.Record{}
	drivers := map[string]backend.Backend{}
	for _, record := range records {
		if _, isKnown := drivers[record.Backend]; !isKnown {
			driver, err := p.NewBackend(record.Backend)
			drivers[record.Backend] = driver
			firstErr = cmp.Or(firstErr, err)
		}
		if drivers[record.Backend] != nil && record.Phase != store.PhaseRemoved {
			liveRecordsByBackend[record.Backend] = append(liveRecordsByBackend[record.Backend], record)
		}
	}
	statusByRecord := map[*store.Record]backend.Status{}
	for name, liveRecords := range liveRecordsByBackend {
		statuses := make([]backend.Status, len(liveRecords))
		err := findStatuses(ctx, drivers[name], liveRecords, statuses)
		firstErr = cmp.Or(firstErr, err)
		for index, record := range liveRecords {
			statusByRecord[record] = statuses[index]
		}
	}
	summaries = make([]Summary, 0, len(records))
	for _, record := range records {
		sandbox := resolvedSandbox{Record: record, driver: drivers[record.Backend]}
		hasEnded := record.Sandbox.Private && statusByRecord[record].State == backend.Absent
		if !hasEnded && (record.Phase != store.PhaseRemoved || sandbox.hasPersistentFiles()) {
			summaries = append(summaries, sandbox.summarize(statusByRecord[record]))
		}
	}
	return summaries, firstErr
}

// findStatuses fills in a status for each record, and leaves it empty where the lookup failed.
func findStatuses(ctx context.Context, driver backend.Backend, records []*store.Record, statuses []backend.Status) error {
	if finder, isBatchFinder := driver.(backend.BatchFinder); isBatchFinder {
		var sandboxes []*backend.Sandbox
		for _, record := range records {
			sandboxes = append(sandboxes, &record.Sandbox)
		}
		found, err := finder.FindAll(ctx, sandboxes)
		copy(statuses, found)
		return err
	}
	var lookups errgroup.Group
	lookups.SetLimit(8)
	for i, record := range records {
		lookups.Go(func() (err error) {
			statuses[i], err = resolvedSandbox{Record: record, driver: driver}.FindStatus(ctx)
			return err
		})
	}
	return lookups.Wait()
}
