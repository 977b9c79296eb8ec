package guest

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/berth/berth/internal/guest/ports"
	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/archive"
)

// loadSamplePeriod is how long CPU time is watched to tell a load.
const loadSamplePeriod = 250 * time.Millisecond

func (s *server) registerLifecycleHandlers(h wire.Handlers) {
	wire.Activity.Handle(h, s.reportActivity)
	wire.Hold.Handle(h, s.handleHold)
	wire.ListPorts.Handle(h, func(context.Context, wire.None, *wire.Stream) ([]wire.ListeningPort, error) {
		return ports.ListListening(slices.Collect(maps.Keys(s.listProcesses())))
	})
	wire.Observe.Handle(h, s.addObserver)
	wire.HandleMultiplex(h)
	s.registerDirectoryHandlers(h)
	wire.Export.Handle(h, func(ctx context.Context, req wire.SeedRequest, stream *wire.Stream) (none wire.None, err error) {
		if !hasPrivilegedPeer(stream.Conn()) {
			return s.exportDirectory(ctx, req, stream)
		}
		return none, withCapabilities(func() error { // the directory may hold other users' files
			_, err := s.exportDirectory(ctx, req, stream)
			return err
		})
	})
	wire.Shutdown.Handle(h, func(context.Context, wire.None, *wire.Stream) (wire.None, error) {
		s.stop()
		return wire.None{}, nil
	})
}

func (s *server) reportActivity(ctx context.Context, req wire.ActivityRequest, _ *wire.Stream) (res wire.ActivityResult, err error) {
	s.usage.mu.Lock()
	res = s.getActivity()
	s.usage.mu.Unlock()
	res.HasServices = s.hasJobServices()
	if req.MountsBelow != "" {
		res.Mounts = listMountsBelow(req.MountsBelow)
	}
	if !req.Load {
		return res, nil
	}
	before := proc.MeasureLoad(s.Cgroup)
	startTime := time.Now()
	select {
	case <-time.After(loadSamplePeriod):
	case <-ctx.Done():
		return res, ctx.Err()
	}
	after := proc.MeasureLoad(s.Cgroup)
	res.CPU = max(0, float64(after.CPU-before.CPU)/float64(time.Since(startTime)))
	res.MemoryBytes = after.Memory
	return res, nil
}

func (s *server) handleHold(ctx context.Context, req wire.HoldRequest, stream *wire.Stream) (res wire.HoldResult, err error) {
	if err := s.addHolder(stream.Conn(), req.IfIdle); err != nil {
		return res, err
	}
	if req.End {
		s.terminateAll()
	}
	if booted := s.booted.Load(); booted != nil {
		s.saveShells(ctx, booted)
		s.pauseServices(booted, stream.Conn())
		res.Booted = true
	}
	return res, nil
}

func (s *server) addHolder(conn *wire.Conn, ifIdle bool) error {
	s.usage.mu.Lock()
	defer s.usage.mu.Unlock()
	if ifIdle && s.getActivity().Busy {
		return wire.Errorf(wire.Conflict, "something is running in it")
	}
	s.usage.holders = append(s.usage.holders, conn)
	return nil
}

func (s *server) exportDirectory(_ context.Context, req wire.SeedRequest, stream *wire.Stream) (wire.None, error) {
	root, err := os.OpenRoot(req.Dir)
	if err != nil {
		return wire.None{}, err
	}
	defer func() { _ = root.Close() }()
	mounts := listMountsBelow(req.Dir)
	return wire.None{}, archive.Pack(root, ".", stream, archive.PackOptions{FIFOs: true, OverrideModes: true, Skip: func(name string) bool {
		return slices.Contains(mounts, filepath.Join(req.Dir, name))
	}})
}
