// Package watch reports the changes below a directory.
//
// Each watch has its own inotify instance, so a sandbox without one pays nothing. The rename of a temporary file is recognized by
// its cookie, and reported as a write.
package watch

import (
	"context"
	"io"
	"path/filepath"
	"sync"

	"github.com/berth/berth/internal/wire"
)

const (
	// NewFileSuffix ends the name of a temporary file whose target does not exist yet.
	NewFileSuffix = ".new"
	// maxQueuedEvents and maxQueuedBytes bound the events that have not been read. Later ones are replaced by one overflow event.
	maxQueuedEvents = 16384
	maxQueuedBytes  = 4 << 20
)

// Watcher queues the events of one directory. It must be closed.
type Watcher struct {
	root   string
	source io.Closer
	// changed has an element after an event has been queued, or the watch has ended.
	changed chan struct{}

	mu          sync.Mutex
	events      []wire.FileEvent
	queuedBytes int
	hasEnded    bool
}

// Close ends the watch.
func (w *Watcher) Close() error { return w.source.Close() }

// Poll removes the queued events, and returns them. hasEnded means that no other will follow.
func (w *Watcher) Poll() (events []wire.FileEvent, hasEnded bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	events = w.events
	w.events = nil
	w.queuedBytes = 0
	return events, w.hasEnded
}

// Wait returns when Poll may have a new result, or with the error of ctx.
func (w *Watcher) Wait(ctx context.Context) error {
	select {
	case <-w.changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// queueEvent adds an event for name, which is relative to the root, unless it repeats the last one.
func (w *Watcher) queueEvent(eventType, name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.events) >= maxQueuedEvents || w.queuedBytes >= maxQueuedBytes {
		eventType = wire.EventOverflow
		name = "."
	}
	if count := len(w.events); count > 0 && w.events[count-1].Type == eventType && string(w.events[count-1].Name) == name {
		return
	}
	event := wire.FileEvent{Type: eventType, Name: []byte(name), Path: []byte(filepath.Join(w.root, name))}
	w.events = append(w.events, event)
	w.queuedBytes += len(event.Name) + len(event.Path)
	w.notifyWaiter()
}

func (w *Watcher) markEnded() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hasEnded = true
	w.notifyWaiter()
}

func (w *Watcher) notifyWaiter() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}
