package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/backendtest"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/wire"
)

var keptContents = backendtest.Contents{Files: "kept"}

func updateWith(update UpdateOptions) func(fixture) error {
	return func(f fixture) error { return f.getOperations().Update(f.Context(), update) }
}

func enableAutoResume(f fixture, _ backend.Sandbox) {
	f.requireNoError(updateWith(UpdateOptions{AutoResume: new(true)})(f))
}

func setPaused(f fixture, sandbox backend.Sandbox) {
	enableAutoResume(f, sandbox)
	f.requireNoError(f.getOperations().Pause(f.Context()))
}

// setExpired gives the main sandbox a TTL of an hour whose deadline has passed.
func setExpired(action string) func(fixture, backend.Sandbox) {
	return func(f fixture, _ backend.Sandbox) {
		record := f.readRecord("")
		record.Expiry = store.Expiry{Deadline: time.Unix(1, 0), TTL: time.Hour, Action: action}
		record.AutoResume = true
		f.requireNoError(record.Save())
	}
}

// runExpirer does what the expirer's process does for each entry, on the fake engine.
func runExpirer(f fixture) error {
	client := f.newClient(Options{})
	index := client.Identity.GetExpiryIndex()
	entries, err := index.ListEntries()
	for _, entry := range entries {
		err = errors.Join(err, index.WithRecord(f.Context(), entry, func(record *store.Record) error {
			machine, err := client.newMachine(record)
			if err != nil {
				return err
			}
			return machine.expire(f.Context())
		}))
	}
	return err
}

func keepFilesOfFork(f fixture, _ backend.Sandbox) {
	f.engine.WriteContents(f.attach("fork").Sandbox, keptContents)
	f.requireNoError(f.newClient(Options{Task: "fork"}).Operations().Remove(f.Context()))
}

func (f fixture) readRecord(task string) *store.Record {
	f.Helper()
	record, err := f.newClient(Options{Task: task}).Identity.ReadRecord()
	f.requireNoError(err)
	return record
}

func (f fixture) hasKeptContents(task string) bool {
	record := f.readRecord(task)
	return record.IsRemoved() && f.engine.ReadContents(record.Sandbox) == keptContents
}

func (f fixture) getProfile() Profile { return f.newClient(Options{}).resolver.profile }

func (f fixture) requireError(err, expected error) {
	f.Helper()
	if !errors.Is(err, expected) {
		f.Fatalf("got the error %v, expected %v", err, expected)
	}
}

// listTasks returns the tasks of each page, with "|" between pages.
func (f fixture) listTasks(query ListQuery) string {
	f.Helper()
	var pages []string
	for {
		summaries, nextCursor, err := f.getProfile().ListPage(f.Context(), query)
		f.requireNoError(err)
		var tasks []string
		for _, summary := range summaries {
			tasks = append(tasks, summary.Task)
		}
		pages = append(pages, strings.Join(tasks, " "))
		if nextCursor == "" {
			return strings.Join(pages, "|")
		}
		query.Cursor = nextCursor
	}
}

func TestInvalidMetadataIsRejected(t *testing.T) {
	tooManyLabels := map[string]string{}
	for number := range MaxLabelCount + 1 {
		tooManyLabels[strconv.Itoa(number)] = ""
	}
	for name, update := range map[string]UpdateOptions{
		"empty key":         {Labels: map[string]string{"": "a"}},
		"key with =":        {Labels: map[string]string{"a=b": "a"}},
		"long key":          {Labels: map[string]string{strings.Repeat("k", MaxLabelKeyBytes+1): ""}},
		"long value":        {Labels: map[string]string{"k": strings.Repeat("v", MaxLabelValueBytes+1)}},
		"invalid UTF-8":     {Labels: map[string]string{"k": "\xff"}},
		"too many labels":   {Labels: tooManyLabels},
		"set and removed":   {Labels: map[string]string{"k": "v"}, RemoveLabels: []string{"k"}},
		"large annotation":  {Annotations: map[string]string{"k": strings.Repeat("v", MaxAnnotationBytes)}},
		"negative TTL":      {TTL: -time.Second},
		"long TTL":          {TTL: MaxTTL + 1},
		"set and extended":  {TTL: time.Hour, ExtendTTL: time.Hour},
		"extension of none": {ExtendTTL: time.Hour, Labels: map[string]string{"k": "v"}},
		"unknown action":    {TTL: time.Hour, OnExpiry: "stop"},
	} {
		var metadata store.Metadata
		if err := update.applyTo(&metadata); !errors.Is(err, wire.Invalid) || metadata.Labels != nil || metadata.Expiry.TTL != 0 {
			t.Errorf("%s: got %v and %+v", name, err, metadata)
		}
	}
}

func TestTTLChangesKeepOneIndexEntry(t *testing.T) {
	f := newFixture(t)
	index := f.attach("").Identity.GetExpiryIndex()
	for _, step := range []struct {
		update   UpdateOptions
		expected time.Duration
	}{
		{UpdateOptions{MinTTL: time.Hour}, 0},
		{UpdateOptions{TTL: 2 * time.Hour}, 2 * time.Hour},
		{UpdateOptions{MinTTL: time.Hour}, 2 * time.Hour},
		{UpdateOptions{MinTTL: 3 * time.Hour}, 3 * time.Hour},
		{UpdateOptions{ExtendTTL: time.Hour}, 4 * time.Hour},
		{UpdateOptions{TTL: time.Hour}, time.Hour},
		{UpdateOptions{TTL: NoTTL}, 0},
	} {
		f.requireNoError(updateWith(step.update)(f))
		deadline := f.readRecord("").Expiry.Deadline
		entries, _ := index.ListEntries()
		isIndexed := len(entries) == 1 && entries[0].DeadlineMillis == deadline.UnixMilli() || len(entries) == 0 && deadline.IsZero()
		if max(time.Until(deadline), 0).Round(time.Hour) != step.expected || !isIndexed {
			t.Errorf("after %+v the deadline is %v, and the index has %v", step.update, deadline, entries)
		}
	}
}

func TestMetadataUpgradesAFormat1Record(t *testing.T) {
	f := newFixture(t)
	record := f.attach("")
	record.Format = 1
	f.requireNoError(record.Save())
	f.requireNoError(f.getOperations().Stop(f.Context()))
	formatBefore := f.attach("").Format
	f.requireNoError(updateWith(UpdateOptions{TTL: time.Hour})(f))
	if formatAfter := f.readRecord("").Format; formatBefore != 1 || formatAfter != 2 {
		t.Errorf("the format is %d without a TTL, and %d with one", formatBefore, formatAfter)
	}
}

func TestExpiredSandboxIsGoneBeforeTheExpirerRuns(t *testing.T) {
	f := newFixture(t)
	owner := f.newClient(Options{TTL: time.Hour})
	f.requireNoError(owner.Attach(f.Context()))
	owner.closeSession()
	setExpired(ExpiryRemove)(f, backend.Sandbox{})
	if tasks := f.listTasks(ListQuery{IncludeRemoved: true}); tasks != "" {
		t.Errorf("listed %q", tasks)
	}
	_, err := owner.Inspector().Describe(f.Context())
	f.requireError(err, store.ErrNoSandbox)
	f.requireError(updateWith(UpdateOptions{TTL: time.Hour})(f), store.ErrNoSandbox)
	_, err = owner.ensureSession(f.Context())
	f.requireError(err, store.ErrNoSandbox)
	if count := f.engine.CountResources(); count != 0 {
		t.Errorf("the engine has %d resources", count)
	}
}

func TestResumeRestartsTheTTLThatPaused(t *testing.T) {
	f := newFixture(t)
	setExpired(ExpiryPause)(f, f.attach("").Sandbox)
	f.requireNoError(runExpirer(f))
	if record := f.readRecord(""); !record.IsPaused || !record.Expiry.Deadline.IsZero() {
		t.Errorf("after the expiry: %+v", record.Metadata)
	}
	if record := f.attach(""); record.IsPaused || time.Until(record.Expiry.Deadline).Round(time.Hour) != time.Hour {
		t.Errorf("after a call: %+v", record.Metadata)
	}
}

func TestForkInheritsOnlyTheDeadline(t *testing.T) {
	f := newFixture(t)
	text := map[string]string{"key": "value"}
	f.requireNoError(attachWith(Options{Labels: text, Annotations: text, TTL: time.Hour, AutoResume: true})(f))
	saveSnapshot(f, backend.Sandbox{})
	parentDeadline := f.readRecord("").Expiry.Deadline
	for task, ttl := range map[string]time.Duration{"inherited": 0, "own": 5 * time.Hour, "none": NoTTL} {
		forks, err := f.getOperations().ForkMany(f.Context(), task, 2, ForkOptions{Snapshot: "saved", TTL: ttl})
		f.requireNoError(err)
		fork := f.readRecord(task + "-2").Metadata
		isExpected := map[string]bool{
			"inherited": fork.Expiry.Deadline.Equal(parentDeadline) && len(forks[1].Notices.Drain()) == 1,
			"own":       time.Until(fork.Expiry.Deadline).Round(time.Hour) == ttl,
			"none":      fork.Expiry.Deadline.IsZero(),
		}[task]
		hasOrigin := *fork.Origin == store.Origin{Task: "main", Snapshot: "saved"}
		if !isExpected || !hasOrigin || fork.Labels != nil || fork.Annotations != nil || fork.AutoResume {
			t.Errorf("%s: %+v", task, fork)
		}
	}
}

func TestListFiltersAndPages(t *testing.T) {
	f := newFixture(t)
	for index, task := range []string{"e", "d", "c", "b", "a"} {
		f.requireNoError(attachWith(Options{Task: task, Labels: map[string]string{"parity": strconv.Itoa(index % 2)}})(f))
	}
	f.requireNoError(f.newClient(Options{Task: "c"}).Operations().Stop(f.Context()))
	keepFilesOfFork(f, backend.Sandbox{})
	for expected, query := range map[string]ListQuery{
		"a b c d e":      {},
		"a b|c d|e":      {Limit: 2},
		"a b c|d e fork": {Limit: 3, IncludeRemoved: true},
		"a c|e":          {Limit: 2, Labels: map[string]string{"parity": "0"}},
		"a b|d e":        {Limit: 2, States: []string{"running"}},
		"c fork":         {States: []string{"stopped", "removed"}},
		"":               {Labels: map[string]string{"absent": ""}},
	} {
		if tasks := f.listTasks(query); tasks != expected {
			t.Errorf("%+v: got %q, expected %q", query, tasks, expected)
		}
	}
	for _, query := range []ListQuery{{Limit: -1}, {Cursor: "abcd"}, {States: []string{"asleep"}}} {
		_, _, err := f.getProfile().ListPage(f.Context(), query)
		f.requireError(err, wire.Invalid)
	}
}

func TestSelectionActsOnlyOnWhatItSelected(t *testing.T) {
	f := newFixture(t)
	labels := map[string]string{"run": "1"}
	for _, selector := range []Selector{{}, {Labels: map[string]string{}}, {Tasks: []string{""}}, {All: true, Labels: labels}} {
		_, err := f.getProfile().Select(selector)
		f.requireError(err, wire.Invalid)
	}
	f.attach("unlabelled")
	for _, task := range []string{"first", "replaced"} {
		f.requireNoError(attachWith(Options{Task: task, Labels: labels})(f))
	}
	selection, err := f.getProfile().Select(Selector{Labels: labels})
	f.requireNoError(err)
	f.requireNoError(f.newClient(Options{Task: "replaced"}).Operations().Purge(f.Context()))
	f.attach("replaced")
	results := selection.Run(f.Context(), Operations.RemoveWithFiles)
	f.requireNoError(results[0].Err)
	f.requireError(results[1].Err, store.ErrNoSandbox)
	if tasks := f.listTasks(ListQuery{}); tasks != "replaced unlabelled" {
		t.Errorf("%q remain", tasks)
	}
}

func TestForkMovesKeptFilesToAnotherTask(t *testing.T) {
	f := newFixture(t)
	f.writeContents(workContents)
	var storageOwners []string
	for _, keptTask := range []string{"fork.kept-1", "fork.kept-2"} {
		keepFilesOfFork(f, backend.Sandbox{})
		parent := f.newClient(Options{})
		fork, err := parent.Operations().Fork(f.Context(), "fork", ForkOptions{})
		f.requireNoError(err)
		f.requireNoError(fork.Close())
		if notices := parent.Notices.Drain(); !f.hasKeptContents(keptTask) || !strings.Contains(fmt.Sprint(notices), keptTask) {
			t.Errorf("%s lacks the kept files, or %q does not name it", keptTask, notices)
		}
		f.requireNoError(fork.Operations().Purge(f.Context()))
		storageOwners = append(storageOwners, f.readRecord(keptTask).Sandbox.StorageOwner)
	}
	storageOwners = append(storageOwners, f.attach("fork").Sandbox.StorageOwner)
	if len(slices.Compact(slices.Sorted(slices.Values(storageOwners)))) != 3 {
		t.Errorf("two tasks share an engine's storage: %q", storageOwners)
	}
}

func TestLimitOnSandboxes(t *testing.T) {
	const limit = 3
	f := newFixture(t)
	f.requireNoError(config.Set(config.Home{Root: f.engine.Root, Profile: config.DefaultProfile}, config.KeyMaxSandboxes, strconv.Itoa(limit)))
	f.attach("")
	_, err := f.getOperations().ForkMany(f.Context(), "fork", limit, ForkOptions{})
	f.requireError(err, ErrSandboxLimit)
	var creators sync.WaitGroup
	var rejectionCount atomic.Int32
	for number := range 10 {
		client := f.newClient(Options{Task: strconv.Itoa(number)})
		creators.Go(func() {
			if errors.Is(client.Attach(f.Context()), ErrSandboxLimit) {
				rejectionCount.Add(1)
			}
		})
	}
	creators.Wait()
	entries, _ := os.ReadDir(filepath.Dir(f.readRecord("").Sandbox.Dir))
	if rejectionCount.Load() != 8 || f.engine.CountResources() != limit || len(entries) != limit {
		t.Fatalf("%d were rejected, the engine has %d, and the disk has %v", rejectionCount.Load(), f.engine.CountResources(), entries)
	}
	f.requireNoError(f.getOperations().Recreate(f.Context())) // it counts already
	f.requireNoError(f.getOperations().Stop(f.Context()))
	f.attach("another")
	f.requireError(attachWith(Options{})(f), ErrSandboxLimit)
}
