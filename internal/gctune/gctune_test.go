package gctune

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"
)

func getGCPercent() uint64 {
	samples := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}

func TestFirstCollectionRestoresGCPercent(t *testing.T) {
	const configuredPercent = 150
	defer debug.SetGCPercent(debug.SetGCPercent(configuredPercent))
	DelayFirstCollection()
	if percent := getGCPercent(); percent != initialPercent {
		t.Fatalf("GOGC is %d before a collection, expected %d", percent, initialPercent)
	}
	runtime.GC()
	for deadline := time.Now().Add(time.Minute); getGCPercent() != configuredPercent; runtime.Gosched() {
		if time.Now().After(deadline) {
			t.Fatalf("GOGC is %d after a collection, expected %d", getGCPercent(), configuredPercent)
		}
	}
}
