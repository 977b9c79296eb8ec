package dispatch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/kanban"
)

// damagedRetryDelay is how long a board that cannot be read is left alone, unless its file changes.
const damagedRetryDelay = 5 * time.Minute

// Loop dispatches boards whenever they change.
type Loop struct {
	Root string
	Log  *slog.Logger
	// ReconcileOnly starts no task, and only reconciles the runs that others have started.
	ReconcileOnly bool
	// Only, if set, is the one board to dispatch. Tasks on others still count towards the caps.
	Only string
	// Status, if set, is told after each round how many tasks are being reconciled, and what is wrong with any board.
	Status func(workers int, failure error)

	boards map[string]*watchedBoard
	cache  settingsCache
	wake   chan struct{}
	// tickRequested asks for a tick although no event was recorded.
	tickRequested atomic.Bool
	// last is what the last round went by.
	last struct {
		boardSettings
		due    int64
		rounds int
	}
}

// watchedBoard is a board of the loop. It is open, or has an error.
type watchedBoard struct {
	board       *kanban.Board
	ctx         context.Context
	cancel      context.CancelFunc
	group       sync.WaitGroup
	reconciling sync.Map
	lastEvent   int64
	// loggedReasons holds the reasons for skipping that have been logged.
	loggedReasons map[string]bool

	lastError   error
	lastErrorAt time.Time
	// fileStamp identifies the version of the file that lastError is about.
	fileStamp string
}

func getDispatchingLockPath(root string) string {
	return filepath.Join(kanban.SharedDir(root), "dispatching.lock")
}

// RegisterDispatcher tells IsRunning that this process dispatches, until it calls unregister or ends.
func RegisterDispatcher(root string) (unregister func(), err error) {
	if err := os.MkdirAll(kanban.SharedDir(root), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(getDispatchingLockPath(root))
	return func() { _ = lock.Close() }, lock.RLock()
}

// IsRunning reports whether any gateway dispatches the boards of a root.
func IsRunning(root string) bool {
	// Callers take turns, or one would mistake another's probe for a gateway.
	probe := flock.New(kanban.SharedDir(root), flock.SetFlag(os.O_RDONLY))
	defer func() { _ = probe.Close() }()
	_ = probe.Lock()
	lock := flock.New(getDispatchingLockPath(root), flock.SetFlag(os.O_RDONLY))
	defer func() { _ = lock.Close() }()
	free, err := lock.TryLock()
	return err == nil && !free
}

// Run returns when ctx ends. Workers keep running.
func (l *Loop) Run(ctx context.Context) {
	l.boards = map[string]*watchedBoard{}
	l.wake = make(chan struct{}, 1)
	defer func() {
		for _, w := range l.boards {
			w.close()
		}
	}()
	for {
		startTime := time.Now()
		l.tickAllBoards(ctx)
		// After a slow round the boards are left to their other writers for as long.
		if elapsed := time.Since(startTime); elapsed > 20*time.Millisecond {
			if backoff.Sleep(ctx, min(elapsed, 250*time.Millisecond)) != nil {
				return
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
		case <-time.After(time.Until(time.Now().Truncate(time.Second).Add(time.Second))):
		}
	}
}

func (l *Loop) wakeLoop() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// tickAllBoards ticks every board, if anything that a tick depends on has changed.
func (l *Loop) tickAllBoards(ctx context.Context) {
	listErr := l.refreshBoards(ctx)
	settings, settingsErr := l.cache.load(l.Root)
	now := time.Now().Unix()
	needed := l.tickRequested.Swap(false) || now >= l.last.due || !reflect.DeepEqual(settings, l.last.boardSettings)
	var open []*watchedBoard
	for _, slug := range slices.Sorted(maps.Keys(l.boards)) {
		if w := l.boards[slug]; w.board != nil {
			event, err := w.board.LastEvent(ctx)
			needed = needed || err != nil || event != w.lastEvent
			w.lastEvent = event
			open = append(open, w)
		}
	}
	if needed && settingsErr == nil {
		l.logSettings(settings)
		l.last.boardSettings = settings
		l.last.due = now + int64(settings.policy.IntervalSeconds)
		l.last.rounds++
		for i := range open { // each board has its turn at being first
			l.tick(ctx, open[(i+l.last.rounds)%len(open)], open)
		}
	}
	if l.Status != nil && ctx.Err() == nil {
		workers := 0
		failures := []error{listErr, settingsErr}
		for _, slug := range slices.Sorted(maps.Keys(l.boards)) {
			l.boards[slug].reconciling.Range(func(_, _ any) bool { workers++; return true })
			failures = append(failures, l.boards[slug].lastError)
		}
		l.Status(workers, errors.Join(failures...))
	}
}

// logSettings logs the policy and the warnings about it, if they differ from the last round's.
func (l *Loop) logSettings(settings boardSettings) {
	if l.ReconcileOnly {
		return
	}
	if settings.policy != l.last.policy {
		l.Log.Info("dispatching", settings.policy.listLogAttributes()...)
	}
	for _, warning := range settings.listWarnings() {
		if !slices.Contains(l.last.listWarnings(), warning) {
			l.Log.Warn(warning)
		}
	}
}

func (l *Loop) tick(ctx context.Context, w *watchedBoard, open []*watchedBoard) {
	if l.Only != "" && w.board.Slug != l.Only {
		return
	}
	in := tickInputs{profiles: l.last.profiles, reconcileOnly: l.ReconcileOnly}
	for _, other := range open {
		if other != w {
			in.otherBoards = append(in.otherBoards, other.board)
		}
	}
	d := Dispatcher{Board: w.board, Policy: l.last.policy, Log: l.Log}
	report, next, err := d.decideTick(ctx, in)
	var tasks []string
	if err == nil {
		tasks, err = d.listUnreconciled(ctx)
	}
	w.lastError = err
	if err != nil {
		l.last.due = time.Now().Unix() + 1
		return
	}
	l.last.due = pickEarliestTime(l.last.due, next)
	for _, task := range tasks {
		if _, isReconciling := w.reconciling.LoadOrStore(task, true); !isReconciling {
			requestTick := func() { l.tickRequested.Store(true); l.wakeLoop() }
			w.group.Go(func() {
				d.newTaskReconciler(task).followTask(w.ctx, requestTick)
				w.reconciling.Delete(task)
				requestTick() // a tick may have counted on this reconciler as it left
			})
		}
	}
	w.logReport(d.getLogger(), report)
}

// logReport logs how runs ended, and each lasting reason for skipping once.
func (w *watchedBoard) logReport(log *slog.Logger, r Report) {
	for _, id := range r.Completed {
		log.Info("task completed", "task", id)
	}
	for description, ids := range map[string][]string{
		"worker crashed": r.Crashed, "worker timed out": r.TimedOut, "worker went stale": r.Stale,
		"task held after exit code 75": r.RateLimited, "task blocked after failures": r.AutoBlocked,
	} {
		for _, id := range ids {
			log.Warn(description, "task", id)
		}
	}
	reasons := map[string]bool{}
	for assignee, reason := range r.NonspawnableReasons {
		reasons[fmt.Sprintf("tasks for %s cannot start: %s", assignee, reason)] = true
	}
	if len(r.SkippedUnassigned) > 0 {
		reasons["tasks without an assignee cannot start: assign them, or set "+config.KeyDefaultAssignee] = true
	}
	for reason := range reasons {
		if !w.loggedReasons[reason] {
			log.Warn(reason)
		}
	}
	w.loggedReasons = reasons
}

// refreshBoards opens new boards, and closes those that are deleted, replaced or damaged.
func (l *Loop) refreshBoards(ctx context.Context) error {
	slugs, err := kanban.ListBoards(l.Root)
	if err != nil {
		return err
	}
	for slug, w := range l.boards {
		if !slices.Contains(slugs, slug) {
			w.close()
			delete(l.boards, slug)
		}
	}
	for _, slug := range slugs {
		w := l.boards[slug]
		location := kanban.Location{Root: l.Root, Slug: slug}
		switch {
		case w == nil:
		case w.board != nil && !w.board.IsOutdated():
			continue
		case w.board != nil && errors.Is(w.lastError, kanban.ErrDamaged):
			w.close()
			w.lastErrorAt = time.Now()
			w.fileStamp = readFileStamp(location.Path())
			continue
		case w.board != nil:
			w.close()
		case errors.Is(w.lastError, kanban.ErrDamaged) && time.Since(w.lastErrorAt) < damagedRetryDelay &&
			w.fileStamp == readFileStamp(location.Path()):
			continue
		}
		l.boards[slug] = l.openBoard(ctx, location)
	}
	return nil
}

func readFileStamp(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}

func (l *Loop) openBoard(ctx context.Context, location kanban.Location) *watchedBoard {
	w := &watchedBoard{lastErrorAt: time.Now(), fileStamp: readFileStamp(location.Path()), lastEvent: -1}
	board, err := kanban.Open(location.Root, location.Slug)
	if err == nil {
		if err = board.Check(ctx); err != nil {
			_ = board.Close()
		}
	}
	w.lastError = err
	if err != nil {
		return w
	}
	w.board = board
	w.ctx, w.cancel = context.WithCancel(ctx)
	changed := board.Changed()
	w.group.Go(func() {
		for {
			select {
			case <-w.ctx.Done():
				return
			case <-changed:
				changed = board.Changed()
				l.wakeLoop()
			}
		}
	})
	return w
}

func (w *watchedBoard) close() {
	if w.board != nil {
		w.cancel()
		w.group.Wait()
		_ = w.board.Close()
		w.board = nil
	}
}
