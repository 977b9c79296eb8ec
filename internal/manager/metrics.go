package manager

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/berth/berth"
)

const (
	// sampleInterval is the time between two samples in the background.
	sampleInterval = 5 * time.Second
	// maxSampleAge is the age from which ReadMetrics takes a new sample itself.
	maxSampleAge = 2 * time.Second
	// maxSampleCount is one hour of samples.
	maxSampleCount = 720
	// samplingIdleTimeout ends the sampling of a sandbox whose metrics are no longer read.
	samplingIdleTimeout = 5 * time.Minute
	// minDiskInterval and diskIntervalFactor limit the measurements of the disk, which visit every file: the
	// interval is at least minDiskInterval, and at least diskIntervalFactor times the duration of the last one.
	minDiskInterval    = 30 * time.Second
	diskIntervalFactor = 200
)

// Sample is a running sandbox's use of its machine at one time.
type Sample struct {
	Time        time.Time `json:"time"`
	CPU         float64   `json:"cpu" doc:"Cores in use, over a quarter of a second."`
	MemoryBytes int64     `json:"memory_bytes"`
	DiskBytes   int64     `json:"disk_bytes" doc:"It is measured at most every 30 seconds, and less often in a large sandbox."`
	Processes   int       `json:"processes"`
}

// sampleSeries holds the samples of one sandbox.
type sampleSeries struct {
	mu      sync.Mutex
	samples []Sample
	// isPinned keeps the sampling on until the sandbox is removed.
	isPinned     bool
	lastReadTime time.Time
	// lastAttemptTime is also set while the sandbox is not running.
	lastAttemptTime time.Time
	diskBytes       int64
	nextDiskTime    time.Time
}

// StartSampling samples a sandbox until it is removed or the manager is closed. Sampling never starts a sandbox.
func (m *Manager) StartSampling(address Address) {
	series := m.getSampleSeries(address)
	series.mu.Lock()
	defer series.mu.Unlock()
	series.isPinned = true
}

// ReadMetrics returns a sandbox's latest samples, oldest first. There are none for the time in which it was not running.
// The first call starts the sampling, which ends a few minutes after the last call.
func (m *Manager) ReadMetrics(ctx context.Context, address Address) ([]Sample, error) {
	series := m.getSampleSeries(address)
	series.mu.Lock()
	defer series.mu.Unlock()
	series.lastReadTime = time.Now()
	if err := m.appendSample(ctx, address, series); err != nil {
		return nil, err
	}
	return append([]Sample{}, series.samples...), nil
}

func (m *Manager) getSampleSeries(address Address) *sampleSeries {
	stored, isLoaded := m.sampleSeries.LoadOrStore(address, &sampleSeries{lastReadTime: time.Now()})
	series := stored.(*sampleSeries)
	if !isLoaded {
		time.AfterFunc(sampleInterval, func() { m.continueSampling(address, series) })
	}
	return series
}

// continueSampling takes a sample and schedules the next, unless the sampling has to end.
func (m *Manager) continueSampling(address Address, series *sampleSeries) {
	if current, _ := m.sampleSeries.Load(address); current != series { // the sandbox has been removed
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	series.mu.Lock()
	defer series.mu.Unlock()
	err := m.appendSample(ctx, address, series) // after any other error, the series has a gap
	isIdle := !series.isPinned && time.Since(series.lastReadTime) > samplingIdleTimeout
	if isIdle || errors.Is(err, berth.ErrNoSandbox) || errors.Is(err, berth.ErrClosed) {
		m.sampleSeries.CompareAndDelete(address, series)
		return
	}
	time.AfterFunc(sampleInterval, func() { m.continueSampling(address, series) })
}

// appendSample adds a sample, unless series has a recent one or the sandbox is not running. series.mu must be held.
func (m *Manager) appendSample(ctx context.Context, address Address, series *sampleSeries) error {
	client, release, err := m.AcquireSandbox(address)
	if err != nil {
		return err
	}
	defer release()
	if time.Since(series.lastAttemptTime) < maxSampleAge {
		return nil
	}
	usage, err := client.Usage(ctx)
	if err != nil {
		return err
	}
	series.lastAttemptTime = time.Now()
	if usage == (berth.Usage{}) {
		return nil
	}
	sample := Sample{Time: time.Now().UTC(), CPU: usage.CPU, MemoryBytes: usage.MemoryBytes, Processes: usage.Processes}
	if sample.Time.After(series.nextDiskTime) {
		if series.diskBytes, err = client.DiskUsage(ctx); err != nil {
			return err
		}
		series.nextDiskTime = time.Now().Add(max(minDiskInterval, diskIntervalFactor*time.Since(sample.Time)))
	}
	sample.DiskBytes = series.diskBytes
	series.samples = append(series.samples, sample)
	series.samples = slices.Delete(series.samples, 0, max(0, len(series.samples)-maxSampleCount))
	return nil
}
