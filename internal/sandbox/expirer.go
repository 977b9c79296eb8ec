package sandbox

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/detach"
	"github.com/berth/berth/internal/sandbox/store"
)

// The expirer is one detached process for each profile that has a deadline. It holds the lock of the profile's
// store.ExpiryIndex, and exits when that is empty. It is the client's own program, run again as a detach.Program,
// because removing a sandbox needs every backend, which a program that imports the library already has.

const (
	// expiryPollInterval bounds the delay in noticing a new deadline, or a change of the clock.
	expiryPollInterval = 250 * time.Millisecond
	// expiryTimeout bounds one attempt on one sandbox.
	expiryTimeout = 10 * time.Minute
	// maxExpiryFailures is the number of attempts after which a sandbox does not keep the expirer alive.
	// The next use of Berth starts another, whose environment may reach the sandbox's engine.
	maxExpiryFailures = 30
	// maxExpiryRetryDelay caps the delay after a failure, which starts at a second and doubles.
	maxExpiryRetryDelay = time.Minute
)

// expirerProgram is nil in a program that does not call InitializeExpirer, and in the expirer itself.
var expirerProgram *detach.Program

// InitializeExpirer must be called during package initialization. In the expirer's process it does not return.
func InitializeExpirer() {
	expirerProgram = detach.Register("berth-expirer", func(args []string) error {
		index := store.ExpiryIndex{Home: config.Home{Root: args[0], Profile: args[1]}, BaseDir: args[2]}
		newExpirer(index).run(detach.OpenExtraFile(0, "lock"))
		return nil
	})
}

// EnsureExpirer starts the profile's expirer if it has a deadline and none, as after a reboot.
func (p Profile) EnsureExpirer() {
	if baseDir, err := config.RealPath(p.Config.SandboxDir()); err == nil { // any use of a sandbox reports the error
		p.Options.ensureExpirer(store.ExpiryIndex{Home: p.Config.Home, BaseDir: baseDir})
	}
}

// ensureExpirer starts the expirer if index has none, and does not wait for it. Without an index it costs one system call.
func (o Options) ensureExpirer(index store.ExpiryIndex) {
	if expirerProgram == nil {
		return
	}
	lock := index.TryLock()
	if lock == nil {
		return
	}
	defer func() { _ = lock.Close() }()
	if err := o.startExpirer(index, lock); err != nil {
		o.reportWarnings("sandboxes will not expire until the next use of Berth: " + err.Error())
	}
}

func (o Options) startExpirer(index store.ExpiryIndex, lock *os.File) error {
	cmd, err := expirerProgram.NewCommand(o.ReapWith, index.Home.Root, index.Home.Profile, index.BaseDir)
	if err != nil {
		return err
	}
	// The expirer never reaches the main function, which is what calls berth.UsePrograms.
	variables, err := newProgramResolver(index.Home, io.Discard).ExportPrebuilt(context.Background())
	if err != nil {
		return fmt.Errorf("unpack the expirer's programs: %w", err)
	}
	cmd.Env = append(cmd.Env, variables...)
	cmd.ExtraFiles = []*os.File{lock}
	return detach.Start(cmd)
}

// Save writes the record, and starts the expirer if the sandbox has a deadline.
func (m *Machine) Save() error {
	if err := m.Record.Save(); err != nil {
		return err
	}
	if !m.Expiry.Deadline.IsZero() {
		m.client.options.ensureExpirer(m.Identity.GetExpiryIndex())
	}
	return nil
}

// expire applies the action of a sandbox whose deadline has passed.
func (m *Machine) expire(ctx context.Context) error {
	if m.IsExpired() {
		if err := m.deleteAll(ctx); err != nil {
			return err
		}
		m.client.Auditor.RecordLifecycle("expire")
		return nil
	}
	isRolledBack := m.Phase == store.PhaseForking
	if err := m.CompletePendingOperation(ctx); err != nil || isRolledBack {
		return err
	}
	return m.pause(ctx)
}

// expiryAttempts is what the expirer knows of an entry that is due.
type expiryAttempts struct {
	isRunning    bool
	failureCount int
	retryAt      time.Time
}

type expiryResult struct {
	entry store.ExpiryEntry
	err   error
}

type expirer struct {
	index store.ExpiryIndex
	// removals bounds the concurrent removals. A pause does not wait for them.
	removals chan struct{}
	results  chan expiryResult
	attempts map[store.ExpiryEntry]expiryAttempts
}

func newExpirer(index store.ExpiryIndex) *expirer {
	return &expirer{
		index: index, removals: make(chan struct{}, getForkConcurrency()),
		results: make(chan expiryResult), attempts: map[store.ExpiryEntry]expiryAttempts{},
	}
}

// run returns when the index is deleted or only has entries that keep failing. lock is from the index's TryLock.
func (e *expirer) run(lock *os.File) {
	timer := time.NewTimer(expiryPollInterval)
	for {
		select {
		case result := <-e.results:
			e.recordResult(result)
			continue
		case <-timer.C:
		}
		var entries []store.ExpiryEntry
		if e.index.IsSameDirectory(lock) {
			entries, _ = e.index.ListEntries() // it has been deleted, or is unreadable
		}
		timer.Reset(e.startDueEntries(entries))
		if e.isFinished(entries, lock) {
			return
		}
	}
}

// isFinished deletes an empty index. That fails if a client has added an entry, whose lock attempt found this process.
func (e *expirer) isFinished(entries []store.ExpiryEntry, lock *os.File) bool {
	for _, attempts := range e.attempts {
		if attempts.isRunning {
			return false
		}
	}
	if len(entries) == 0 {
		return !e.index.IsSameDirectory(lock) || e.index.RemoveIfEmpty()
	}
	return !slices.ContainsFunc(entries, func(entry store.ExpiryEntry) bool { return e.attempts[entry].failureCount < maxExpiryFailures })
}

// startDueEntries starts an attempt on each entry that is due, and returns the time until the next poll.
func (e *expirer) startDueEntries(entries []store.ExpiryEntry) (delay time.Duration) {
	delay = expiryPollInterval
	maps.DeleteFunc(e.attempts, func(entry store.ExpiryEntry, attempts expiryAttempts) bool {
		return !attempts.isRunning && !slices.Contains(entries, entry)
	})
	for _, entry := range entries {
		attempts := e.attempts[entry]
		if remaining := time.Until(time.UnixMilli(entry.DeadlineMillis)); remaining > 0 {
			delay = min(delay, remaining)
		} else if !attempts.isRunning && time.Now().After(attempts.retryAt) {
			attempts.isRunning = true
			e.attempts[entry] = attempts
			go func() { e.results <- expiryResult{entry: entry, err: e.expireEntry(entry)} }()
		}
	}
	return delay
}

func (e *expirer) recordResult(result expiryResult) {
	attempts := e.attempts[result.entry]
	attempts.isRunning = false
	if result.err != nil {
		attempts.retryAt = time.Now().Add(min(time.Second<<min(attempts.failureCount, 10), maxExpiryRetryDelay))
		attempts.failureCount++
	}
	e.attempts[result.entry] = attempts
}

func (e *expirer) expireEntry(entry store.ExpiryEntry) error {
	return e.index.WithRecord(context.Background(), entry, func(record *store.Record) error {
		if record.IsExpired() {
			e.removals <- struct{}{}
			defer func() { <-e.removals }()
		}
		ctx, cancel := context.WithTimeout(context.Background(), expiryTimeout)
		defer cancel()
		options := Options{Home: e.index.Home.Root, Profile: e.index.Home.Profile}
		profile, err := LoadProfile(options)
		if err != nil { // invalid settings must not keep a sandbox alive
			options.NoConfig = true
			profile, err = LoadProfile(options)
		}
		if err != nil {
			return err
		}
		machine, err := profile.NewClientOf(record.Identity).newMachine(record)
		if err != nil {
			return err
		}
		return machine.expire(ctx)
	})
}
