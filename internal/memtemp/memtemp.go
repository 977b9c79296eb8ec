// Package memtemp keeps a test process's temporary files in memory, where they need no journal and no flush.
package memtemp

import (
	"os"
	"testing"
)

// RunTests is m.Run with TMPDIR in /dev/shm, if the machine has that. It is for tests that write thousands of small files,
// execute none of them, and do not depend on the type of the file system.
func RunTests(m *testing.M) int {
	if dir, err := os.MkdirTemp("/dev/shm", "berth-test-"); err == nil {
		defer func() { _ = os.RemoveAll(dir) }()
		_ = os.Setenv("TMPDIR", dir) // the name is valid
	}
	return m.Run()
}
