package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/berth/berth/internal/backend/backendtest"
)

func TestStateIsUnknownAfterAFailedLookup(t *testing.T) {
	f := newFixture(t)
	f.attach("")
	fault := backendtest.Fault{Step: 1, AfterEffect: true} // the backend returns a state with its error
	_, err := f.engine.RunWithFault(fault, func() error {
		summaries, err := f.getProfile().ListSandboxes(f.Context())
		if len(summaries) != 1 || summaries[0].State != Unknown {
			t.Errorf("the list has %+v", summaries)
		}
		return err
	})
	f.requireError(err, backendtest.ErrInjected)
	_, err = f.engine.RunWithFault(fault, func() error {
		summary, err := f.newClient(Options{}).Inspector().Describe(f.Context())
		if summary.State != Unknown {
			t.Errorf("the state is %s", summary.State)
		}
		return err
	})
	f.requireError(err, backendtest.ErrInjected)
}

func TestExpiryDeletesOldAuditRecords(t *testing.T) {
	f := newFixture(t)
	sandbox := f.attach("").Sandbox
	auditPath := string(f.newClient(Options{}).Auditor.log)
	oldPath := filepath.Join(filepath.Dir(auditPath), "expired-earlier"+filepath.Ext(auditPath))
	f.requireNoError(os.WriteFile(oldPath, nil, 0o600))
	f.requireNoError(os.Chtimes(oldPath, time.Time{}, time.Now().Add(-2*auditRetention)))
	setExpired(ExpiryRemove)(f, sandbox)
	f.requireNoError(runExpirer(f))
	if paths, _ := filepath.Glob(filepath.Join(filepath.Dir(auditPath), "*")); !slices.Equal(paths, []string{auditPath}) {
		t.Errorf("the audit records are %v, expected only %s", paths, auditPath)
	}
}

// failReset resets the main sandbox, whose engine then refuses to create it.
func (f fixture) failReset(purge bool) {
	f.Helper()
	reset := func() error { return f.getOperations().Reset(f.Context(), purge) }
	steps, err := f.engine.RunWithFault(backendtest.Fault{}, reset)
	f.requireNoError(err)
	_, err = f.engine.RunWithFault(backendtest.Fault{Step: slices.Index(steps, "create") + 1}, reset)
	f.requireError(err, backendtest.ErrInjected)
}

func TestFailedResetKeepsSettingsAndMetadata(t *testing.T) {
	for _, purge := range []bool{false, true} {
		f := newFixture(t)
		f.requireNoError(attachWith(Options{Network: "none", Labels: map[string]string{"team": "a"}, TTL: time.Hour})(f))
		before := f.readRecord("")
		f.failReset(purge)
		f.requireNoError(attachWith(Options{Cwd: "/srv"})(f))
		after := f.readRecord("")
		if after.Sandbox.Spec.Network != "none" || after.Labels["team"] != "a" || after.Expiry != before.Expiry || after.WasReset {
			t.Errorf("with purge %t, the network is %s, and the record is %+v", purge, after.Sandbox.Spec.Network, after.Metadata)
		}
	}
}

func TestRemovalAfterAFailedResetKeepsTheRecordOfRemoteFiles(t *testing.T) {
	f := newFixture(t)
	f.attach("")
	f.failReset(false)
	f.requireNoError(f.getOperations().Remove(f.Context()))
	f.requireNoError(f.getOperations().Purge(f.Context())) // which needs the record
}
