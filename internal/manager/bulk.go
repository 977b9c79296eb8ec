package manager

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/impact"
	"github.com/berth/berth/internal/retention"
	"github.com/berth/berth/internal/sandbox"
)

// BulkAction is an operation on many sandboxes.
type BulkAction string

// The values are also what the CLI prints after a success.
const (
	BulkStop   BulkAction = "stopped"
	BulkPause  BulkAction = "paused"
	BulkResume BulkAction = "resumed"
	BulkRemove BulkAction = "removed"
	BulkPurge  BulkAction = "purged"
)

func (a BulkAction) getOperation() func(sandbox.Operations, context.Context) error {
	switch a {
	case BulkStop:
		return sandbox.Operations.Stop
	case BulkPause:
		return sandbox.Operations.Pause
	case BulkResume:
		return sandbox.Operations.Resume
	case BulkRemove:
		return sandbox.Operations.Remove
	case BulkPurge:
		return sandbox.Operations.RemoveWithFiles
	}
	panic(fmt.Sprintf("unknown bulk action %q", string(a)))
}

// BulkSelector chooses sandboxes by exactly one of its fields.
type BulkSelector struct {
	Tasks  []string          `json:"tasks" doc:"Task ids. Give exactly one of tasks, labels and all."`
	Labels map[string]string `json:"labels" doc:"All must match. An empty object is rejected."`
	All    bool              `json:"all"`
}

// BulkResult is the outcome of a BulkAction on one sandbox.
type BulkResult struct {
	Task  string `json:"task"`
	Mount string `json:"mount,omitempty"`
	Error string `json:"error,omitempty" doc:"Absent after a success."`
	Code  string `json:"code,omitempty" doc:"The code that a request for this sandbox alone would have failed with."`
	// Err is Error's cause, from which a front end derives Code.
	Err error `json:"-"`
}

// BulkPlan is what a BulkAction deletes and keeps. Execute acts on the sandboxes that the plan was made for, and on no other.
type BulkPlan struct {
	impact.Plan
	// Tasks are those of the selected sandboxes that exist.
	Tasks       []string
	action      BulkAction
	root        string
	selection   sandbox.Selection
	inventories []sandbox.Inventory
}

// PlanBulk selects sandboxes of the profile that options name. It does not call an engine.
func PlanBulk(options berth.Options, selector BulkSelector, action BulkAction) (BulkPlan, error) {
	profile, err := sandbox.LoadProfile(sandbox.Options(options))
	if err != nil {
		return BulkPlan{}, err
	}
	selection, err := profile.Select(sandbox.Selector{
		Tasks: selector.Tasks, Labels: selector.Labels, All: selector.All, IncludeRemoved: action == BulkPurge,
	})
	if err != nil {
		return BulkPlan{}, err
	}
	plan := BulkPlan{action: action, root: profile.Config.Root, selection: selection, inventories: selection.ListInventories()}
	for _, inventory := range plan.inventories {
		plan.Tasks = append(plan.Tasks, inventory.Task)
	}
	if request, canDelete := plan.getRequest(); canDelete {
		plan.Plan = buildPlan(request, plan.inventories...)
	}
	return plan, nil
}

func (p BulkPlan) getRequest() (request impact.Request, canDelete bool) {
	operations := map[BulkAction]impact.Operation{BulkStop: impact.Stop, BulkRemove: impact.Remove, BulkPurge: impact.RemovePurge}
	request.Operation, canDelete = operations[p.action]
	return request, canDelete
}

// FindUnsavedWork lists the sandboxes in which the plan deletes work with no other copy, or that a board needs.
func (p BulkPlan) FindUnsavedWork(ctx context.Context) []RetentionReason {
	request, canDelete := p.getRequest()
	if !canDelete {
		return nil
	}
	return p.findReasons(func(inventory sandbox.Inventory) []string {
		reasons := retention.FindWorkDeletedBy(ctx, inventory, buildPlan(request, inventory))
		if reason := retention.FindBoardUse(ctx, p.root, inventory.Task); reason != "" {
			reasons = append(reasons, reason)
		}
		return reasons
	})
}

// FindUnappliedWork lists the sandboxes whose copied project has changes. It is quick for those with no copy.
func (p BulkPlan) FindUnappliedWork(ctx context.Context) []RetentionReason {
	return p.findReasons(func(inventory sandbox.Inventory) []string { return inventory.FindUnappliedWork(ctx) })
}

func (p BulkPlan) findReasons(check func(sandbox.Inventory) []string) (unsaved []RetentionReason) {
	reasons := make([][]string, len(p.inventories))
	var group errgroup.Group
	group.SetLimit(maxConcurrentInspections)
	for index, inventory := range p.inventories {
		group.Go(func() error {
			reasons[index] = check(inventory)
			return nil
		})
	}
	_ = group.Wait() // no function fails
	for index, inventory := range p.inventories {
		if len(reasons[index]) > 0 {
			unsaved = append(unsaved, RetentionReason{Task: inventory.Task, Reason: strings.Join(reasons[index], "; ")})
		}
	}
	return unsaved
}

// Execute applies the action concurrently, and returns a result for each selected sandbox. The list is never nil.
func (p BulkPlan) Execute(ctx context.Context) []BulkResult {
	results := []BulkResult{}
	for _, outcome := range p.selection.Run(ctx, p.action.getOperation()) {
		result := BulkResult{Task: outcome.Task, Mount: outcome.Mount, Err: outcome.Err}
		if outcome.Err != nil {
			result.Error = outcome.Err.Error()
		}
		results = append(results, result)
	}
	return results
}

// RunBulk applies action to the selected sandboxes, and continues if ctx is cancelled. A task id selects a sandbox without a project.
func (m *Manager) RunBulk(ctx context.Context, selector BulkSelector, action BulkAction) ([]BulkResult, error) {
	plan, err := PlanBulk(berth.Options{Home: m.home.Root, Profile: m.home.Profile, NoProject: true}, selector, action)
	if err != nil {
		return nil, err
	}
	return m.executeBulk(ctx, plan), nil
}

// executeBulk is plan.Execute, and drops what the manager holds for the sandboxes that it removes.
func (m *Manager) executeBulk(ctx context.Context, plan BulkPlan) []BulkResult {
	results := plan.Execute(context.WithoutCancel(ctx))
	for _, result := range results {
		if result.Err == nil && (plan.action == BulkRemove || plan.action == BulkPurge) {
			m.evictSandbox(Address{Task: result.Task, Mount: result.Mount})
		}
	}
	return results
}

// evictSandbox drops what the manager holds for a sandbox that has been removed.
func (m *Manager) evictSandbox(address Address) {
	m.clients.evict(address)
	m.sampleSeries.Delete(address)
	m.secretValues.Delete(address)
}
