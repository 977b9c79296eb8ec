package egress

import (
	"fmt"
	"sync"
	"time"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/egress/inject"
)

// After the first useBurst uses of secrets, one in each useInterval has a line of its own. The others are counted,
// and each count is recorded within useCountInterval.
const (
	useBurst         = 2000
	useInterval      = 5 * time.Second
	useCountInterval = 30 * time.Second
)

// tokenBucket is a rate limit. Its zero value is full.
type tokenBucket struct {
	// refilledAt is when it will be full again.
	refilledAt time.Time
}

// takeToken reports whether a bucket of burst tokens, which gains one in each interval, had one at now.
func (b *tokenBucket) takeToken(now time.Time, burst int, interval time.Duration) bool {
	if b.refilledAt.Before(now) {
		b.refilledAt = now
	}
	if b.refilledAt.Sub(now) > time.Duration(burst-1)*interval {
		return false
	}
	b.refilledAt = b.refilledAt.Add(interval)
	return true
}

// useRecorder appends each use of a secret to a sandbox's audit record. No request waits for the write.
type useRecorder struct {
	log audit.Log
	// writeMu keeps the events in order.
	writeMu sync.Mutex

	mu     sync.Mutex
	bucket tokenBucket
	queue  []audit.Event
	// counts holds the uses that were past the rate limit, by the secret's name.
	counts map[string]useCount
}

type useCount struct {
	count       int
	lastSubject string
}

func (r *useRecorder) recordUse(subject string, use inject.Use) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bucket.takeToken(time.Now(), useBurst, useInterval) {
		r.queue = append(r.queue, newUseEvent(subject, fmt.Sprintf("%s in %.200s", use.Name, use.Request)))
		if len(r.queue) == 1 {
			go r.writeQueue()
		}
		return
	}
	if r.counts == nil {
		r.counts = map[string]useCount{}
		time.AfterFunc(useCountInterval, r.flushCounts)
	}
	r.counts[use.Name] = useCount{count: r.counts[use.Name].count + 1, lastSubject: subject}
}

func newUseEvent(subject, detail string) audit.Event {
	return audit.Event{Kind: audit.Network, Action: "inject", Subject: subject, Detail: replaceUnprintable(detail)}
}

// flushCounts writes all that has not been written.
func (r *useRecorder) flushCounts() {
	r.mu.Lock()
	for name, counted := range r.counts {
		r.queue = append(r.queue, newUseEvent(counted.lastSubject, fmt.Sprintf("%s in %d requests that are not listed", name, counted.count)))
	}
	r.counts = nil
	r.mu.Unlock()
	r.writeQueue()
}

func (r *useRecorder) writeQueue() {
	r.writeMu.Lock()
	defer r.writeMu.Unlock()
	r.mu.Lock()
	events := r.queue
	r.queue = nil
	r.mu.Unlock()
	for _, event := range events {
		_ = r.log.Append(event) // there is no one to tell
	}
}
