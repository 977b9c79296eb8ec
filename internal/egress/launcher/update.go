package launcher

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/egress/control"
	"github.com/berth/berth/internal/secret"
)

// BuildRules returns the rules of spec, without control.Rules.Injection.
func BuildRules(spec backend.Spec) control.Rules {
	return control.Rules{Open: spec.Network == config.NetworkOpen, Allow: spec.ListBaseEntries(), Overrides: spec.NetworkOverrides}
}

// SendSecrets has a running proxy mask masked too, and inject values. It does nothing if none listens for updates.
func (p Proxy) SendSecrets(masked secret.Set, values map[string]control.Value) error {
	update := control.Update{Secrets: filterHostNameSecrets(masked), Values: values}
	if len(update.Secrets)+len(values) == 0 {
		return nil
	}
	conn, err := backend.DialUnix(p.getPath(updateSocket))
	if err != nil {
		return nil //nolint:nilerr // the next Start sends them
	}
	return sendUpdate(conn, update)
}

// SendRules returns once a running proxy enforces rules. It does nothing if none runs.
func (p Proxy) SendRules(ctx context.Context, rules control.Rules, values map[string]control.Value) error {
	// A client that is starting the proxy takes the lock before it listens.
	for range (backoff.Policy{Initial: time.Millisecond, Max: 100 * time.Millisecond, Timeout: 2 * time.Second}).Attempts(ctx) {
		if !p.IsRunning() {
			return nil
		}
		if conn, err := backend.DialUnix(p.getPath(updateSocket)); err == nil {
			return sendUpdate(conn, control.Update{Rules: &rules, Values: values})
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return errors.New("the sandbox's network proxy is too old to be changed while it runs; run `berth stop`, and try again")
}

// GetStartTime identifies the proxy that was started last. It is zero if none was.
func (p Proxy) GetStartTime() int64 {
	var status unix.Stat_t
	_ = unix.Stat(p.getPath(updateSocket), &status)
	return status.Mtim.Nano()
}

func sendUpdate(conn net.Conn, update control.Update) error {
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(control.Timeout))
	err := control.Send(conn, update)
	if err == nil {
		err = control.ReceiveReply(conn)
	}
	if err != nil {
		return fmt.Errorf("update the network proxy: %w", err)
	}
	return nil
}
