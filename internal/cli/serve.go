package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/serve"
	"github.com/berth/berth/internal/shellword"
)

func (a *app) newServeCommand() *cobra.Command {
	var port uint16
	var socketPath string
	var onlyPrints bool
	var options serve.Options
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the HTTP API, MCP and the E2B API on loopback",
		Long: `Serve the HTTP API, MCP, preview URLs and the E2B API on 127.0.0.1, and print the
variables that clients need. The key is API_SERVER_KEY if that is set, and otherwise
the one in serve/key in the profile's directory; delete that file and restart to rotate
it. E2B_API_KEY is derived from it, and is valid only for the E2B API.

A request is rejected if its Host is not loopback, or its Origin is another site. After
SIGINT or SIGTERM, requests get two seconds to finish, and sandboxes keep running.

--tls serves api.DOMAIN and PORT-ID.DOMAIN, and sets E2B_DOMAIN. NODE_EXTRA_CA_CERTS and
SSL_CERT_FILE then include a certificate authority, from serve/, for that domain alone.

--socket is the private server that an SDK starts for itself. It prints one line of
JSON with its socket and a new api_key, may do all that the CLI can, and exits when its
stdin closes.`,
		Example: `  eval "$(berth serve &)"
  berth serve --port 9000
  eval "$(berth serve --port 9000 --print-env)"`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Settings, err = a.loadConfig(); err != nil {
				return err
			}
			options.Version = getVersion()
			options.Log = a.stderr
			options.Port = int(port)
			// A write to the stderr of a client that has exited must not prevent the purge of its ephemeral sandboxes.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			switch {
			case socketPath != "":
				return a.servePrivately(cmd.Context(), options, socketPath)
			case !onlyPrints:
				return serve.Run(cmd.Context(), options, a.announceServer)
			case port == 0:
				return newConflictError(cmd, "--print-env", "--port 0")
			}
			variables, err := serve.ListVariables(options)
			if err != nil {
				return err
			}
			return a.printVariables(variables)
		},
	}
	flags := cmd.Flags()
	flags.Uint16Var(&port, "port", serve.DefaultPort, "the port to listen on; 0 picks a free one")
	flags.BoolVar(&options.HasTLS, "tls", false, "also accept TLS for the E2B domain, and point E2B's SDKs at that")
	flags.StringVar(&options.E2BDomain, "e2b-domain", serve.DefaultE2BDomain, "the `name` whose subdomains are the E2B API and its sandboxes")
	flags.BoolVar(&onlyPrints, "print-env", false, "only print the variables of the server that the other flags describe")
	flags.StringVar(&socketPath, "socket", "", "serve only the parent process, on a unix socket at this `path`")
	for _, name := range []string{"port", "print-env", "tls", "e2b-domain"} {
		cmd.MarkFlagsMutuallyExclusive("socket", name)
	}
	a.addJSONFlag(cmd)
	return cmd
}

// announceServer prints the variables and then closes stdout, since a command substitution reads until the end of its input.
func (a *app) announceServer(variables []serve.Variable) error {
	if err := a.printVariables(variables); err != nil {
		return err
	}
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = null.Close() }()
	a.printNotices(fmt.Sprintf("serving on %s as process %d", variables[0].Value, os.Getpid()))
	return unix.Dup2(int(null.Fd()), unix.Stdout)
}

func (a *app) printVariables(variables []serve.Variable) error {
	values := map[string]string{}
	var script strings.Builder
	for _, variable := range variables {
		values[variable.Name] = variable.Value
		script.WriteString("export " + variable.Name + "=" + quoteIfNeeded(variable.Value) + "\n")
	}
	if a.json {
		return a.printJSON(values)
	}
	_, err := io.WriteString(a.stdout, script.String())
	return err
}

// quoteIfNeeded leaves a URL, a path or a key bare, so that a line is also valid in a .env file.
func quoteIfNeeded(value string) string {
	const literalCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:"
	if strings.Trim(value, literalCharacters) == "" {
		return value
	}
	return shellword.Quote(value)
}

// servePrivately serves until stdin closes, which it does however the parent process ends.
func (a *app) servePrivately(ctx context.Context, options serve.Options, socketPath string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, a.stdin)
		cancel()
	}()
	return serve.RunPrivate(ctx, options, socketPath, func(credentials serve.Credentials) error {
		return json.NewEncoder(a.stdout).Encode(credentials) //nolint:gosec // only the parent reads stdout
	})
}
