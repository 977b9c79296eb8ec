package conformance

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestUnreadableFilesAreLeftOut(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.AsUser()
	project := newProjectFixture(t, fixture, "echo x >private; chmod 0 private")
	testbed.Contains(t, project.Berth("create", "--copy-cwd").Stderr, "permissions on the host do not allow reading them: private\n")
	project.OK("exec", "echo new >new; echo x >key; mkdir data; echo x >data/x; echo changed >a; chmod 0 key data a sub")
	t.Cleanup(func() { project.Berth("exec", "chmod 700 data sub") })

	outcome := project.Berth("apply")
	testbed.Equal(t, outcome.Code, 0)
	testbed.Contains(t, outcome.Stderr, "permissions in the sandbox do not allow reading them: a, data, key, sub\n")
	project.runOnHost(`test "$(git status --porcelain | tr '\n' ' ')" = '?? new ?? private '`)
	testbed.Contains(t, project.Berth("apply", "key").Stderr, "cannot read /workspace/key: permission denied")
	testbed.Contains(t, project.Berth("rm", "--purge").Stderr, "cannot read: a, data, key, sub")

	project.runOnHost("chmod 0 new; echo later >later")
	testbed.Contains(t, project.Berth("sync").Stderr, "permissions on the host do not allow reading them: new, private\n")
	testbed.Equal(t, project.OK("exec", "cat new later; chmod 700 key data a sub"), "new\nlater\n")
	project.OK("apply")
	project.runOnHost(`test "$(cat a key data/x sub/b | tr '\n' ' ')" = 'changed x x b '`)
}
