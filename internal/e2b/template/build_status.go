package template

import (
	"bytes"
	"sync"
	"time"
)

// The states of a build, under E2B's names.
const (
	StateWaiting  = "waiting"
	StateBuilding = "building"
	StateReady    = "ready"
	StateFailed   = "error"
)

const (
	// maxLogBytes bounds the memory of one build's log. Later output is dropped.
	maxLogBytes = 8 << 20
	// logEntryOverhead is the memory of a LogEntry beside its message.
	logEntryOverhead = 64
	// maxLineBytes is the length at which output without a line feed becomes an entry.
	maxLineBytes = 16 << 10
)

// LogEntry is one line of a build's output.
type LogEntry struct {
	Timestamp time.Time `json:"timestamp"`
	Level     string    `json:"level"`
	Message   string    `json:"message"`
}

// FailureReason says why a build failed.
type FailureReason struct {
	Message string `json:"message"`
	Step    string `json:"step"`
}

// Status is a build at one moment.
type Status struct {
	State      string         `json:"status"`
	LogEntries []LogEntry     `json:"logEntries"`
	Reason     *FailureReason `json:"reason,omitempty"`
}

// Build is one build of a template. Its exported fields do not change.
type Build struct {
	Name     string
	Tags     []string
	Settings Settings

	mu             sync.Mutex
	state          string
	lastChangeTime time.Time
	reason         *FailureReason
	log            []LogEntry
	logBytes       int
	partialLine    []byte
}

// GetStatus returns the build's state, with at most limit entries of its log from the index offset.
func (b *Build) GetStatus(offset, limit int) Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	entries := b.log[min(offset, len(b.log)):]
	return Status{State: b.state, Reason: b.reason, LogEntries: append([]LogEntry{}, entries[:min(limit, len(entries))]...)}
}

// Write appends output to the log.
func (b *Build) Write(output []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for line := range bytes.Lines(output) {
		b.partialLine = append(b.partialLine, line...)
		if bytes.HasSuffix(line, []byte("\n")) || len(b.partialLine) >= maxLineBytes {
			b.flushLine()
		}
	}
	return len(output), nil
}

// flushLine makes partialLine an entry. b.mu must be held.
func (b *Build) flushLine() {
	message := string(bytes.TrimRight(b.partialLine, "\r\n"))
	b.partialLine = b.partialLine[:0]
	if message == "" || b.logBytes > maxLogBytes {
		return
	}
	b.logBytes += len(message) + logEntryOverhead
	if b.logBytes > maxLogBytes {
		message = "The log has reached its limit, and omits the rest of the output"
	}
	b.log = append(b.log, LogEntry{Timestamp: time.Now().UTC(), Level: "info", Message: message})
}

// begin moves a waiting build to StateBuilding, and reports whether it was waiting.
func (b *Build) begin() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.state != StateWaiting {
		return false
	}
	b.state = StateBuilding
	return true
}

func (b *Build) finish(failedStep string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.flushLine()
	b.lastChangeTime = time.Now()
	b.state = StateReady
	if err != nil {
		b.state = StateFailed
		b.reason = &FailureReason{Message: err.Error(), Step: failedStep}
	}
}

func (b *Build) isExpired() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.state != StateBuilding && time.Since(b.lastChangeTime) > buildRetention
}
