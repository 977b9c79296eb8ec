package sandbox

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/wire"
)

// MaxSelectorTasks bounds Selector.Tasks.
const MaxSelectorTasks = 10_000

// Selector is berth.Selector, which documents it and converts to this type.
type Selector struct {
	Tasks          []string
	Labels         map[string]string
	All            bool
	IncludeRemoved bool
}

// BulkResult is berth.BulkResult, which documents it and converts from this type.
type BulkResult struct {
	Task, Mount string
	Err         error
}

// Selection is the sandboxes that a selector matched. An operation on it affects no sandbox that was created later.
type Selection struct {
	profile Profile
	targets []target
}

// target has a record, or else result has the reason why not.
type target struct {
	record *store.Record
	result BulkResult
}

func (s Selector) validate() error {
	kinds := slices.DeleteFunc([]bool{len(s.Tasks) > 0, len(s.Labels) > 0, s.All}, func(isSet bool) bool { return !isSet })
	switch {
	case len(kinds) != 1:
		return wire.Errorf(wire.Invalid, "select sandboxes by exactly one of tasks, labels and all; an empty selector selects nothing")
	case len(s.Tasks) > MaxSelectorTasks:
		return wire.Errorf(wire.Invalid, "a selector has at most %d tasks, and this has %d", MaxSelectorTasks, len(s.Tasks))
	case slices.Contains(s.Tasks, ""):
		return wire.Errorf(wire.Invalid, "a selector's task id is empty")
	}
	return validateLabels(s.Labels)
}

// Select finds the sandboxes that selector matches. It does not call an engine.
func (p Profile) Select(selector Selector) (Selection, error) {
	if err := selector.validate(); err != nil {
		return Selection{}, err
	}
	selection := Selection{profile: p}
	isSelectable := func(record *store.Record) bool {
		return record.Exists() || selector.IncludeRemoved && record.IsRemoved()
	}
	if len(selector.Tasks) > 0 {
		isSelected := map[string]bool{}
		for _, task := range selector.Tasks {
			if !isSelected[task] {
				selection.targets = append(selection.targets, p.findTarget(task, isSelectable))
			}
			isSelected[task] = true
		}
		return selection, nil
	}
	records, listErr := p.listRecords()
	for _, record := range records {
		if isSelectable(record) && record.HasLabels(selector.Labels) {
			selection.targets = append(selection.targets, newTarget(record))
		}
	}
	if listErr != nil { // a damaged record may match
		selection.targets = append(selection.targets, target{result: BulkResult{Err: listErr}})
	}
	return selection, nil
}

// SelectAnnotated selects the records, in any phase, whose annotation key has one of values. It does not need their projects to exist.
// A damaged record is reported, and hides no other.
func (p Profile) SelectAnnotated(key string, values []string) (Selection, error) {
	selection := Selection{profile: p}
	records, err := store.ListRecords(p.Config)
	for _, record := range records {
		if slices.Contains(values, record.Annotations[key]) {
			selection.targets = append(selection.targets, newTarget(record))
		}
	}
	return selection, err
}

func newTarget(record *store.Record) target {
	return target{record: record, result: BulkResult{Task: record.Identity.Task, Mount: record.Identity.Mount}}
}

// Filter returns the sandboxes of the selection for which isKept is true.
func (s Selection) Filter(isKept func(task, mount string, isPrivate bool) bool) Selection {
	s.targets = slices.DeleteFunc(slices.Clone(s.targets), func(candidate target) bool {
		return candidate.record == nil || !isKept(candidate.result.Task, candidate.result.Mount, candidate.record.Sandbox.Private)
	})
	return s
}

func (p Profile) findTarget(task string, isSelectable func(*store.Record) bool) target {
	p.Options.Task = task
	client, err := p.NewClient(ExistingOnly)
	if err == nil {
		err = client.CheckFallback()
	}
	if err != nil {
		return target{result: BulkResult{Task: task, Err: err}}
	}
	record, err := client.Identity.ReadRecord()
	if err == nil && !isSelectable(record) {
		record = nil
		err = client.Identity.NewNotFoundError()
	}
	return target{record: record, result: BulkResult{Task: task, Mount: client.Identity.Mount, Err: err}}
}

// ListInventories describes the selected sandboxes.
func (s Selection) ListInventories() (inventories []Inventory) {
	for _, target := range s.targets {
		if target.record != nil {
			inventory, _ := s.profile.buildInventory(target.record) // the operation reports the error
			inventories = append(inventories, inventory)
		}
	}
	return inventories
}

// Run applies operation to the sandboxes concurrently. A failure does not stop the others.
func (s Selection) Run(ctx context.Context, operation func(Operations, context.Context) error) []BulkResult {
	results := make([]BulkResult, len(s.targets))
	// Private sandboxes are first, since the files that they share belong to the others.
	for _, isPrivate := range []bool{true, false} {
		var group errgroup.Group
		group.SetLimit(getForkConcurrency())
		for index, target := range s.targets {
			if target.record == nil {
				results[index] = target.result
			} else if target.record.Sandbox.Private == isPrivate {
				group.Go(func() error {
					results[index] = target.result
					results[index].Err = s.runOn(ctx, target.record, operation)
					return nil
				})
			}
		}
		_ = group.Wait() // no function fails
	}
	return results
}

func (s Selection) runOn(ctx context.Context, record *store.Record, operation func(Operations, context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	client := s.profile.NewClientOf(record.Identity)
	client.requiredInstanceID = record.Sandbox.InstanceID
	return operation(client.Operations(), ctx)
}

// RemoveWithFiles is Purge, except that it leaves the files which a private sandbox shares with its task.
func (o Operations) RemoveWithFiles(ctx context.Context) error {
	if o.client.Identity.IsPrivate() {
		return o.Remove(ctx)
	}
	return o.Purge(ctx)
}
