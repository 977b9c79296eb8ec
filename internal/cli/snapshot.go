package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/humanize"
	"github.com/berth/berth/internal/impact"
	"github.com/berth/berth/internal/manager"
)

func (a *app) newSnapshotCommand() *cobra.Command {
	cmd := newParentCommand("snapshot", "Save and restore snapshots of a sandbox",
		a.newSnapshotSaveCommand(),
		a.newSnapshotLsCommand(),
		a.newSnapshotExportCommand(),
		a.newSnapshotChangeCommand("restore", "Restore a sandbox from a snapshot",
			impact.RestoreSnapshot, "replace the current state with the snapshot", a.restoreSnapshot),
		a.newSnapshotChangeCommand("rm", "Delete a snapshot", impact.DeleteSnapshot, "delete the snapshot", deleteSnapshot),
	)
	cmd.Long = `A snapshot holds a sandbox's files and shell state, and on docker and native its packages.
Elsewhere the files are /workspace and the home directory, or on ssh the task's directory.
It holds no processes, and the directories that you mounted are neither copied nor
rolled back. Files keep their owners, and the metadata that "berth cp" keeps.

On backends other than docker and native, a save starts a stopped sandbox for its duration,
and a restore renames the old files that it cannot delete to .berth-replaced.*.`
	cmd.Example = "  berth snapshot save clean\n  berth exec 'make install'\n  berth snapshot restore clean --yes"
	return cmd
}

func (a *app) newSnapshotSaveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "save NAME",
		Short:   "Save a sandbox under a name",
		Example: "  berth snapshot save clean",
		Args:    requireOneArgument("a name"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withExisting(func(s *berth.Sandbox) error {
				saved, err := manager.SaveSnapshot(cmd.Context(), s, a.options, args[0])
				a.reportExcludedMounts("not in the snapshot", saved.ExcludedMounts)
				return a.printIfJSON(saved, err)
			})
		},
	}
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) newSnapshotLsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List a sandbox's snapshots",
		Example: "  berth snapshot ls --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withExisting(func(s *berth.Sandbox) error {
				all, err := s.Snapshots(cmd.Context())
				switch {
				case err != nil:
					return err
				case a.json:
					return a.printJSON(all)
				case len(all) == 0:
					a.printNotices("there are no snapshots; `berth snapshot save NAME` makes one")
					return nil
				}
				rows := [][]string{{"NAME", "AGE", "FILES", "IMAGE"}}
				for _, one := range all {
					rows = append(rows, []string{one.Name, formatAge(one.Created), humanize.FormatSize(one.Size), cmp.Or(one.Image, "-")})
				}
				return a.printTable(rows)
			})
		},
	}
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) reportExcludedMounts(label string, mounts []impact.Mount) {
	for _, mount := range mounts {
		a.printNotices(label + ": " + mount.String())
	}
}

func (a *app) restoreSnapshot(ctx context.Context, s *berth.Sandbox, name string) error {
	restored, err := manager.RestoreSnapshot(ctx, s, a.options, name)
	a.reportExcludedMounts("not restored", restored.ExcludedMounts)
	return err
}

func deleteSnapshot(ctx context.Context, s *berth.Sandbox, name string) error {
	return s.DeleteSnapshot(ctx, name)
}

// newSnapshotChangeCommand is a verb that destroys something, given a snapshot's name.
func (a *app) newSnapshotChangeCommand(
	verb, short string, operation impact.Operation, action string, change func(context.Context, *berth.Sandbox, string) error,
) *cobra.Command {
	cmd := &cobra.Command{
		Use: verb + " NAME", Short: short, Example: "  berth snapshot " + verb + " clean --yes", Args: requireOneArgument("a name"),
	}
	confirm := a.addYesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withExisting(func(s *berth.Sandbox) error {
			if err := confirm.confirmOperation(cmd.Context(), impact.Request{Operation: operation, Snapshot: args[0]}, action); err != nil {
				return err
			}
			return change(cmd.Context(), s, args[0])
		})
	}
	return cmd
}

func requireOneArgument(description string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return newUsageError(cmd, "%s takes %s, and got %d arguments", cmd.Name(), description, len(args))
		}
		return nil
	}
}
