package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/humanize"
	"github.com/berth/berth/internal/impact"
	"github.com/berth/berth/internal/manager"
)

// maxPromptTasks is how many task ids a prompt names.
const maxPromptTasks = 20

// bulkFlags are the flags of a verb that acts on one sandbox, or on many.
type bulkFlags struct {
	app        *app
	cmd        *cobra.Command
	labelPairs []string
	all        bool
}

func (a *app) addBulkFlags(cmd *cobra.Command) *bulkFlags {
	selection := &bulkFlags{app: a, cmd: cmd}
	cmd.Flags().StringArrayVar(&selection.labelPairs, "label", nil, "select the sandboxes with the label `KEY=VALUE`; may be repeated")
	cmd.Flags().BoolVar(&selection.all, "all", false, "select every sandbox of the profile")
	a.addJSONFlag(cmd)
	cmd.Args = cobra.ArbitraryArgs
	return selection
}

func hasBulkSelector(cmd *cobra.Command, tasks []string) bool {
	return len(tasks) > 0 || cmd.Flags().Changed("label") || cmd.Flags().Changed("all")
}

// run applies action to the sandboxes that tasks or the flags select, after confirm, which may be nil.
// If nothing selects any, it calls runSingle for the sandbox that --task selects.
func (b *bulkFlags) run(tasks []string, action manager.BulkAction, confirm func(manager.BulkPlan) error, runSingle func() error) error {
	flags := b.cmd.Flags()
	if !hasBulkSelector(b.cmd, tasks) {
		if b.cmd.ArgsLenAtDash() == 0 { // as in `berth rm -- $TASKS` with an empty variable
			return newUsageError(b.cmd, "no task follows --")
		}
		return b.runAndReportSingle(runSingle)
	}
	for _, name := range []string{"task", "mount-cwd", "copy-cwd"} {
		if flags.Changed(name) && (name == "task" || len(tasks) == 0) {
			return newConflictError(b.cmd, "--"+name, "TASK, --label or --all")
		}
	}
	labels, err := manager.ParseLabels(b.labelPairs)
	if err != nil {
		return err
	}
	options := b.app.options
	if !flags.Changed("mount-cwd") { // a board worker's own mount applies only to its own task
		options.Dir = ""
		options.MountDir = false
	}
	plan, err := manager.PlanBulk(options, manager.BulkSelector{Tasks: tasks, Labels: labels, All: b.all}, action)
	if err != nil {
		return err
	}
	if confirm != nil && len(plan.Tasks) > 0 {
		if err := confirm(plan); err != nil {
			return err
		}
	}
	return b.app.printBulkResults(action, plan.Execute(b.cmd.Context()))
}

func (b *bulkFlags) runAndReportSingle(runSingle func() error) error {
	if !b.app.json {
		return runSingle()
	}
	plan, err := manager.PlanOperation(b.app.options, impact.Request{Operation: impact.Stop})
	if err != nil {
		return err
	}
	if err := runSingle(); err != nil {
		return err
	}
	return b.app.printJSON([]manager.BulkResult{{Task: plan.Task, Mount: plan.GetProjectDir()}})
}

func (a *app) printBulkResults(action manager.BulkAction, results []manager.BulkResult) (err error) {
	if len(results) == 0 {
		a.printNotices("no sandbox matches")
	}
	failureCount := 0
	var output strings.Builder
	for _, result := range results {
		if result.Err != nil {
			failureCount++
			cause := manager.ExplainMissingSandbox(a.options, result.Err)
			a.printNotices(strings.TrimPrefix(fmt.Sprintf("%.80s: %v", result.Task, cause), ": "))
		} else {
			output.WriteString(string(action) + " " + escapeControls(result.Task) + "\n")
		}
	}
	if a.json {
		err = a.printJSON(results)
	} else {
		_, err = fmt.Fprint(a.stdout, output.String())
	}
	if err == nil && failureCount > 0 {
		return exitCode(exitBerthFailed)
	}
	return err
}

// confirmBulkPlan asks once for all of plan's sandboxes. verb starts the question.
func (c *confirmation) confirmBulkPlan(ctx context.Context, verb string, plan manager.BulkPlan) error {
	tasks := humanize.FormatList("%.80q", plan.Tasks, maxPromptTasks)
	action := fmt.Sprintf("%s %d sandboxes: %s", verb, len(plan.Tasks), tasks)
	if len(plan.Tasks) == 1 {
		action = verb + " the sandbox " + tasks
	}
	var unsaved []string
	findWork := plan.FindUnsavedWork
	if c.yes { // the full check reads every repository of every sandbox
		findWork = plan.FindUnappliedWork
	}
	for _, reason := range findWork(ctx) {
		unsaved = append(unsaved, unsavedLabel+reason.Task+": "+reason.Reason)
	}
	return c.confirmBulkDeletion(ctx, action, plan.Plan, unsaved)
}
