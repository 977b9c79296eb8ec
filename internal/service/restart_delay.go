package service

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/service/logs"
)

const (
	// stableUptime is how long a service must have been up for its earlier exits not to count.
	stableUptime = time.Minute
	// maxRestartDelay bounds the wait between two tries.
	maxRestartDelay = time.Minute
)

// attempt is a service's latest start. It is kept beside the log, so that
// backing off is the same under every manager.
type attempt struct {
	Format int `json:"format"`
	// At is when the service began, or will begin, after its pause.
	At time.Time `json:"at"`
	// Failures counts the short runs in a row before it.
	Failures int `json:"failures"`
}

func getAttemptPath(log logs.Dir) string { return filepath.Join(string(log), "attempt.json") }

// readLastAttempt returns zero if there is none that can be read.
func readLastAttempt(log logs.Dir) (a attempt) {
	if data, err := os.ReadFile(getAttemptPath(log)); err != nil || json.Unmarshal(data, &a) != nil || a.Format != 1 {
		return attempt{}
	}
	return a
}

// planNextAttempt restarts at once after one short run, and then pauses 2, 4, 8... seconds.
func (a attempt) planNextAttempt(now time.Time) attempt {
	next := attempt{Format: 1, At: now}
	if now.Sub(a.At) < stableUptime {
		next.Failures = a.Failures + 1
	}
	restart := backoff.Policy{Initial: 2 * time.Second, Max: maxRestartDelay}
	var delay time.Duration
	for failure := 1; failure < next.Failures && delay < restart.Max; failure++ {
		delay = restart.NextDelay(delay)
	}
	next.At = now.Add(delay)
	return next
}

// BackOff notes that a service is starting, and first waits if it has been ending early.
func BackOff(ctx context.Context, log logs.Dir, out io.Writer) error {
	now := time.Now()
	a := readLastAttempt(log).planNextAttempt(now)
	// A full disk is no reason not to try.
	if data, err := json.Marshal(a); err == nil && os.MkdirAll(string(log), 0o700) == nil {
		_ = renameio.WriteFile(getAttemptPath(log), data, 0o600, renameio.WithTempDir(string(log)))
	}
	pause := a.At.Sub(now)
	if pause > 0 {
		_, _ = fmt.Fprintf(out, "level=WARN msg=\"ended early %d times in a row; starting again in %v\"\n", a.Failures, pause)
	}
	return backoff.Sleep(ctx, pause)
}

// ResetAttempts lets a service's next start go ahead at once.
func ResetAttempts(log logs.Dir) error { return removeIfExists(getAttemptPath(log)) }
