// Package testbed runs tests and benchmarks against real engines. The scripts in
// testbed/ start the engines, and name them in BERTH_TEST_* variables.
package testbed

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// Engines are the names that Need takes. Each is up if BERTH_TEST_NAME is set.
var Engines = []string{
	"docker", "chromium",
	"image",
}

// HasEngine reports whether an engine is up.
func HasEngine(engine string) bool { return os.Getenv("BERTH_TEST_"+strings.ToUpper(engine)) != "" }

// Need skips the test if an engine is not up.
func Need(t testing.TB, engine string) {
	t.Helper()
	if !slices.Contains(Engines, engine) {
		t.Fatalf("unknown engine %q", engine)
	}
	if !HasEngine(engine) {
		Skip(t, engine+" is not up; `make testbed` starts it")
	}
}

// NeedRoot skips the test unless it runs as root.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Getuid() != 0 {
		Skip(t, "needs root")
	}
}

// Skip skips a test for want of something on this machine. With
// BERTH_TEST_STRICT set, as it is in CI, it fails the test.
func Skip(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("BERTH_TEST_STRICT") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}
