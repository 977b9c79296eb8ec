package docker_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestPrunedImagesAreReported(t *testing.T) {
	fixture, _ := testbed.OwnDocker(t)
	// pruneImages names the engine, so that it cannot reach one that other tests use.
	pruneImages := func(flags ...string) {
		index := slices.IndexFunc(fixture.Env, func(pair string) bool { return strings.HasPrefix(pair, "DOCKER_HOST=") })
		host := strings.TrimPrefix(fixture.Env[index], "DOCKER_HOST=")
		fixture.Engine(append([]string{"--host", host, "image", "prune", "--all", "--force"}, flags...)...)
	}
	for _, task := range []string{"default", "recreated", "filtered"} {
		fixture.OK("exec", "--task", task, "echo package >/opt/package; echo work >file")
		parkSandbox(t, fixture, task)
	}
	fixture.OK("snapshot", "save", "before")
	fixture.OK("create", "--task", "running") // which retains the base image, since this engine cannot pull it

	pruneImages("--filter", "label!=berth")
	testbed.Equal(t, fixture.OK("exec", "--task", "filtered", "cat /opt/package"), "package\n")

	pruneImages()
	assertRejected(t, fixture.Berth("snapshot", "restore", "before", "--yes"), "the engine no longer has its image", "its files are in")
	assertRejected(t, fixture.Berth("snapshot", "save", "after"), "the image with this sandbox's packages")
	assertRejected(t, fixture.Berth("fork", "fork"), "the image with this sandbox's packages")
	const notice = "packages installed elsewhere and running processes are gone"
	testbed.Contains(t, fixture.Berth("recreate", "--task", "recreated").Stderr, notice)
	out := fixture.Berth("exec", "test ! -e /opt/package && cat file")
	testbed.Equal(t, out.Stdout, "work\n")
	testbed.Contains(t, out.Stderr, notice)
	fixture.OK("snapshot", "save", "after")
}
