package manager

import (
	"context"
	"slices"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/impact"
	"github.com/berth/berth/internal/retention"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/wire"
)

// SandboxPlan is what an operation on one sandbox deletes and keeps.
type SandboxPlan struct {
	impact.Plan
	// Task is the task id that the options resolved to.
	Task      string
	inventory sandbox.Inventory
}

// PlanOperation plans request for the sandbox that options select, even a removed one. It does not call the engine.
func PlanOperation(options berth.Options, request impact.Request) (SandboxPlan, error) {
	inventory, err := loadInventory(options)
	if err != nil {
		return SandboxPlan{}, err
	}
	if request.Snapshot != "" && !slices.Contains(inventory.Snapshots, request.Snapshot) {
		return SandboxPlan{}, wire.Errorf(wire.NotFound, "there is no snapshot %.80q; `berth snapshot ls` lists them", request.Snapshot)
	}
	return SandboxPlan{Plan: buildPlan(request, inventory), Task: inventory.Task, inventory: inventory}, nil
}

// GetProjectDir returns the directory that the sandbox mounts or has a copy of, or "".
func (p SandboxPlan) GetProjectDir() string { return p.inventory.GetProjectDir() }

// FindUnsavedWork describes the work with no other copy that the plan deletes.
func (p SandboxPlan) FindUnsavedWork(ctx context.Context) []string {
	return retention.FindWorkDeletedBy(ctx, p.inventory, p.Plan)
}

// RetentionReason is why the sandbox of a task should not be deleted.
type RetentionReason struct {
	Task, Reason string
	// Mount is the sandbox's mounted or copied project, if it has one. Only a prune plan sets it.
	Mount string
}

// ProfilePlan is what deleting a profile deletes and keeps.
type ProfilePlan struct {
	impact.Plan
	SandboxCount int
	// UnsavedWork lists the sandboxes that hold unsaved work, or that a board needs.
	UnsavedWork []RetentionReason
}

// PlanProfileDeletion plans the deletion of a profile with all its sandboxes.
func PlanProfileDeletion(ctx context.Context, home config.Home) ProfilePlan {
	inventories, _ := sandbox.ListInventories(sandbox.Options{Home: home.Root, Profile: home.Profile}) // profile.Delete reports the error
	plan := ProfilePlan{Plan: buildPlan(impact.Request{Operation: impact.DeleteProfile}, inventories...), SandboxCount: len(inventories)}
	for _, inventory := range inventories {
		reasons := retention.FindUnsavedWork(ctx, inventory)
		if reason := retention.FindBoardUse(ctx, home.Root, inventory.Task); reason != "" {
			reasons = append(reasons, reason)
		}
		if len(reasons) > 0 {
			plan.UnsavedWork = append(plan.UnsavedWork, RetentionReason{Task: inventory.Task, Reason: strings.Join(reasons, "; ")})
		}
	}
	return plan
}

func buildPlan(request impact.Request, inventories ...sandbox.Inventory) impact.Plan {
	for _, inventory := range inventories {
		request.Sandboxes = append(request.Sandboxes, inventory.Sandbox)
	}
	return impact.PlanOperation(request)
}

func loadInventory(options berth.Options) (sandbox.Inventory, error) {
	client, err := sandbox.LoadClient(withoutWarnings(options), sandbox.ExistingOnly)
	if err != nil {
		return sandbox.Inventory{}, err
	}
	return client.Inspector().GetInventory()
}

// withoutWarnings returns the options for a lookup whose config warnings another call reports.
func withoutWarnings(options berth.Options) sandbox.Options {
	options.Warn = nil
	return sandbox.Options(options)
}
