//go:build fulldisk

package fulldisk

import (
	"os/exec"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func (f diskFixture) runOnHost(text string) string {
	f.t.Helper()
	cmd := exec.Command("sh", "-ec", text)
	cmd.Dir = f.Dir
	outcome := testbed.Run(f.t, cmd)
	if outcome.Code != 0 {
		f.t.Fatalf("%s: %+v", text, outcome)
	}
	return outcome.Stdout
}

func (f diskFixture) describeHost() string { return f.runOnHost(describeCommand) }
func (f diskFixture) describeCopy() string { return f.OK("exec", "--copy-cwd", describeCommand) }

const (
	createProjectCommand = "git init -q --template=; git config user.name test; git config user.email test@localhost; mkdir dir; " +
		"seq 8000 >a; seq 9000 >dir/b; seq 7000 >z; echo old >gone; git add .; git commit -qm first"
	editCommand = "echo new >>a; echo new >>dir/b; echo new >>z; rm gone; mkdir -p new/sub; seq 6000 >new/sub/c"
)

func TestCopyOfAProject(t *testing.T) {
	runOnSmallDisks(t, func(t *testing.T, f diskFixture) {
		f.runOnHost(createProjectCommand)
		// The command succeeds only in a complete copy.
		f.sweep(f.describeHost, "exec", "--copy-cwd", "test -s z")
		testbed.Equal(t, f.describeCopy(), f.describeHost())
		testbed.Equal(t, f.OK("exec", "--copy-cwd", "git status --short; git fsck"), "")
	})
}

func TestApplyAndSync(t *testing.T) {
	runOnSmallDisks(t, func(t *testing.T, f diskFixture) {
		describeBoth := func() string { return f.describeHost() + f.describeCopy() + f.OK("diff", "--copy-cwd") }
		f.runOnHost(createProjectCommand)
		f.OK("exec", "--copy-cwd", editCommand)
		f.sweep(describeBoth, "apply", "--copy-cwd")
		testbed.Equal(t, f.describeHost(), f.describeCopy())

		f.runOnHost("mv new renamed; echo old >gone; " + editCommand)
		f.sweep(describeBoth, "sync", "--copy-cwd")
		testbed.Equal(t, f.describeCopy(), f.describeHost())
		testbed.Equal(t, f.OK("diff", "--copy-cwd"), "")
	})
}

func TestApplyToABranch(t *testing.T) {
	runOnSmallDisks(t, func(t *testing.T, f diskFixture) {
		f.runOnHost(createProjectCommand)
		f.OK("exec", "--copy-cwd", editCommand)
		describeState := func() string {
			return f.describeHost() + f.describeCopy() + f.runOnHost("git branch; git fsck --no-dangling")
		}
		f.sweep(describeState, "apply", "--copy-cwd", "--branch", "result")
		f.runOnHost("git checkout -q result")
		testbed.Equal(t, f.describeHost(), f.describeCopy())
	})
}
