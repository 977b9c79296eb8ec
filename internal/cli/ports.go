package cli

import (
	"strconv"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
)

func (a *app) newPortsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ports",
		Short: "List the TCP ports that the sandbox listens on",
		Long: `List the TCP ports that the sandbox listens on, without starting it.
"berth forward" and "berth preview" reach them.`,
		Example: "  berth ports --task api",
		Args:    rejectTaskArgument,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withExisting(func(s *berth.Sandbox) error {
				ports, err := s.ListPorts(cmd.Context())
				if err != nil {
					return err
				}
				return a.printPorts(ports)
			})
		},
	}
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) printPorts(ports []berth.Port) error {
	if a.json {
		return a.printJSON(ports)
	}
	rows := [][]string{{"PORT", "ADDRESS", "PID", "COMMAND"}}
	for _, port := range ports {
		pid := ""
		if port.PID != 0 {
			pid = strconv.Itoa(port.PID)
		}
		rows = append(rows, []string{strconv.Itoa(port.Port), port.Address, pid, port.Command})
	}
	return a.printTable(rows)
}
