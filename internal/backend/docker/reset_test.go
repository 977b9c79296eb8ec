package docker_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestResetWithoutTheImageDeletesNothing(t *testing.T) {
	fixture := newDockerFixture(t)
	imageName := fmt.Sprintf("127.0.0.1:1/reset:%d", os.Getpid()) // no pull can resolve it
	fixture.Engine("tag", testbed.Busybox, imageName)
	fixture.OK("exec", "--image", imageName, "echo package >/opt/package")
	fixture.Engine("rmi", imageName)

	assertRejected(t, fixture.Berth("reset", "--yes"), imageName)
	testbed.Equal(t, fixture.OK("exec", "cat /opt/package"), "package\n")
}
