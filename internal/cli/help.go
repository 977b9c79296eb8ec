package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// switchValue hides the IsBoolFlag method of a value, for which pflag's help appends "[=true|false]" to the flag's name.
type switchValue struct{ pflag.Value }

// hideBooleanValues makes the help of every verb show --json, and not --json[=true|false]. It does nothing until help is printed.
func hideBooleanValues(root *cobra.Command) {
	printUsage := root.UsageFunc()
	root.SetUsageFunc(func(cmd *cobra.Command) error {
		for _, flags := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
			flags.VisitAll(func(flag *pflag.Flag) {
				if flag.Value.Type() == "bool" {
					flag.Value = switchValue{flag.Value}
				}
			})
		}
		return printUsage(cmd)
	})
}

// addDetails sets the help text of cmd to its summary, followed by details. It does nothing if details is empty.
func addDetails(cmd *cobra.Command, details string) {
	if details != "" {
		cmd.Long = cmd.Short + ".\n\n" + details
	}
}
