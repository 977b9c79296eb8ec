package guest

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/berth/berth/internal/backoff"
)

// waitUntilUnreachable succeeds once nothing answers at an address, as is the case under
// a network policy that allows nothing. A new policy has a few seconds to apply.
func waitUntilUnreachable(address string) error {
	target, err := netip.ParseAddrPort(address)
	if err != nil { // only IPv6 may have brackets
		target, err = netip.ParseAddrPort(strings.NewReplacer("[", "", "]", "").Replace(address))
	}
	if err != nil {
		return err
	}
	policy := backoff.Policy{Initial: 200 * time.Millisecond, Timeout: 3 * time.Second}
	for range policy.Attempts(context.Background()) {
		conn, err := net.DialTimeout("tcp", target.String(), 1500*time.Millisecond)
		if err != nil {
			return nil
		}
		_ = conn.Close()
	}
	return errors.New(address + " can be reached")
}
