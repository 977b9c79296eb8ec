package backendtest

import (
	"context"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/wire"
)

func (b fakeBackend) Pause(_ context.Context, s *backend.Sandbox, _ backend.Status) error {
	return b.runStep("pause", func() error {
		b.setState(s.Name, backend.Paused)
		return nil
	})
}

func (b fakeBackend) addPauseHandlers(handlers wire.Handlers, name string) {
	for _, method := range []wire.Method[wire.None, wire.None]{wire.Freeze, wire.Thaw} {
		handleStep(b, handlers, method, name, func(*container, wire.None) (wire.None, error) { return wire.None{}, nil })
	}
}
