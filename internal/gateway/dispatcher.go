package gateway

import (
	"context"

	"github.com/berth/berth/internal/kanban/dispatch"
)

// NewDispatcherPart returns the part that dispatches every board, while kanban.dispatch_in_gateway is on.
func NewDispatcherPart() Part {
	const name = "kanban"
	return Part{name, func(ctx context.Context, g *Gateway) (func() error, error) {
		return func() error {
			for ctx.Err() == nil {
				if !g.waitForDispatchSetting(ctx, true) {
					break
				}
				if err := g.runDispatcher(ctx, name); err != nil {
					return err
				}
			}
			return nil
		}, nil
	}}
}

// waitForDispatchSetting returns true once dispatch_in_gateway has a value, and false if ctx ends first.
func (g *Gateway) waitForDispatchSetting(ctx context.Context, on bool) bool {
	for {
		c, reloaded := g.Config()
		if c.Kanban.DispatchInGateway == on {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-reloaded:
		}
	}
}

// runDispatcher returns when ctx ends, or dispatching is turned off.
func (g *Gateway) runDispatcher(ctx context.Context, part string) error {
	unregister, err := dispatch.RegisterDispatcher(g.Home.Root)
	if err != nil {
		return err
	}
	defer unregister()
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		g.waitForDispatchSetting(ctx, false)
	}()
	loop := dispatch.Loop{
		Root: g.Home.Root, Log: g.Log,
		Status: func(workers int, fault error) {
			g.SetActive(workers)
			g.ReportStatus(part, fault)
		},
	}
	loop.Run(ctx)
	loop.Status(0, nil)
	return nil
}
