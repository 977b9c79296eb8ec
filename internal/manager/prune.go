package manager

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/impact"
	"github.com/berth/berth/internal/retention"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/sandbox/maintenance"
)

// PruneRequest selects the sandboxes to prune.
type PruneRequest struct {
	OlderThan time.Duration
	// DiscardUnsaved also selects those that hold unsaved work. One that a board needs is never selected.
	DiscardUnsaved bool
}

// PrunePlan is what pruning would delete. A dry run and a real run share it.
type PrunePlan struct {
	impact.Plan
	// Selected is never nil.
	Selected []maintenance.Unused
	// Retained lists the unused sandboxes that are not deleted.
	Retained []RetentionReason
	// ListError says why some sandboxes could not be considered.
	ListError error
	profile   sandbox.Profile
}

// PlanPrune selects the unused sandboxes that may be deleted. If options name a task, it considers only that task's.
func PlanPrune(ctx context.Context, options berth.Options, request PruneRequest) (PrunePlan, error) {
	profile, err := sandbox.LoadProfile(sandbox.Options(options))
	if err != nil {
		return PrunePlan{}, err
	}
	candidates, listErr := maintenance.ListUnused(ctx, profile, request.OlderThan)
	inventories, _ := sandbox.ListInventories(withoutWarnings(options)) // listErr reports an unreadable record
	plan := selectPrunable(candidates, inventories, func(inventory sandbox.Inventory) string {
		reason := retention.FindBoardUse(ctx, profile.Config.Root, inventory.Task)
		if reason == "" && !request.DiscardUnsaved {
			reason = strings.Join(retention.FindUnsavedWork(ctx, inventory), "; ")
		}
		return reason
	})
	if err := ctx.Err(); err != nil { // an interrupted check may have missed unsaved work
		return PrunePlan{}, err
	}
	plan.ListError = listErr
	plan.profile = profile
	return plan, nil
}

// selectPrunable selects the candidates for which findRetentionReason returns "".
func selectPrunable(
	candidates []maintenance.Unused, inventories []sandbox.Inventory, findRetentionReason func(sandbox.Inventory) string,
) PrunePlan {
	plan := PrunePlan{Selected: []maintenance.Unused{}}
	var selectedInventories []sandbox.Inventory
	for _, candidate := range candidates {
		index := slices.IndexFunc(inventories, func(inventory sandbox.Inventory) bool { return inventory.Name == candidate.Name })
		if index < 0 { // another process has deleted it
			continue
		}
		if reason := findRetentionReason(inventories[index]); reason != "" {
			plan.Retained = append(plan.Retained, RetentionReason{Task: candidate.Task, Reason: reason, Mount: candidate.Mount})
			continue
		}
		plan.Selected = append(plan.Selected, candidate)
		selectedInventories = append(selectedInventories, inventories[index])
	}
	plan.Plan = buildPlan(impact.Request{Operation: impact.Prune}, selectedInventories...)
	return plan
}

// Execute deletes the selected sandboxes that are still unused, and returns them.
func (p PrunePlan) Execute(ctx context.Context) ([]maintenance.Unused, error) {
	return maintenance.Prune(ctx, p.profile, p.Selected)
}
