package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/berth/berth/internal/impact"
	"github.com/berth/berth/internal/kanban/dispatch"
	"github.com/berth/berth/internal/manager"
)

// unsavedLabel starts a prompt's line about work that has no other copy.
const unsavedLabel = "unsaved work: "

// formatPlan returns one line for each resource.
func formatPlan(plan impact.Plan) []string {
	var lines []string
	for _, resource := range plan.Deletes {
		lines = append(lines, "deletes: "+resource.Description)
	}
	for _, resource := range plan.Keeps {
		lines = append(lines, "keeps:   "+resource.Description)
	}
	return lines
}

// confirmOperation prints the plan of an operation on the selected sandbox, and asks.
// The names of the snapshot and the sandbox are appended to action.
func (c *confirmation) confirmOperation(ctx context.Context, request impact.Request, action string) error {
	if c.yes {
		return nil
	}
	plan, err := manager.PlanOperation(c.app.options, request)
	if err != nil {
		return err
	}
	if request.Snapshot != "" {
		action = fmt.Sprintf("%s %q of the sandbox", action, request.Snapshot)
	}
	action = fmt.Sprintf("%s %.80q", action, plan.Task)
	if projectDir := plan.GetProjectDir(); projectDir != "" { // each project has its own sandbox of a task
		action += " in the project " + projectDir
	}
	details := formatPlan(plan.Plan)
	for _, reason := range plan.FindUnsavedWork(ctx) {
		details = append(details, unsavedLabel+reason)
	}
	return c.requestConsent(ctx, action, details...)
}

// confirmBulkDeletion asks before deleting sandboxes that the user has not named. With --yes it still prints the lines in unsaved.
func (c *confirmation) confirmBulkDeletion(ctx context.Context, action string, plan impact.Plan, unsaved []string) error {
	if c.yes {
		c.app.printNotices(unsaved...)
	}
	return c.requestConsent(ctx, action, append(formatPlan(plan), unsaved...)...)
}

// confirmTaskDeletion asks before deleting the workspaces of a board's tasks.
func (c *confirmation) confirmTaskDeletion(ctx context.Context, d dispatch.Dispatcher, action string, taskIDs []string) error {
	reasons, err := d.FindUnsavedWork(ctx, taskIDs)
	if err != nil {
		return err
	}
	var unsaved []string
	for _, reason := range reasons {
		unsaved = append(unsaved, unsavedLabel+reason.TaskID+": "+reason.Reason)
	}
	return c.confirmBulkDeletion(ctx, action, impact.Plan{}, unsaved)
}

// joinResources returns the resources as one phrase.
func joinResources(resources []impact.Resource) string {
	descriptions := make([]string, len(resources))
	for i, resource := range resources {
		descriptions[i] = resource.Description
	}
	return strings.Join(descriptions, ", ")
}
