//go:build fulldisk

package fulldisk

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestSaveForkAndRestore(t *testing.T) {
	runOnSmallDisks(t, func(t *testing.T, f diskFixture) {
		describeFiles := func(task string) string { return f.OK("exec", "--task", task, describeCommand+"; echo $STAGE") }
		describeState := func() string { return describeFiles("default") + f.listNames("snapshot", "ls") + f.listNames("ls") }
		f.OK("exec", "mkdir dir; seq 20000 >dir/large; echo one >a; echo two >b; export STAGE=saved")
		saved := describeFiles("default")
		f.sweep(describeState, "snapshot", "save", "first")

		f.OK("exec", "seq 30000 >dir/large; rm a; echo three >c; export STAGE=later")
		f.sweep(describeState, "fork", "current")
		testbed.Equal(t, describeFiles("current"), describeFiles("default"))
		f.sweep(describeState, "fork", "--snapshot", "first", "--count", "2", "old")
		testbed.Equal(t, describeFiles("old-2"), saved)

		f.sweep(describeState, "snapshot", "restore", "first", "--yes")
		testbed.Equal(t, describeFiles("default"), saved)
	})
}
