// Package backoff paces loops that poll or retry.
package backoff

import (
	"cmp"
	"context"
	"iter"
	"time"
)

// Policy is an exponential backoff.
type Policy struct {
	// Initial is the delay after the first attempt.
	Initial time.Duration
	// Max bounds the delay. Zero keeps it at Initial.
	Max time.Duration
	// Factor multiplies the delay after each attempt. Zero means 2.
	Factor float64
	// Timeout is the time after which no further delay begins. Zero is no limit.
	Timeout time.Duration
}

// NextDelay returns the delay that follows previous. The first delay follows zero.
func (p Policy) NextDelay(previous time.Duration) time.Duration {
	grown := time.Duration(float64(previous) * cmp.Or(p.Factor, 2))
	return max(p.Initial, min(grown, p.Max))
}

// Attempts yields at once, and again after each delay, until Timeout has passed or
// ctx has ended. The first attempt is made even if ctx has already ended, and the
// last is made after Timeout, so a slow machine never skips the final check.
func (p Policy) Attempts(ctx context.Context) iter.Seq[int] {
	return func(yield func(int) bool) {
		start := time.Now()
		var delay time.Duration
		for attempt := 0; ; attempt++ {
			expired := p.Timeout > 0 && time.Since(start) >= p.Timeout
			if !yield(attempt) || expired {
				return
			}
			delay = p.NextDelay(delay)
			if Sleep(ctx, delay) != nil {
				return
			}
		}
	}
}

// WaitUntil reports whether condition held at any of the policy's attempts.
func (p Policy) WaitUntil(ctx context.Context, condition func() bool) bool {
	for range p.Attempts(ctx) {
		if condition() {
			return true
		}
	}
	return false
}

// Sleep waits for duration, or returns the error of a ctx that ends first.
func Sleep(ctx context.Context, duration time.Duration) error {
	timer := time.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err()
}
