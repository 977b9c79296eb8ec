package manager

import (
	"context"

	"github.com/berth/berth/internal/impact"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/wire"
)

// SandboxRef is an Address in JSON.
type SandboxRef struct {
	Task  string `json:"task" required:"true"`
	Mount string `json:"mount,omitempty"`
}

// PlanRequest names an operation and the sandboxes that it would apply to.
type PlanRequest struct {
	Operation string       `json:"operation" required:"true" enum:"stop,rm,rm-purge,snapshot-restore,snapshot-rm"`
	Snapshot  string       `json:"snapshot" doc:"For the operations on a snapshot, which take one sandbox."`
	Sandboxes []SandboxRef `json:"sandboxes" required:"true"`
}

// OperationPlan is what an operation deletes and keeps.
type OperationPlan struct {
	impact.Plan
	UnsavedWork []string `json:"unsaved_work" doc:"Work with no other copy that is deleted, and tasks that need a sandbox."`
}

var bulkActionsByOperation = map[impact.Operation]BulkAction{
	impact.Stop: BulkStop, impact.Remove: BulkRemove, impact.RemovePurge: BulkPurge,
}

// PlanRequestedOperation returns the plan that the CLI shows for the same operation. It changes nothing.
func (m *Manager) PlanRequestedOperation(ctx context.Context, request PlanRequest) (OperationPlan, error) {
	operation := impact.Operation(request.Operation)
	action, isBulkAction := bulkActionsByOperation[operation]
	isOnSnapshot := operation == impact.RestoreSnapshot || operation == impact.DeleteSnapshot
	if !isBulkAction && !isOnSnapshot {
		return OperationPlan{}, wire.Errorf(wire.Invalid, "the operation %.80q has no plan", operation)
	}
	if isOnSnapshot != (request.Snapshot != "") || isOnSnapshot && len(request.Sandboxes) != 1 {
		return OperationPlan{}, wire.Errorf(wire.Invalid, "snapshot is required for an operation on a snapshot, with exactly one sandbox")
	}
	result := OperationPlan{UnsavedWork: []string{}}
	if isOnSnapshot {
		options, err := m.BuildOptions(Address(request.Sandboxes[0]))
		if err != nil {
			return result, err
		}
		plan, err := PlanOperation(options, impact.Request{Operation: operation, Snapshot: request.Snapshot})
		if err != nil {
			return result, err
		}
		result.Plan = plan.Plan
		result.UnsavedWork = append(result.UnsavedWork, plan.FindUnsavedWork(ctx)...)
		return result, nil
	}
	plan, err := m.selectSandboxes(request.Sandboxes, action)
	if err != nil {
		return result, err
	}
	plan.inventories = plan.selection.ListInventories()
	if len(plan.inventories) == 0 {
		return result, &NoSandboxError{Task: request.Sandboxes[0].Task}
	}
	result.Plan = buildPlan(impact.Request{Operation: operation}, plan.inventories...)
	for _, unsaved := range plan.FindUnsavedWork(ctx) {
		result.UnsavedWork = append(result.UnsavedWork, unsaved.Task+": "+unsaved.Reason)
	}
	return result, nil
}

// selectSandboxes selects by task and project, where a BulkSelector has only tasks. The result has no inventories yet.
func (m *Manager) selectSandboxes(refs []SandboxRef, action BulkAction) (BulkPlan, error) {
	if len(refs) == 0 || len(refs) > sandbox.MaxSelectorTasks {
		return BulkPlan{}, wire.Errorf(wire.Invalid, "sandboxes must have from 1 to %d items, and has %d", sandbox.MaxSelectorTasks, len(refs))
	}
	profile, err := sandbox.LoadProfile(m.getProfileOptions())
	if err != nil {
		return BulkPlan{}, err
	}
	selection, err := profile.Select(sandbox.Selector{All: true, IncludeRemoved: action == BulkPurge})
	isRequested := map[SandboxRef]bool{}
	for _, ref := range refs {
		isRequested[ref] = true
	}
	selection = selection.Filter(func(task, mount string, isPrivate bool) bool {
		// Of the private sandboxes, an address can name only one that this manager holds.
		return isRequested[SandboxRef{task, mount}] && (!isPrivate || m.clients.isPinned(Address{task, mount}))
	})
	return BulkPlan{action: action, root: m.home.Root, selection: selection}, err
}

// RunOnSelection applies action to the sandboxes that refs name, and continues if ctx is cancelled. It returns the failures.
func (m *Manager) RunOnSelection(ctx context.Context, refs []SandboxRef, action BulkAction) ([]BulkResult, error) {
	plan, err := m.selectSandboxes(refs, action)
	if err != nil {
		return nil, err
	}
	failures := []BulkResult{}
	isFound := map[SandboxRef]bool{}
	for _, result := range m.executeBulk(ctx, plan) {
		isFound[SandboxRef{result.Task, result.Mount}] = true
		if result.Err != nil {
			failures = append(failures, result)
		}
	}
	for _, ref := range refs {
		if !isFound[ref] {
			missing := &NoSandboxError{Task: ref.Task}
			failures = append(failures, BulkResult{Task: ref.Task, Mount: ref.Mount, Error: missing.Error(), Err: missing})
		}
	}
	return failures, nil
}
