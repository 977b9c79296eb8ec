package egress

import (
	"fmt"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/egress/policy"
)

func TestRefusalsCannotFloodTheRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := refusalRecorder{log: audit.Log(filepath.Join(t.TempDir(), "audit"))}
		refuseHost := func(host string) {
			recorder.record(&policy.Refusal{Target: policy.Target{Host: host, Port: 443}, Reason: "no"})
		}
		refuseHost("a.test")
		refuseHost("a.test")
		for i := range refusalBurst + 9 {
			refuseHost(fmt.Sprint("n", i, ".test"))
		}
		time.Sleep(refusalInterval)
		refuseHost("later.test")

		events, err := recorder.log.Read(audit.Query{})
		requireNoError(t, err)
		if len(events) != refusalBurst+1 {
			t.Fatalf("%d events, expected %d", len(events), refusalBurst+1)
		}
		assertContains(t, fmt.Sprint(events[1]), "n0.test:443", "after 1 refusals")
		assertContains(t, fmt.Sprint(events[refusalBurst]), "later.test:443", "after 10 refusals")
	})
}
