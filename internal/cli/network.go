package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
)

func (a *app) newNetworkCommand() *cobra.Command {
	cmd := newParentCommand("network", "Show and change a sandbox's network policy",
		a.newNetworkLsCommand(),
		a.newNetworkChangeCommand("allow", "Allow a sandbox to connect to hosts", (*berth.Sandbox).Allow),
		a.newNetworkChangeCommand("deny", "Block hosts for a sandbox, and close its connections to them", (*berth.Sandbox).Deny),
		a.newNetworkSetsCommand(),
	)
	cmd.Long = `An entry is a domain, a *. wildcard, an address or a CIDR block, each with an optional
port, or a named set such as set:npm. A change applies to one sandbox, while it runs, and
is stored with it. Where allow and deny overlap, the later one wins.`
	cmd.Example = "  berth network ls\n  berth network allow set:pypi example.com:443\n  berth network deny '*.example.com'"
	return cmd
}

func (a *app) newNetworkLsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List a sandbox's allowed, denied and refused hosts",
		Example: "  berth network ls --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withExisting(func(s *berth.Sandbox) error { return a.printNetwork(cmd.Context(), s) })
		},
	}
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) printNetwork(ctx context.Context, s *berth.Sandbox) error {
	info, err := s.InspectNetwork(ctx)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(info)
	}
	if _, err := fmt.Fprintln(a.stdout, "network:", info.Policy); err != nil {
		return err
	}
	rows := [][]string{{"STATUS", "ENTRY", "DETAIL"}}
	for _, entry := range info.Allowed {
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(info.Secrets)), func(name string) bool {
			return !slices.Contains(info.Secrets[name], entry)
		})
		detail := "-"
		if len(names) > 0 {
			detail = "gets " + strings.Join(names, ", ")
		}
		rows = append(rows, []string{"allowed", entry, detail})
	}
	for _, entry := range info.Denied {
		rows = append(rows, []string{"denied", entry, "-"})
	}
	for _, refused := range info.Refused {
		rows = append(rows, []string{"refused", refused.Target, formatAge(refused.Time) + " ago, because " + refused.Reason})
	}
	if len(rows) == 1 {
		return nil
	}
	return a.printTable(rows)
}

func (a *app) newNetworkChangeCommand(verb, short string, change func(*berth.Sandbox, context.Context, ...string) error) *cobra.Command {
	cmd := &cobra.Command{
		Use:     verb + " ENTRY...",
		Short:   short,
		Example: "  berth network " + verb + " example.com",
		RunE: func(cmd *cobra.Command, args []string) error {
			entries := splitEntries(strings.Join(args, ","))
			if len(entries) == 0 {
				return newUsageError(cmd, "%s takes one or more entries", verb)
			}
			return a.withExisting(func(s *berth.Sandbox) error {
				if err := change(s, cmd.Context(), entries...); err != nil || !a.json {
					return err
				}
				return a.printNetwork(cmd.Context(), s)
			})
		},
	}
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) newNetworkSetsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "sets",
		Short:   "List the named sets of hosts",
		Example: "  berth network sets",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			sets := config.ListHostSets()
			if a.json {
				return a.printJSON(sets)
			}
			rows := [][]string{{"ENTRY", "HOSTS"}}
			for _, entry := range slices.Sorted(maps.Keys(sets)) {
				rows = append(rows, []string{entry, strings.Join(sets[entry], " ")})
			}
			return a.printTable(rows)
		},
	}
	a.addJSONFlag(cmd)
	return cmd
}
