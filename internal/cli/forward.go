package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/berth/berth"
)

// forwarding is one port of the host's loopback, and where it leads in the sandbox.
type forwarding struct {
	Address string `json:"address"`
	Port    int    `json:"port"`
}

func (a *app) newForwardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "forward [LOCAL:]PORT...",
		Short: "Forward a host port to a port in the sandbox",
		Long: `Listen on this machine's loopback, and pass each connection to a port on the
sandbox's, until interrupted. It works on any backend and under any network policy.

LOCAL defaults to PORT, and 0 picks a free one. The addresses are printed once
they accept connections.`,
		Example: `  berth exec 'python3 -m http.server 8000 >/dev/null 2>&1 &'
  berth forward 8000
  berth forward --task api 3000:80 0:5432`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return newUsageError(cmd, "forward needs a port")
			}
			forwardings := make([]forwarding, len(args))
			for i, arg := range args {
				var ok bool
				if forwardings[i], ok = parseForwarding(arg); !ok {
					return newUsageError(cmd, "%.40q is not PORT or LOCAL:PORT, with ports from 1 to 65535", arg)
				}
			}
			return a.withExisting(func(s *berth.Sandbox) error { return a.forwardPorts(cmd.Context(), s, forwardings) })
		},
	}
	a.addJSONFlag(cmd)
	return cmd
}

func parseForwarding(text string) (forwarding, bool) {
	local, remote, hasLocalPort := strings.Cut(text, ":")
	if !hasLocalPort {
		remote = local
	}
	_, localErr := strconv.ParseUint(local, 10, 16)
	port, portErr := strconv.ParseUint(remote, 10, 16)
	return forwarding{"127.0.0.1:" + local, int(port)}, localErr == nil && portErr == nil && port != 0
}

func (a *app) forwardPorts(ctx context.Context, s *berth.Sandbox, forwardings []forwarding) error {
	info, err := s.Inspect(ctx)
	if err != nil {
		return err
	}
	if info.State != berth.Running {
		return fmt.Errorf("the sandbox is %s, so nothing listens in it; start its server with `berth exec` or `berth jobs start` first", info.State)
	}
	listeners := make([]net.Listener, len(forwardings))
	for i, f := range forwardings {
		listeners[i], err = net.Listen("tcp4", f.Address)
		if errno := syscall.Errno(0); errors.As(err, &errno) {
			err = fmt.Errorf("cannot listen on %s: %w; choose another port with LOCAL:%d, or 0:%[3]d for any", f.Address, errno, f.Port)
		}
		if err != nil {
			return err
		}
		defer func() { _ = listeners[i].Close() }()
		forwardings[i].Address = listeners[i].Addr().String()
	}
	if err := a.printForwardings(forwardings); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for i, f := range forwardings {
		group.Go(func() error { return s.Forward(ctx, listeners[i], f.Port) })
	}
	return group.Wait()
}

func (a *app) printForwardings(all []forwarding) error {
	if a.json {
		return a.printJSON(all)
	}
	for _, f := range all {
		if _, err := fmt.Fprintf(a.stdout, "%s -> %d\n", f.Address, f.Port); err != nil {
			return err
		}
	}
	return nil
}
