package egress

import (
	"net"

	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/wire"
)

// serveTunnel carries a CONNECT tunnel or a redirected connection to target, which the policy allows.
// client and server are both a net.Conn, and the caller closes them.
func (p *Proxy) serveTunnel(client, server wire.Duplex, target policy.Target) {
	defer p.trackConnection(target, server.(net.Conn), client.(net.Conn))()
	if p.injected.HasTarget(target) {
		p.interceptTunnel(client.(net.Conn), server.(net.Conn), target)
		return
	}
	joinConns(client, server)
}
