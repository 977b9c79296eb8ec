package maintenance

import (
	"testing"
	"time"

	"github.com/berth/berth/internal/backend/backendtest"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/sandbox/store"
)

func TestReapDeletesOnlyTheExpiredSandbox(t *testing.T) {
	engine := backendtest.NewEngine(t)
	startSandbox(t, engine, sandbox.Options{Task: "expired", TTL: time.Hour})
	startSandbox(t, engine, sandbox.Options{Task: "live", TTL: time.Hour})
	profile := loadProfile(t, engine, sandbox.Options{})
	records, err := store.ListRecords(profile.Config)
	requireNoError(t, err)
	records[0].Expiry.Deadline = time.Unix(1, 0)
	requireNoError(t, records[0].Save())
	reaped, err := Reap(t.Context(), profile, ReapOptions{})
	requireNoError(t, err)
	if len(reaped) != 1 || reaped[0].Task != "expired" || reaped[0].What != "expired sandbox" || engine.CountResources() != 1 {
		t.Errorf("reaped %+v, and the engine has %d resources", reaped, engine.CountResources())
	}
}
