package manager

import (
	"context"
	"errors"
	"fmt"

	"github.com/berth/berth/internal/gateway"
	"github.com/berth/berth/internal/service"
	"github.com/berth/berth/internal/service/logs"
	"github.com/berth/berth/internal/wire"
)

// maxLogLines is the most that ReadServiceLog returns.
const maxLogLines = 5000

// ControlGateway applies start, stop or restart to the profile's gateway, and continues if ctx is cancelled.
// With no service manager, the gateway is a detached process.
func (m *Manager) ControlGateway(ctx context.Context, verb string) (service.Status, error) {
	control := service.Start
	switch verb {
	case "start":
	case "stop":
		control = service.Stop
	case "restart":
		control = service.Restart
	default:
		return service.Status{}, fmt.Errorf("%w: verb must be start, stop or restart, and is %.80q", wire.Invalid, verb)
	}
	ctx = context.WithoutCancel(ctx)
	status, err := service.GetStatus(ctx, m.home)
	if err != nil {
		return status, err
	}
	if status.Manager == service.None && (verb == "start" || verb == "restart" && status.Alive) {
		err = service.StartDetached(ctx, m.home, verb == "restart")
	} else {
		err = control(ctx, m.home)
	}
	_, isHeld := errors.AsType[*gateway.HeldError](err)
	if isHeld || errors.Is(err, service.ErrStopped) || errors.Is(err, service.ErrNoManager) {
		return service.Status{}, wire.Errorf(wire.Conflict, "%v", err)
	}
	if err != nil {
		return service.Status{}, err
	}
	return service.GetStatus(ctx, m.home)
}

// ReadServiceLog returns a page of the gateway's or the dashboard's log. level sets query.MinLevel.
func (m *Manager) ReadServiceLog(name, level string, query logs.PageQuery) (page logs.Page, err error) {
	directory, isKnown := map[string]logs.Dir{"gateway": logs.GatewayDir(m.home), "dashboard": logs.DashboardDir(m.home.Root)}[name]
	if !isKnown {
		return page, wire.Errorf(wire.Invalid, "service must be gateway or dashboard, and is %.80q", name)
	}
	query.MinLevel, err = logs.ParseLevel(level)
	if err != nil {
		return page, wire.Errorf(wire.Invalid, "level must be debug, info, warn or error, and is %.80q", level)
	}
	if query.Limit < 1 || query.Limit > maxLogLines {
		return page, wire.Errorf(wire.Invalid, "lines must be from 1 to %d, and is %d", maxLogLines, query.Limit)
	}
	page, err = directory.ReadPage(query)
	if errors.Is(err, logs.ErrBadCursor) {
		return page, wire.Errorf(wire.NotFound, "%v; omit before to get the newest lines", err)
	}
	return page, err
}
