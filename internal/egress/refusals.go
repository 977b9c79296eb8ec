package egress

import (
	"fmt"
	"sync"
	"time"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/egress/policy"
)

// A sandbox must not be able to push its commands out of the audit record with
// refusals. So after the first refusalBurst, one is recorded in each refusalInterval.
const (
	refusalBurst    = 200
	refusalInterval = time.Minute
)

// refusalRecorder appends refusals to a sandbox's audit record, under a rate limit.
type refusalRecorder struct {
	log audit.Log

	mu           sync.Mutex
	bucket       tokenBucket
	lastTarget   policy.Target
	lastTime     time.Time
	skippedCount int
}

func (r *refusalRecorder) record(refusal *policy.Refusal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	isRetry := refusal.Target == r.lastTarget && now.Sub(r.lastTime) < refusalInterval
	if isRetry || !r.bucket.takeToken(now, refusalBurst, refusalInterval) {
		r.skippedCount++
		return
	}
	event := audit.Event{Kind: audit.Network, Action: "refuse", Subject: refusal.Target.String(), Detail: refusal.Reason}
	if r.skippedCount > 0 {
		event.Detail += fmt.Sprintf(" (after %d refusals that are not listed)", r.skippedCount)
	}
	r.lastTarget = refusal.Target
	r.lastTime = now
	r.skippedCount = 0
	_ = r.log.Append(event) // there is no one to tell, and the connection is refused in any case
}
