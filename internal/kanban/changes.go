package kanban

import (
	"context"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// recheckInterval catches a writer that was killed between its commit and its announcement.
	recheckInterval = 2 * time.Second
	// unwatchedRecheckInterval is for a system that has run out of file watches.
	unwatchedRecheckInterval = 50 * time.Millisecond
)

// notifyWaiters wakes the waiters of every process, by writing to a file that they watch.
func (b *Board) notifyWaiters() { _, _ = b.notifyFile.WriteAt([]byte{'\n'}, 0) }

// changeNotifier shares one file watch between a board's waiters.
type changeNotifier struct {
	mu      sync.Mutex
	next    chan struct{}
	done    chan struct{}
	stopped bool
}

// Changed returns a channel that is closed once the board may have been changed
// by any process. Call it before reading the board, so that no change is missed.
func (b *Board) Changed() <-chan struct{} {
	c := &b.changes
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next == nil {
		c.next = make(chan struct{})
		c.done = make(chan struct{})
		if c.stopped {
			close(c.next)
		} else {
			c.watch(b.notifyFile.Name())
		}
	}
	return c.next
}

func (c *changeNotifier) watch(path string) {
	var events <-chan fsnotify.Event
	var failures <-chan error
	interval := unwatchedRecheckInterval
	watcher, err := fsnotify.NewWatcher()
	if err == nil && watcher.Add(path) == nil {
		events = watcher.Events
		failures = watcher.Errors
		interval = recheckInterval
	}
	go func() {
		if err == nil {
			defer func() { _ = watcher.Close() }()
		}
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-c.done:
				return
			case <-events:
			case <-failures: //nolint:errcheck // events may have been lost, so the board may have changed
			case <-ticker.C:
			}
			c.mu.Lock()
			if !c.stopped {
				close(c.next)
				c.next = make(chan struct{})
			}
			c.mu.Unlock()
		}
	}()
}

func (c *changeNotifier) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next != nil && !c.stopped {
		close(c.next)
		close(c.done)
	}
	c.stopped = true
}

// WaitUntil waits for a condition, which it tests again after each change.
func (b *Board) WaitUntil(ctx context.Context, condition func(*Tx) (bool, error)) error {
	return b.RepeatOnChange(ctx, func() (bool, error) { return viewValue(ctx, b, condition) })
}

// RepeatOnChange calls step at once and after each change, until it is done or fails.
func (b *Board) RepeatOnChange(ctx context.Context, step func() (isDone bool, err error)) error {
	for {
		changed := b.Changed()
		if isDone, err := step(); isDone || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// WaitForEvents returns the events that match, as soon as there is one.
func (b *Board) WaitForEvents(ctx context.Context, f EventFilter) (events []Event, err error) {
	err = b.WaitUntil(ctx, func(tx *Tx) (bool, error) {
		events = tx.ListEvents(f)
		f.After = max(f.After, tx.LastEvent())
		return len(events) > 0, nil
	})
	return events, err
}
