package transfer

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/berth/berth/internal/humanize"
	"github.com/berth/berth/internal/image"
)

const (
	// terminalInterval is the shortest time between two transient lines.
	terminalInterval = 100 * time.Millisecond
	// logInterval is the time after which a phase prints a permanent line, so that a log shows a long transfer advancing.
	logInterval = 30 * time.Second
)

// progressMeter turns byte counts into progress events. It is safe for concurrent use.
type progressMeter struct {
	emit func(image.Event)

	mu                           sync.Mutex
	label                        string
	doneBytes, totalBytes        int64
	lastTransient, lastPermanent time.Time
}

// printLine emits a permanent line.
func (p *progressMeter) printLine(format string, args ...any) {
	p.emit(image.Event{Progress: fmt.Sprintf(format, args...)})
}

// startPhase resets the count. totalBytes is 0 if it is unknown.
func (p *progressMeter) startPhase(label string, totalBytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.label = label
	p.doneBytes = 0
	p.totalBytes = totalBytes
	p.lastTransient = time.Now()
	p.lastPermanent = time.Now()
}

// addBytes advances the phase. byteCount is negative when a transfer restarts.
func (p *progressMeter) addBytes(byteCount int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.doneBytes += byteCount
	if time.Since(p.lastTransient) < terminalInterval {
		return
	}
	p.lastTransient = time.Now()
	event := image.Event{Progress: p.label + " " + humanize.FormatSize(p.doneBytes), IsTransient: time.Since(p.lastPermanent) < logInterval}
	if p.totalBytes > 0 {
		event.Progress += fmt.Sprintf(" of %s (%d%%)", humanize.FormatSize(p.totalBytes), min(100, 100*p.doneBytes/p.totalBytes))
	}
	if !event.IsTransient {
		p.lastPermanent = time.Now()
	}
	p.emit(event)
}

// Write counts data.
func (p *progressMeter) Write(data []byte) (int, error) {
	p.addBytes(int64(len(data)))
	return len(data), nil
}

// countReads returns a reader of source that advances the phase.
func (p *progressMeter) countReads(source io.Reader) io.Reader { return io.TeeReader(source, p) }
