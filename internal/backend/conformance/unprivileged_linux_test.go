package conformance

import (
	"os"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// TestUnprivileged runs the suite again on native and local, without the powers of root.
func TestUnprivileged(t *testing.T) {
	if os.Getenv("BERTH_TEST_TARGETS") != "" {
		t.Skip("the targets have been narrowed")
	}
	t.Parallel()
	testbed.Contains(t, testbed.RerunUnprivileged(t), "--- PASS: TestShellScripts/native ", "--- PASS: TestShellScripts/local ")
}

// TestSubordinateIDs runs the suite again on native with an image, as an unprivileged user who has subordinate ids.
func TestSubordinateIDs(t *testing.T) {
	if os.Getenv("BERTH_TEST_TARGETS") != "" {
		t.Skip("the targets have been narrowed")
	}
	t.Parallel()
	testbed.Contains(t, testbed.RerunWithSubordinateIDs(t), "--- PASS: TestShellScripts/"+testbed.NativeImage+" ")
}
