package cli

import (
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/preview"
)

func (a *app) newPreviewCommand() *cobra.Command {
	var ttl time.Duration
	var revokes bool
	cmd := &cobra.Command{
		Use:   "preview PORT | --revoke",
		Short: "Print a link to a web server in the sandbox",
		Long: `Print a link to a port of the sandbox, with a token that opens only that port. It needs
a running "berth serve", dashboard or gateway API, which serves it on an origin of its own.

A link works for any path, and survives a restart of the server or the sandbox. Removing
the sandbox revokes its links, and a fork inherits none. Expiry and revocation close open
connections within a second.`,
		Example: "  berth preview 5173\n  berth preview --task api --ttl 1h 8000\n  berth preview --revoke",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if revokes == (len(args) == 1) {
				return newUsageError(cmd, "preview takes either a port or --revoke")
			}
			home, err := a.resolveHome()
			if err != nil {
				return err
			}
			if revokes {
				return a.withExisting(func(s *berth.Sandbox) error { return preview.RevokeLinks(home, s) })
			}
			port, err := strconv.Atoi(args[0])
			if err != nil {
				return newUsageError(cmd, "%.40q is not a port", args[0])
			}
			if cmd.Flags().Changed("ttl") && ttl == 0 {
				return newUsageError(cmd, "--ttl must be more than 0, since every link expires")
			}
			return a.withExisting(func(s *berth.Sandbox) error { return a.printPreviewLink(home, s, port, ttl) })
		},
	}
	cmd.Flags().Var((*duration)(&ttl), "ttl", "how long the link is valid (default 24h)")
	cmd.Flags().BoolVar(&revokes, "revoke", false, "revoke all of the sandbox's links")
	cmd.MarkFlagsMutuallyExclusive("ttl", "revoke")
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) printPreviewLink(home config.Home, s *berth.Sandbox, port int, ttl time.Duration) error {
	settings, err := config.Load(home)
	if err != nil {
		return err
	}
	base, err := preview.FindServer(settings)
	if err != nil {
		return err
	}
	link, err := preview.CreateLink(home, s, base, port, ttl)
	if err != nil {
		return err
	}
	return a.printResult(link, "%s", link.URL)
}
