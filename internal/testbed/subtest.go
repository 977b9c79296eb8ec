package testbed

import "testing"

// For is the same fixture, reporting its failures to a subtest.
func (s *Fixture) For(t testing.TB) *Fixture {
	shared := *s
	shared.t = t
	return &shared
}
