package docker_test

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// The disk is a tmpfs in a mount namespace of its own, with space for all but the sandbox's /tmp.
func TestFullDiskLosesNothing(t *testing.T) {
	testbed.NeedRoot(t)
	fixture := newDockerFixture(t)
	fixture.Set("sandbox_dir", fixture.Dir+"/disk")
	cmd := fixture.Command()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", `exec unshare --mount sh -uc "$0" "$1"`, `
		mkdir -p disk; mount -t tmpfs -o size=24m none disk
		"$0" exec 'head -c 32m /dev/urandom >/tmp/big'
		"$0" snapshot save s; echo $?; "$0" recreate; echo $?
		"$0" exec 'ls /tmp'; "$0" rm --purge --yes`, testbed.Binary()}
	out := testbed.Run(t, cmd)
	testbed.Equal(t, out.Stdout, "125\n125\nbig\n")
	testbed.Contains(t, out.Stderr, "/tmp", "no space left")
}
