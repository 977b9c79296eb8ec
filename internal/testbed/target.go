package testbed

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// The images that testbed/docker.sh loads.
const (
	Debian  = "berth-test/debian"
	Busybox = "berth-test/busybox"
)

// Target is one way to run a sandbox.
type Target struct {
	Name string
	// Engine is what must be up. Empty needs nothing.
	Engine string
	// Setup writes the settings that choose the target, and starts whatever
	// else a fixture needs.
	Setup func(*Fixture)
	// Bash means bash, procps, git and python3. Otherwise there is only busybox.
	Bash bool
	// Confined means that the sandbox cannot see or signal the host's processes.
	// Only there may a test kill broadly or exhaust a resource.
	Confined bool
	// IsSlow means that Each and EachIf omit the target unless BERTH_TEST_TARGETS names it.
	IsSlow bool
}

// Targets are what the conformance suite runs on. Each backend's file adds its own.
var Targets []Target

// Each runs a test on every target, each with a fixture of its own.
// BERTH_TEST_TARGETS narrows them to a list of names. BERTH_TEST_EXCLUDE lists those to omit from a test that native runs too.
func Each(t *testing.T, test func(*testing.T, *Fixture)) {
	EachIf(t, func(Target) bool { return true }, test)
}

// EachIf is Each for the targets to which a test applies.
func EachIf(t *testing.T, applies func(Target) bool, test func(*testing.T, *Fixture)) {
	selectedNames := strings.FieldsFunc(os.Getenv("BERTH_TEST_TARGETS"), func(c rune) bool { return c == ',' })
	var excluded []string
	if slices.ContainsFunc(Targets, func(target Target) bool { return target.Name == "native" && applies(target) }) {
		excluded = strings.Split(os.Getenv("BERTH_TEST_EXCLUDE"), ",")
	}
	for _, target := range Targets {
		isSelected := len(selectedNames) == 0 && !target.IsSlow || slices.Contains(selectedNames, target.Name)
		if isSelected && applies(target) && !slices.Contains(excluded, target.Name) {
			t.Run(target.Name, func(t *testing.T) {
				t.Parallel()
				test(t, On(t, target.Name))
			})
		}
	}
}

// On returns a fixture that is set up for the named target.
func On(t testing.TB, name string) *Fixture {
	t.Helper()
	target := Targets[slices.IndexFunc(Targets, func(target Target) bool { return target.Name == name })]
	if target.Engine != "" {
		Need(t, target.Engine)
	}
	s := NewFixture(t)
	s.Target = target
	target.Setup(s)
	return s
}
