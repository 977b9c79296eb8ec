package guestbin_test

import (
	"io"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
	"time"

	"github.com/berth/berth/internal/guestbin"
	"github.com/berth/berth/internal/testbed"
)

func TestGuestIsRebuiltAfterAGoUpgrade(t *testing.T) {
	fixture := testbed.NewFixture(t)
	t.Setenv("BERTH_GUEST", "")
	t.Setenv("PATH", fixture.Dir)
	// The stand-in compiler writes its version to the file after -o, and logs each run.
	installGo := func(version string) {
		script := "#!/bin/sh\nwhile [ \"$1\" != -o ]; do shift; done\nprintf " + version + " >$2\nprintf . >>" + fixture.Dir + "/runs\n"
		testbed.Must(t, os.Chmod(fixture.Write("go", script), 0o755))
	}
	resolver := guestbin.Resolver{Sources: guestbin.NewSources(fstest.MapFS{"go.mod": {}}), Cache: t.TempDir(), Progress: io.Discard}
	readGuest := func() string {
		path, err := resolver.GuestPath(t.Context(), "linux", "amd64")
		testbed.Must(t, err)
		content, err := os.ReadFile(path)
		testbed.Must(t, err)
		return string(content)
	}
	installGo("go1.27.9")
	testbed.Equal(t, readGuest(), "go1.27.9")
	installGo("go1.27.10")
	testbed.Equal(t, readGuest(), "go1.27.10")
	testbed.Equal(t, readGuest(), "go1.27.10")
	runs, err := os.ReadFile(filepath.Join(fixture.Dir, "runs"))
	testbed.Must(t, err)
	testbed.Equal(t, string(runs), "..")

	// Two files written in one clock tick would have the same time.
	older, err := filepath.Glob(filepath.Join(resolver.Cache, "berth-guest-*"))
	testbed.Must(t, err)
	for _, path := range older {
		if content, _ := os.ReadFile(path); string(content) == "go1.27.9" {
			testbed.Must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
		}
	}
	// A service often has no Go on its PATH, and uses the latest build.
	t.Setenv("PATH", "/nonexistent")
	testbed.Equal(t, readGuest(), "go1.27.10")
}
