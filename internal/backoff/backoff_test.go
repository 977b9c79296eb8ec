package backoff

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestAttemptTimes(t *testing.T) {
	const second = time.Second
	for name, test := range map[string]struct {
		policy          Policy
		contextTimeout  time.Duration
		expectedSeconds []int
	}{
		"doubles up to Max": {Policy{Initial: second, Max: 4 * second, Timeout: 12 * second}, time.Hour, []int{0, 1, 3, 7, 11, 15}},
		"constant":          {Policy{Initial: 2 * second, Timeout: 4 * second}, time.Hour, []int{0, 2, 4}},
		"custom factor":     {Policy{Initial: second, Max: time.Hour, Factor: 3, Timeout: 5 * second}, time.Hour, []int{0, 1, 4, 13}},
		"context ends":      {Policy{Initial: 2 * second}, 5 * second, []int{0, 2, 4}},
		"context has ended": {Policy{Initial: second}, 0, []int{0}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), test.contextTimeout)
				defer cancel()
				start := time.Now()
				var seconds []int
				for range test.policy.Attempts(ctx) {
					seconds = append(seconds, int(time.Since(start)/second))
				}
				if !slices.Equal(seconds, test.expectedSeconds) {
					t.Errorf("attempts at %v s, expected %v", seconds, test.expectedSeconds)
				}
			})
		})
	}
}

func TestWaitUntilChecksAgainAfterASlowAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		checkCount := 0
		held := Policy{Initial: time.Second, Timeout: time.Minute}.WaitUntil(t.Context(), func() bool {
			checkCount++
			time.Sleep(time.Hour)
			return checkCount == 2
		})
		if !held {
			t.Errorf("gave up after %d checks, expected a second one", checkCount)
		}
	})
}
