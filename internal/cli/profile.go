package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/profile"
)

func (a *app) newProfileCommand() *cobra.Command {
	return newParentCommand("profile", "Manage profiles: separate settings, secrets and sandboxes",
		a.newProfileCreateCommand(), a.newProfileListCommand(), a.newProfileShowCommand(), a.newProfileUseCommand(),
		a.newProfileRenameCommand(), a.newProfileDeleteCommand())
}

func completeProfiles(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if top, err := profile.FindRoot(""); err == nil && len(args) == 0 {
		homes, _ := top.ListProfiles()
		for _, home := range homes {
			names = append(names, home.Profile)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) newProfileCreateCommand() *cobra.Command {
	var clone bool
	var from, description string
	cmd := &cobra.Command{
		Use:     "create NAME",
		Short:   "Create a profile",
		Example: "  berth profile create coder\n  berth profile create reviewer --clone-from coder",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("profile") && (!clone || from != "") {
				return newUsageError(cmd, "--profile applies only to --clone, whose source it selects")
			}
			var source *config.Home
			if clone || from != "" {
				home, err := config.FindHome("", cmp.Or(from, a.options.Profile))
				if err != nil {
					return err
				}
				source = &home
			}
			home, err := profile.Create(cmd.Context(), "", args[0], source)
			if err == nil && description != "" {
				err = config.Set(home, "worker.description", description)
			}
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(profile.Describe(cmd.Context(), home))
			}
			a.printNotices(fmt.Sprintf("made profile %s in %s; choose it with `berth -p %[1]s` or `berth profile use %[1]s`", home.Profile,
				home.Dir()))
			return nil
		},
	}
	cmd.Flags().BoolVar(&clone, "clone", false, "copy the current profile's config.yaml, .env and credential files, without API_SERVER_PORT")
	cmd.Flags().StringVar(&from, "clone-from", "", "copy them from this `profile`")
	cmd.Flags().StringVar(&description, "description", "", "the profile's description, for the board's orchestrator")
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) newProfileListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the profiles, and mark the active one",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			infos, err := profile.List(cmd.Context(), "")
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(infos)
			}
			rows := [][]string{{"  NAME", "BACKEND", "WORKER", "GATEWAY", "DESCRIPTION"}}
			for _, info := range infos {
				mark := "  "
				if info.Active {
					mark = "* "
				}
				rows = append(rows,
					[]string{
						mark + info.Name, cmp.Or(info.Backend, "(bad settings)"), formatYesNo(info.HasWorker), info.Gateway.State,
						cmp.Or(fmt.Sprintf("%.60s", info.Description), "-"),
					})
			}
			return a.printTable(rows)
		},
	}
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) newProfileShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "show [NAME]",
		Short:             "Describe a profile, by default the current one",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeProfiles,
		RunE: func(cmd *cobra.Command, args []string) error {
			home, err := a.resolveHome()
			if len(args) > 0 {
				if cmd.Flags().Changed("profile") {
					return newConflictError(cmd, "--profile", "the argument NAME")
				}
				home, err = profile.Find("", args[0])
			}
			if err != nil {
				return err
			}
			info := profile.Describe(cmd.Context(), home)
			if a.json {
				return a.printJSON(info)
			}
			rows := [][]string{
				{"Name:", info.Name}, {"Active:", formatYesNo(info.Active)}, {"Directory:", info.Dir}, {"Gateway:", info.Gateway.State},
			}
			if info.Error != "" {
				return a.printTable(append(rows, []string{"Error:", info.Error}))
			}
			return a.printTable(append(rows, [][]string{
				{"Backend:", info.Backend}, {"Worker:", formatYesNo(info.HasWorker)}, {"Description:", cmp.Or(info.Description, "-")},
				{"In .env:", cmp.Or(strings.Join(info.Secrets, ", "), "nothing")},
			}...))
		},
	}
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) newProfileUseCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "use NAME",
		Short:             "Set the active profile",
		Example:           "  berth profile use coder\n  berth profile use default",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeProfiles,
		RunE: func(_ *cobra.Command, args []string) error {
			home, err := profile.Find("", args[0])
			if err != nil {
				return err
			}
			if name := config.Getenv("PROFILE"); name != "" && name != home.Profile {
				a.options.Warn("BERTH_PROFILE is set to " + name + ", and overrides the active profile")
			}
			return profile.Use(home)
		},
	}
}

func (a *app) newProfileRenameCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rename NAME NEW_NAME",
		Short: "Rename a profile, with its sandboxes, logs, gateway and tasks",
		Long: `Rename a profile, with its sandboxes, logs, gateway and tasks. Its sandboxes keep
their files, packages and shell state, but their processes end. A gateway that a
service manager runs keeps running under the new name. Tasks on every board, the active
profile, kanban.default_assignee and kanban.orchestrator_profile get the new name.

It changes nothing if the profile has a running task or unreadable settings, or if a board
is damaged. If an engine is down, run it again to continue.`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completeProfiles,
		RunE: func(cmd *cobra.Command, args []string) error {
			home, err := profile.Find("", args[0])
			if err != nil {
				return err
			}
			notices, err := profile.Rename(cmd.Context(), home, args[1])
			a.printNotices(notices...)
			return err
		},
	}
}

func (a *app) newProfileDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete NAME",
		Aliases: []string{"rm"},
		Short:   "Delete a profile, with its secrets, sandboxes, logs and gateway",
		Long: `Delete a profile's directory and logs, purge its sandboxes on every engine, and remove
its gateway's service.

Its unfinished tasks are unassigned, and blocked if they were about to run. Finished
tasks keep its name. If it was active, "default" becomes active. Any profile's
kanban.default_assignee or kanban.orchestrator_profile that names it is unset.

It changes nothing if the profile has a running task or unreadable settings, or if a board
is damaged. If an engine is down, run it again to continue.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeProfiles,
	}
	confirm := a.addYesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		home, err := profile.Find("", args[0])
		if err == nil && home.Profile != config.DefaultProfile { // which Delete refuses
			err = confirm.confirmProfileDeletion(cmd.Context(), home)
		}
		if err != nil {
			return err
		}
		notices, err := profile.Delete(cmd.Context(), home)
		a.printNotices(notices...)
		return err
	}
	return cmd
}

// confirmProfileDeletion asks with the plan for all of a profile's sandboxes. Their unsaved work is listed even with --yes.
func (c *confirmation) confirmProfileDeletion(ctx context.Context, home config.Home) error {
	plan := manager.PlanProfileDeletion(ctx, home)
	var unsaved []string
	for _, work := range plan.UnsavedWork {
		unsaved = append(unsaved, fmt.Sprintf("%s%.80q: %s", unsavedLabel, work.Task, work.Reason))
	}
	action := fmt.Sprintf("delete %s and the profile's sandboxes (%d)", home.Dir(), plan.SandboxCount)
	return c.confirmBulkDeletion(ctx, action, plan.Plan, unsaved)
}
