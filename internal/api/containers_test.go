package api

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestContainers(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "docker")
	fixture.Set("network", "allowlist", "docker_mount_cwd_to_workspace", "true")
	defer fixture.Set("docker_mount_cwd_to_workspace", "false") // so that both sandboxes can be purged
	fixture.Write("mine", "of the host")
	c := serveSite(t, fixture)
	c.expectRefusal(403, "denied", "POST /sandboxes", object{"task": "box", "network": "open"}, "allowlist")
	created := c.call(201, "POST /sandboxes",
		object{"task": "box", "image": testbed.Busybox, "cwd": "/srv", "memory_mb": 256, "pids": 64, "network": "none"})
	testbed.Equal(t, created.get("image", "network", "limits.memory_mb", "limits.pids", "mount"), testbed.Busybox+" none 256 64 <nil>")
	testbed.Equal(t, c.sh("box", "pwd; ls /workspace /sys/class/net | grep -x -e mine -e eth0 -e lo"), "/srv\nlo\n")

	// A sandbox that the user has mounted can be reached, as the list names it.
	fixture.OK("create", "--task", "box")
	testbed.Equal(t, c.call(200, "GET /sandboxes/box/files?path=mine&mount="+fixture.Dir, nil).text, "of the host")
}

func TestPrivateSandboxesLastAsLongAsTheGateway(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "docker-busybox")
	fixture.Set("docker_persist_across_processes", "false")
	c := serveSite(t, fixture)
	testbed.Equal(t, c.call(201, "POST /sandboxes", object{"task": "box"}).get("private"), "true")
	c.sh("box", "A=1")
	testbed.Equal(t, c.sh("box", "echo $A"), "1\n")
	c.stop()
	testbed.Equal(t, len(fixture.Containers()), 0)
}

func TestSnapshotsAndForks(t *testing.T) {
	t.Parallel()
	c := serveSite(t, testbed.On(t, "docker-busybox"))
	const state = "cat /etc/note note; echo $A"
	c.call(201, "POST /sandboxes", object{"task": "box"})
	c.sh("box", "echo 1 | tee /etc/note >note; A=1")
	c.call(201, "POST "+box+"/snapshots", object{"name": "one"})
	c.expectRefusal(409, "conflict", "POST "+box+"/snapshots", object{"name": "one"})
	c.expectRefusal(400, "invalid", "POST "+box+"/snapshots", object{"name": "../x"})
	c.sh("box", "echo 2 | tee /etc/note >note; A=2")

	testbed.Equal(t, c.call(201, "POST "+box+"/fork", object{"task": "now/2"}).get("task", "state"), "now/2 running")
	testbed.Equal(t, c.sh("now%2F2", state), "2\n2\n2\n")
	c.expectRefusal(409, "conflict", "POST "+box+"/fork", object{"task": "now/2"})
	c.expectRefusal(400, "invalid", "POST "+box+"/fork", nil)

	c.call(204, "POST "+box+"/snapshots/one/restore", nil)
	testbed.Equal(t, c.sh("box", state), "1\n1\n1\n")
	testbed.Equal(t, c.call(200, "GET "+box+"/snapshots", nil).get("snapshots.#", "snapshots.0.name"), "1 one")
	c.call(204, "DELETE "+box+"/snapshots/one", nil)
	c.expectRefusal(404, "not_found", "POST "+box+"/snapshots/one/restore", nil)
	if used := c.call(200, "GET "+box+"/usage", nil).get("memory_bytes"); used == "0" || used == "<nil>" {
		t.Errorf("the sandbox uses %s bytes", used)
	}
}

func TestATaskRunsToItsEnd(t *testing.T) {
	t.Parallel()
	c := serveSite(t, testbed.On(t, "docker-busybox"))
	task := "/boards/default/tasks/" + c.call(201, "POST /boards/default/tasks", object{"title": "add", "command": "echo $((6 * 7))", "assignee": "default"}).get("id")
	testbed.WaitUntil(t, "the task, and its sandbox to be cleared away", func() bool {
		return c.call(200, "GET "+task, nil).get("task.status", "runs.0.exit_code") == "done 0" && len(c.fixture.Containers()) == 0
	})
	testbed.Contains(t, c.call(200, "GET "+task+"/log", nil).get("text"), "42\n")
}
