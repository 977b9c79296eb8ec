package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
)

func (a *app) newInspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "inspect",
		Short:   "Show a sandbox's state, settings and enforced limits",
		Example: "  berth inspect --task api --json",
		Args:    rejectTaskArgument,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withExisting(func(s *berth.Sandbox) error {
				i, err := s.Inspect(cmd.Context())
				if err != nil {
					return err
				}
				if a.json {
					return a.printJSON(i)
				}
				projectLabel := "mount"
				if i.Copied {
					projectLabel = "copy of"
				}
				return a.printProperties([][]string{
					{"task", i.Task}, {"profile", i.Profile}, {"backend", i.Backend}, {"state", string(i.State)},
					{"name", i.Name}, {"id", i.ID}, {"image", i.Image}, {"created", i.Created.Local().Format(time.DateTime)},
					{"files", i.Dir}, {projectLabel, i.Mount}, {"volumes", strings.Join(i.Volumes, ", ")}, {"network", i.Network},
					{"cpu", formatLimit(i.Limits.CPU, "")}, {"memory", formatLimit(i.Limits.MemoryMB, " MB")},
					{"disk", formatLimit(i.Limits.DiskMB, " MB")}, {"processes", formatLimit(i.Limits.PIDs, "")},
					{"labels", formatLabels(i.Labels)}, {"expires", formatExpiry(i)}, {"fork of", formatOrigin(i.Origin)},
				})
			})
		},
	}
	a.addJSONFlag(cmd)
	return cmd
}

func formatExpiry(info berth.Info) string {
	if info.ExpiresAt.IsZero() {
		return ""
	}
	return info.ExpiresAt.Local().Format(time.DateTime) + " (" + info.OnExpiry + ")"
}

func formatOrigin(origin *berth.Origin) string {
	switch {
	case origin == nil:
		return ""
	case origin.Snapshot == "":
		return origin.Task
	}
	return origin.Task + ", snapshot " + origin.Snapshot
}

func formatLimit[T int | float64](n T, unit string) string {
	if n == 0 {
		return "no limit in force"
	}
	return fmt.Sprint(n) + unit
}
