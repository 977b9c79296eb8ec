package kubernetes_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth/berth/internal/testbed"
)

func testTTLWithoutTheHost(t *testing.T, fixture *testbed.Fixture) {
	const task = "expiring"
	fixture.Env = []string{"BERTH_TASK=" + task}
	readOwners := func() string {
		return testbed.Kubectl(t, "get", "statefulsets,persistentvolumeclaims", "--selector=berth-task-id="+task,
			"--output=jsonpath={.items[*].metadata.ownerReferences[*].kind}")
	}
	fixture.OK("create", "--ttl", "1h")
	testbed.Equal(t, readOwners(), "Job Job")
	fixture.OK("update", "--ttl", "never")
	testbed.Equal(t, readOwners(), "")
	testbed.Equal(t, listTaskObjects(t, task), "StatefulSet Pod PersistentVolumeClaim")

	// Without the record, nothing on this machine can remove the sandbox.
	updateStart := time.Now()
	fixture.OK("update", "--ttl", "1h")
	updateDuration := time.Since(updateStart)
	jobName := testbed.Kubectl(t, "get", "statefulsets", "--selector=berth-task-id="+task,
		"--output=jsonpath={.items[0].metadata.ownerReferences[0].name}")
	testbed.Must(t, os.RemoveAll(filepath.Join(fixture.Home, "sandboxes")))
	lifetime, err := time.ParseDuration(testbed.Kubectl(t, "get", "job", jobName, "--output=jsonpath={.spec.activeDeadlineSeconds}s"))
	testbed.Must(t, err)
	const maxLifetime = time.Hour + 10*time.Second // with the grace period
	if lifetime > maxLifetime || lifetime < (maxLifetime-updateDuration).Truncate(time.Second) {
		t.Errorf("the Job lasts for %v after an update that took %v, expected %v from its start", lifetime, updateDuration, maxLifetime)
	}
	testbed.Kubectl(t, "patch", "job", jobName, `--patch={"spec":{"activeDeadlineSeconds":1}}`) // instead of waiting for the hour
	testbed.WaitUntil(t, "the cluster's deletion of the sandbox", func() bool { return listTaskObjects(t, task) == "" })
}
