package docker_test

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestFullTmpfsMountsStayBelowTheMemoryLimit(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.Set("container_memory", "64", "container_persistent", "false")
	const dirs = "/tmp /var/tmp /dev/shm /run /workspace /root /home"
	out := fixture.Berth("exec", "X=kept; for dir in "+dirs+"; do head -c 47M /dev/zero >$dir/data; echo $?; done")
	testbed.Equal(t, out.Stdout, "1\n1\n1\n1\n1\n1\n1\n")
	testbed.Contains(t, out.Stderr, "No space left on device")
	testbed.Equal(t, fixture.OK("exec", "for dir in "+dirs+"; do rm $dir/data; done; echo $X"), "kept\n")

	out = fixture.Berth("exec", "(for ((i = 0; i < 100000; i++)); do : >/tmp/$i || exit; done)")
	testbed.Contains(t, out.Stderr, "No space left on device")
	fixture.OK("exec", "rm /tmp/*")
}
