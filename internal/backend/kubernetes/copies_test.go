package kubernetes_test

import (
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestCredentialsDoNotStayOnTheClaim(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "kubernetes")
	fixture.Env = []string{"BERTH_TASK=credentials"}
	fixture.Write(filepath.Join(fixture.Home, "token"), "credential\n")
	fixture.Set("credential_files", `["token"]`)
	testbed.Equal(t, fixture.OK("exec", "echo kept >~/file; cat ~/.berth/token"), "credential\n")
	fixture.OK("stop")
	testbed.Equal(t, fixture.OK("exec", "cat ~/.berth/token"), "credential\n")
	claim := testbed.Kubectl(t, "get", "persistentvolumeclaims", "--selector=berth-task-id=credentials",
		"--output=jsonpath={.items[0].metadata.name}")
	fixture.OK("rm", "--yes")

	fixture.Set("credential_files", `[]`)
	fixture.OK("create", "--task", "claim-reader", "--volume", claim+":/claim:ro")
	testbed.Equal(t, fixture.OK("exec", "--task", "claim-reader", "cat /claim/home/file; grep -rl credential /claim/home/.berth; true"), "kept\n")
	fixture.OK("rm", "--task", "claim-reader", "--purge", "--yes")
	fixture.OK("rm", "--purge", "--yes")
}
