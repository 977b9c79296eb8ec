//go:build vm

package vm_test

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

const backendPackages = "github.com/berth/berth/internal/backend/"

// TestNativeSuite covers what depends on the kernel's version and on cgroup v2.
func TestNativeSuite(t *testing.T) {
	runTestsInVM(t, "native", backendPackages+"native",
		"TestHidden", "TestMounts", "TestProcessLimit", "TestCgroupLimits",
		"TestTmpfsMountsShareOneSize", "TestTmpfsInodesAreBounded", "TestTmpfsSizeFollowsTheLimit")
}

// TestConformanceSuite runs the parts that take little CPU time, since the CPU is emulated.
func TestConformanceSuite(t *testing.T) {
	runTestsInVM(t, "native", backendPackages+"conformance",
		"TestCommands", "TestFiles", "TestJobs", "TestPorts", "TestTerminal", "TestAllowlist", "TestNoNetwork",
		"TestStopResetRemove", "TestChangedSettings", "TestSnapshotsAndForks")
}

// TestImageSuite covers overlays, id mappings and the seccomp supervisor, and installs and forks PostgreSQL.
func TestImageSuite(t *testing.T) {
	setUpVM(t, true)
	uploadRootfs(t)
	runTestsInVM(t, testbed.NativeImage, backendPackages+"native",
		"TestHidden", "TestImageConfigApplies", "TestImageRootHasOnlyAContainersPrivileges", "TestProjectFilesBelongToTheHostUser",
		"TestPostgreSQLInForks")
}
