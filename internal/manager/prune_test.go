package manager

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/sandbox/maintenance"
)

func TestPruneSelectsOnlyCandidatesWithNoRetentionReason(t *testing.T) {
	var candidates []maintenance.Unused
	for _, name := range []string{"idle", "edited", "deleted"} {
		candidates = append(candidates, maintenance.Unused{Task: name, Name: name})
	}
	var inventories []sandbox.Inventory
	for _, name := range []string{"recent", "edited", "idle"} {
		inventories = append(inventories, sandbox.Inventory{Task: name, Name: name, Snapshots: []string{name}})
	}
	plan := selectPrunable(candidates, inventories, func(inventory sandbox.Inventory) string {
		return map[string]string{"edited": "uncommitted changes"}[inventory.Task]
	})
	if len(plan.Selected) != 1 || len(plan.Retained) != 1 {
		t.Fatalf("selected %v and retained %v, expected one of each", plan.Selected, plan.Retained)
	}
	assertEqual(t, plan.Selected[0].Task, "idle")
	assertEqual(t, plan.Retained[0], RetentionReason{Task: "edited", Reason: "uncommitted changes"})
	deleted := fmt.Sprint(plan.Deletes)
	assertEqual(t, strings.Contains(deleted, `snapshot "idle"`), true)
	assertEqual(t, strings.Contains(deleted, "edited") || strings.Contains(deleted, "recent"), false)
}
