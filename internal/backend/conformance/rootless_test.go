package conformance

import (
	"flag"
	"os"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

var rootlessRun = flag.String("rootless.run", os.Getenv("BERTH_TEST_ROOTLESS_RUN"),
	"the `pattern` of the tests that TestRootlessPodman runs")

// TestRootlessPodman runs the suite again as a user without root, on that user's podman.
func TestRootlessPodman(t *testing.T) {
	if only := os.Getenv("BERTH_TEST_TARGETS"); only != "" && (only != testbed.Rootless || os.Getuid() != 0) {
		t.Skip("the targets have been narrowed")
	}
	t.Parallel()
	testbed.Contains(t, testbed.RerunRootless(t, "-test.run", *rootlessRun), "/"+testbed.Rootless+" (")
}
