package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/humanize"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/sandbox/maintenance"
)

func (a *app) newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the configuration, backends, limits and disk usage",
		Long: `Check the config, which backends work here, which limits they enforce, and what
uses disk, with a fix for each problem. A remote backend is contacted only if it is
the configured one or has a sandbox. The exit code is 1 if a check fails.`,
		Example: "  berth doctor\n  berth doctor --backend kubernetes --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			findings, err := maintenance.Diagnose(cmd.Context(), sandbox.Options(a.options))
			if err != nil {
				return err
			}
			if a.json {
				err = a.printJSON(findings)
			} else {
				err = a.printFindings(findings)
			}
			if err == nil && slices.ContainsFunc(findings, func(f maintenance.Finding) bool { return f.Level == maintenance.Failure }) {
				return exitCode(1)
			}
			return err
		},
	}
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) printFindings(findings []maintenance.Finding) error {
	var rows [][]string
	for _, f := range findings {
		text := toSingleLine(f.Text)
		if f.Bytes > 0 {
			text = fmt.Sprintf("%s: %s", humanize.FormatSize(f.Bytes), text)
		}
		rows = append(rows, []string{string(f.Level), f.Area, text})
		if f.Fix != "" {
			rows = append(rows, []string{"", "", "fix: " + f.Fix})
		}
	}
	return a.printTable(rows)
}
