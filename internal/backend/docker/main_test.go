package docker_test

import (
	"os"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

func newDockerFixture(t *testing.T) *testbed.Fixture {
	t.Parallel()
	return testbed.On(t, "docker")
}

// assertRejected checks that Berth itself failed, with one line that holds the parts.
func assertRejected(t *testing.T, out testbed.Outcome, parts ...string) {
	t.Helper()
	if out.Code != 125 || out.Stdout != "" || strings.Count(out.Stderr, "\n") != 1 {
		t.Errorf("got %+v", out)
	}
	testbed.Contains(t, out.Stderr, parts...)
}
