package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/backendtest"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/wire"
)

func TestAWarmAttachDoesNotCallTheEngine(t *testing.T) {
	f := newFixture(t)
	f.attach("")
	steps, err := f.engine.RunWithFault(backendtest.Fault{}, func() error { return attachWith(Options{})(f) })
	if err != nil || !slices.Equal(steps, []string{"dial", "hello"}) {
		t.Errorf("took the steps %v, with the error %v", steps, err)
	}
}

func TestEmptyFirstRecordCountsAsNoSandbox(t *testing.T) {
	f := newFixture(t)
	id := f.newClient(Options{}).Identity
	f.requireNoError(os.MkdirAll(id.Dir(), 0o700))
	f.requireNoError(os.WriteFile(filepath.Join(id.Dir(), "sandbox.json"), nil, 0o600))
	if _, err := id.ReadExisting(); !errors.Is(err, store.ErrNoSandbox) {
		t.Errorf("got the error %v", err)
	}
	if phase := f.attach("").Phase; phase != store.PhaseCreated {
		t.Errorf("the new sandbox has the phase %s", phase)
	}
	f.assertPurgeLeavesNothing("main")
}

func TestNoticesSayWhatWasLost(t *testing.T) {
	for state, expected := range map[backend.State]string{
		backend.Paused: noticeUnpaused, backend.Stopped: noticeRestarted, backend.Absent: noticeInstanceLost,
	} {
		f := newFixture(t)
		f.engine.SetState(f.attach("").Sandbox, state)
		client := f.newClient(Options{})
		f.requireNoError(client.Attach(t.Context()))
		if notices := client.Notices.Drain(); !slices.Equal(notices, []string{expected}) {
			t.Errorf("from %s: got %q", state, notices)
		}
	}
}

func TestChangedSettingsAreRejectedByName(t *testing.T) {
	f := newFixture(t)
	sandbox := f.writeContents(workContents)
	f.engine.SetBusy(sandbox)
	for expected, options := range map[string]Options{
		"terminal.docker_image, because changing its image from": {Image: "other"},
		"terminal.network, because something is running":         {Network: "none"},
	} {
		if err := attachWith(options)(f); !errors.Is(err, ErrDrift) || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
	if contents := f.engine.ReadContents(f.attach("").Sandbox); contents != workContents {
		t.Errorf("it holds %+v", contents)
	}
}

func TestACallIsRepeatedOnlyIfItWasNotSent(t *testing.T) {
	client := newFixture(t).newClient(Options{})
	for failure, expectedCount := range map[error]int{wire.ErrNotSent: 2, wire.ErrClosed: 1} {
		callCount := 0
		err := client.WithSession(t.Context(), func(*GuestSession) error {
			callCount++
			return failure
		})
		if !errors.Is(err, failure) || callCount != expectedCount {
			t.Errorf("%v: %d calls, expected %d; got %v", failure, callCount, expectedCount, err)
		}
	}
}

func TestMaskNeedsNoSession(t *testing.T) {
	f := newFixture(t)
	writeFile := func(name, text string) {
		f.requireNoError(os.WriteFile(filepath.Join(f.engine.Root, name), []byte(text), 0o600))
	}
	writeFile("config.yaml", "terminal:\n  docker_forward_env: [TOKEN]\n")
	writeFile(".env", "TOKEN=first-value\n")
	f.requireNoError(attachWith(Options{Env: map[string]string{"STORED_KEY": "stored-value"}})(f))
	client := f.newClient(Options{})
	assertMasked := func(when, text, expected string) {
		t.Helper()
		if masked := client.Mask(text); masked != expected {
			t.Errorf("%s: got %q, expected %q", when, masked, expected)
		}
	}
	assertMasked("before any call", "first-value stored-value", "[masked:TOKEN] [masked:STORED_KEY]")
	saveSnapshot(f, backend.Sandbox{})
	f.requireNoError(client.Operations().Restore(t.Context(), "saved"))
	assertMasked("after a restore", "first-value", "[masked:TOKEN]")
	f.requireNoError(client.Attach(t.Context()))
	writeFile(".env", "TOKEN=the-second-value\n")
	assertMasked("after a rotation", "first-value the-second-value", "[masked:TOKEN] [masked:TOKEN]")
	f.requireNoError(client.Operations().Stop(t.Context()))
	assertMasked("after a stop", "the-second-value", "[masked:TOKEN]")

	_, err := f.getOperations().SaveSnapshot(t.Context(), "the-second-value")
	f.requireNoError(err)
	events, err := client.Inspector().ReadAudit(audit.Query{Last: 1})
	if err != nil || len(events) != 1 || events[0].Subject != "[masked:TOKEN]" {
		t.Errorf("the audit record ends with %+v, %v", events, err)
	}
}
