package cli

import (
	"log/slog"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/dashboard"
)

func (a *app) newDashboardCommand() *cobra.Command {
	var host string
	var port uint16
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Serve the web interface to sandboxes, the board, profiles and logs",
		Long: `Serve the web interface, and print its URL.

On loopback the URL holds the access token. On any other address the
dashboard needs BERTH_DASHBOARD_BASIC_AUTH_PASSWORD or BERTH_DASHBOARD_OIDC_ISSUER.`,
		Example: "  berth dashboard\n  BERTH_DASHBOARD_BASIC_AUTH_PASSWORD=... berth dashboard --host 0.0.0.0",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.loadConfig()
			if err != nil {
				return err
			}
			d, err := dashboard.Listen(c, host, strconv.Itoa(int(port)), slog.New(slog.NewTextHandler(a.stderr, nil)))
			if err != nil {
				return err
			}
			d.PrintURL(a.stdout)
			return d.Serve(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&host, "host", "127.0.0.1", "the address to listen on")
	cmd.Flags().Uint16Var(&port, "port", 9119, "the port to listen on; 0 picks a free one")
	return cmd
}
