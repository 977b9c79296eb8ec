package files

import (
	"bufio"
	"context"
	"encoding/json"
	"math/rand/v2"
	"strconv"
	"sync"

	"github.com/berth/berth/internal/guest/files/watch"
	"github.com/berth/berth/internal/wire"
)

// maxWatchCount bounds the watches of one user that run at once.
const maxWatchCount = 32

// watchRegistry holds the watches by id. Its zero value is empty.
type watchRegistry struct {
	mu       sync.Mutex
	watchers map[string]*watch.Watcher
}

func (r *watchRegistry) addWatcher(watcher *watch.Watcher) (wire.WatchRef, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.watchers) >= maxWatchCount {
		return wire.WatchRef{}, wire.Errorf(wire.TooLarge, "a user has at most %d watches in a sandbox; end one first", maxWatchCount)
	}
	if r.watchers == nil {
		r.watchers = map[string]*watch.Watcher{}
	}
	id := strconv.FormatUint(rand.Uint64(), 36) //nolint:gosec // an id is no secret
	r.watchers[id] = watcher
	return wire.WatchRef{ID: id}, nil
}

func (r *watchRegistry) findWatcher(ref wire.WatchRef) (*watch.Watcher, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if watcher := r.watchers[ref.ID]; watcher != nil {
		return watcher, nil
	}
	return nil, wire.Errorf(wire.NotFound, "there is no watch %.80q; it was removed, or the sandbox has stopped since", ref.ID)
}

func (r *watchRegistry) pollWatch(_ context.Context, ref wire.WatchRef, _ *wire.Stream) ([]wire.FileEvent, error) {
	watcher, err := r.findWatcher(ref)
	if err != nil {
		return nil, err
	}
	events, _ := watcher.Poll()
	return events, nil
}

func (r *watchRegistry) removeWatch(_ context.Context, ref wire.WatchRef, _ *wire.Stream) (wire.None, error) {
	watcher, err := r.findWatcher(ref)
	if err != nil {
		return wire.None{}, err
	}
	_ = watcher.Close() // it is closed already if its directory is gone
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.watchers, ref.ID)
	return wire.None{}, nil
}

func (c *call) createWatch(request wire.WatchRequest) (wire.WatchRef, error) {
	path, err := c.findDir(request.PathRef)
	if err != nil {
		return wire.WatchRef{}, err
	}
	watcher, err := watch.Start(path, request.Recursive, c.Gate)
	if err != nil {
		return wire.WatchRef{}, err
	}
	ref, err := c.watches.addWatcher(watcher)
	if err != nil {
		_ = watcher.Close()
	}
	return ref, err
}

func (c *call) streamWatch(request wire.WatchRequest) (none wire.None, err error) {
	ref, err := c.createWatch(request)
	if err != nil {
		return none, err
	}
	c.runOutsideGate(func() {
		defer func() { _, _ = c.watches.removeWatch(c.ctx, ref, nil) }()
		err = c.sendEvents(ref)
	})
	return none, err
}

// sendEvents returns when the watch or the call has ended.
func (c *call) sendEvents(ref wire.WatchRef) error {
	watcher, err := c.watches.findWatcher(ref)
	if err != nil {
		return err
	}
	if err := c.stream.Send(wire.Control, []byte("{}")); err != nil {
		return err
	}
	output := bufio.NewWriter(c.stream)
	encoder := json.NewEncoder(output)
	for {
		if err := watcher.Wait(c.ctx); err != nil {
			return err
		}
		events, hasEnded := watcher.Poll()
		for _, event := range events {
			if err := encoder.Encode(event); err != nil {
				return err
			}
		}
		if err := output.Flush(); err != nil || hasEnded {
			return err
		}
	}
}
