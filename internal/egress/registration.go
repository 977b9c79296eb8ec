package egress

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/egress/control"
	"github.com/berth/berth/internal/egress/inject"
	"github.com/berth/berth/internal/wire"
)

// registration is one sandbox that the process serves.
type registration struct {
	proxy                         *Proxy
	proxyListener, updateListener net.Listener
	livenessConn                  net.Conn
	uses                          useRecorder
}

// serveRegistration receives a sandbox from conn, and serves it until its guest exits.
func serveRegistration(conn *net.UnixConn) {
	_ = conn.SetDeadline(time.Now().Add(control.Timeout))
	descriptors, settings, err := control.ReceiveRegistration(conn)
	var sandbox registration
	defer func() {
		sandbox.close()
		descriptors.Close()
	}()
	if err == nil {
		err = sandbox.open(descriptors, settings)
	}
	control.SendReply(conn, err)
	_ = conn.Close()
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go sandbox.proxy.Serve(ctx, sandbox.proxyListener)
	go sandbox.serveUpdates()
	_, _ = sandbox.livenessConn.Read(make([]byte, 1)) // a guest sends nothing unrequested
}

func (r *registration) open(descriptors control.Descriptors, settings control.Settings) error {
	r.uses.log = audit.Log(settings.AuditLog)
	refusals := &refusalRecorder{log: audit.Log(settings.AuditLog)}
	r.proxy = &Proxy{
		Upstream:      ParseUpstream(settings.ProxyVariables),
		LookupName:    lookupName,
		ListHostAddrs: listHostAddrs,
		OnRefusal:     refusals.record,
		Remedy:        settings.Remedy,
		OnUse:         func(use inject.Use) { r.uses.recordUse(r.proxy.secrets.Mask(use.Target.String()), use) },
	}
	err := r.applyUpdate(control.Update{Secrets: settings.Secrets, Rules: &settings.Rules, Values: settings.Values})
	if err != nil {
		return err
	}
	if r.proxyListener, err = adoptListener(descriptors.ProxyListener); err != nil {
		return err
	}
	if r.updateListener, err = adoptListener(descriptors.UpdateListener); err != nil {
		return err
	}
	if r.livenessConn, err = net.FileConn(descriptors.Liveness); err != nil {
		return fmt.Errorf("adopt the connection to the guest: %w", err)
	}
	r.proxy.GuestPID = getPeerPID(r.livenessConn)
	return descriptors.Liveness.Close()
}

func (r *registration) applyUpdate(update control.Update) error {
	r.proxy.AddSecrets(update.Secrets)
	if update.Rules != nil {
		if err := r.proxy.SetRules(*update.Rules); err != nil {
			return err
		}
	}
	r.proxy.SetValues(update.Values)
	return nil
}

func (r *registration) close() {
	defer r.uses.flushCounts()
	for _, closer := range []interface{ Close() error }{r.proxyListener, r.updateListener, r.livenessConn} {
		if closer != nil {
			_ = closer.Close()
		}
	}
}

func (r *registration) serveUpdates() {
	wire.ServeProxied(r.updateListener, func(conn net.Conn) {
		defer func() { _ = conn.Close() }()
		_ = conn.SetDeadline(time.Now().Add(control.Timeout))
		var update control.Update
		err := control.Receive(conn, &update)
		if err == nil {
			err = r.applyUpdate(update)
		}
		control.SendReply(conn, err)
	})
}

func lookupName(ctx context.Context, name string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
}

// listHostAddrs queries the kernel each time, since a host's addresses change.
func listHostAddrs() ([]netip.Addr, error) {
	interfaceAddrs, err := net.InterfaceAddrs()
	var addrs []netip.Addr
	for _, interfaceAddr := range interfaceAddrs {
		if network, ok := interfaceAddr.(*net.IPNet); ok {
			addr, _ := netip.AddrFromSlice(network.IP)
			addrs = append(addrs, addr)
		}
	}
	return addrs, err
}
