package testbed

import "testing"

// RerunWithSingleID is RerunWithSubordinateIDs for a user who has none.
func RerunWithSingleID(t *testing.T, args ...string) string {
	t.Helper()
	Need(t, "rootfs")
	return rerunTest(t, Unprivileged, Unprivileged, []string{"BERTH_TEST_TARGETS=" + NativeImage, formatRootfsVariable()}, args...)
}
