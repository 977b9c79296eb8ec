package cli

import (
	"testing"
	"time"
)

func TestDurationFlagSumsItsComponents(t *testing.T) {
	const day = 24 * time.Hour
	for text, expected := range map[string]time.Duration{
		"12h1d": 36 * time.Hour, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "30m1d1d5s": 2*day + 30*time.Minute + 5*time.Second,
		"7d": 7 * day, "90": 90 * time.Second, "0.5": 500 * time.Millisecond, "0": 0, "250ms": 250 * time.Millisecond, "+5m": 5 * time.Minute,
	} {
		var parsed duration
		if err := parsed.Set(text); err != nil || time.Duration(parsed) != expected {
			t.Errorf("%s: got %v, %v; expected %v", text, time.Duration(parsed), err, expected)
		}
	}
	for _, text := range []string{"", "d", "-1d", "1d-1h", "1h30", "1d30", "1dd", "1w", "NaN", "1e3", "106752d", "106751d24h", "1 d"} {
		var parsed duration
		if err := parsed.Set(text); err == nil {
			t.Errorf("%q was accepted as %v", text, time.Duration(parsed))
		}
	}
}
