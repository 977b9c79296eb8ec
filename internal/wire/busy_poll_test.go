package wire

import (
	"slices"
	"testing"
)

func TestBusyPollBacksOffUntilAReplyIsQuick(t *testing.T) {
	var poller busyPoller
	var skipCounts []int
	for _, isReadable := range []bool{false, false, false, false, false, false, false, false, true, false, false} {
		poller.recordResult(isReadable)
		skippedCount := 0
		for ; poller.skipCount > 0; skippedCount++ {
			poller.poll(nil) // a skipped poll does not use the socket
		}
		skipCounts = append(skipCounts, skippedCount)
	}
	if expected := []int{0, 1, 3, 7, 15, 31, 63, 63, 0, 0, 1}; !slices.Equal(skipCounts, expected) {
		t.Errorf("skipped %v calls after each poll, expected %v", skipCounts, expected)
	}
}
