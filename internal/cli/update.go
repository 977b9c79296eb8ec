package cli

import (
	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/sandbox"
)

func (a *app) newUpdateCommand() *cobra.Command {
	var options berth.UpdateOptions
	cmd := &cobra.Command{
		Use:   "update",
		Short: "Change a sandbox's labels and TTL",
		Long:  "Change a sandbox's labels and TTL. It neither starts nor resumes the sandbox.",
		Example: `  berth update --task api --label owner=ci --remove-label draft
  berth update --task api --ttl 1h
  berth update --task api --extend 30m`,
		Args: rejectTaskArgument,
	}
	metadata := addMetadataFlags(cmd)
	cmd.Flags().StringArrayVar(&options.RemoveLabels, "remove-label", nil, "remove the label with this `key`; may be repeated")
	cmd.Flags().Var((*duration)(&options.ExtendTTL), "extend", "extend the deadline by this duration")
	a.addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if options.Labels, err = manager.ParseLabels(metadata.labelPairs); err != nil {
			return err
		}
		options.TTL = metadata.ttl
		options.OnExpiry = metadata.onExpiry
		if cmd.Flags().Changed("auto-resume") {
			options.AutoResume = &metadata.autoResume
		}
		if sandbox.UpdateOptions(options).IsEmpty() {
			return newUsageError(cmd, "no field to change; pass a flag such as --label or --ttl")
		}
		return a.withExisting(func(s *berth.Sandbox) error {
			if err := s.Update(cmd.Context(), options); err != nil || !a.json {
				return err
			}
			return a.printCreatedSandbox(cmd.Context(), s)
		})
	}
	return cmd
}
