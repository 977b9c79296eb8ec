package cli

import (
	"github.com/spf13/cobra"

	"github.com/berth/berth"
)

func (a *app) newSnapshotExportCommand() *cobra.Command {
	var options berth.ExportOptions
	cmd := &cobra.Command{
		Use:   "export SNAPSHOT NAME",
		Short: "Export a snapshot as an image",
		Long: `Store a snapshot as the image NAME: its root file system, /workspace and home directory.
Mounts, shell state and variables are left out. The sandbox must have an image, and run on native or docker.
/tmp is left out too, and a sparse file takes its full size.`,
		Example: "  berth snapshot export ready app\n  berth image push app registry.example.com/team/app:1",
		Args:    checkArgumentsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withExisting(func(s *berth.Sandbox) error {
				return a.printStoredImage(s.ExportSnapshot(cmd.Context(), args[0], args[1], options))
			})
		},
		ValidArgsFunction: newCompletionFunc(a.listSnapshotNames),
	}
	cmd.Flags().BoolVar(&options.AllowSecrets, "allow-secrets", false, "export even if a file contains the value of a secret variable")
	a.addJSONFlag(cmd)
	return cmd
}
