package conformance

import (
	"errors"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func TestSelectionAffectsOnlyItsSandboxes(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	selected := fixture.Open("selected")
	other := fixture.Open("default")
	for _, selector := range []berth.Selector{{}, {Tasks: []string{""}}} {
		_, err := berth.Select(fixture.Options(), selector)
		testbed.Equal(t, errors.Is(err, berth.ErrInvalid), true)
	}
	selection, err := berth.Select(fixture.Options(), berth.Selector{Tasks: []string{"selected"}})
	testbed.Must(t, err)
	requireSuccess := func(results []berth.BulkResult) {
		t.Helper()
		testbed.Equal(t, len(results), 1)
		testbed.Equal(t, results[0], berth.BulkResult{Task: "selected"})
		testbed.Equal(t, inspectSandbox(t, other).State, berth.Running)
	}
	requireSuccess(selection.Pause(t.Context()))
	testbed.Equal(t, inspectSandbox(t, selected).State, berth.Paused)
	requireSuccess(selection.Resume(t.Context()))
	testbed.Equal(t, inspectSandbox(t, selected).State, berth.Running)
	requireSuccess(selection.Stop(t.Context()))
	testbed.Equal(t, inspectSandbox(t, selected).State, berth.Stopped)
	requireSuccess(selection.Remove(t.Context(), berth.RemoveOptions{Purge: true}))
	_, err = selected.Inspect(t.Context())
	testbed.Equal(t, errors.Is(err, berth.ErrNoSandbox), true)
}
