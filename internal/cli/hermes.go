package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/hermes"
)

func (a *app) newHermesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "install [DIR]",
		Short: "Make Berth the terminal backend of Hermes Agent",
		Long: `Write Berth's plugin to the active profile of Hermes Agent's home: DIR, else HERMES_HOME,
else ~/.hermes. Then have Hermes enable it and set terminal.backend to berth.

Run it again after an upgrade of Berth.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			executable, err := os.Executable()
			if err != nil {
				return fmt.Errorf("find the berth program: %w", err)
			}
			installation, err := hermes.InstallPlugin(cmd.Context(), strings.Join(args, ""), executable, a.stderr)
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(installation)
			}
			message := "Installed the plugin in " + escapeControls(installation.Directory)
			if len(installation.RemainingCommands) > 0 {
				message += "\nhermes is not on the PATH, so run these yourself:\n  " + strings.Join(installation.RemainingCommands, "\n  ")
			}
			_, err = fmt.Fprintln(a.stdout, message)
			return err
		},
	}
	a.addJSONFlag(cmd)
	return newParentCommand("hermes", "Use Berth from Hermes Agent", cmd)
}
