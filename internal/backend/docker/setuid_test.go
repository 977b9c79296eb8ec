package docker_test

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestSetuidProgramsNeedTheirSetting(t *testing.T) {
	t.Parallel()
	// The bounding set has CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID and AUDIT_WRITE, and none that sets up the network.
	for setting, expected := range map[string]string{"false": "0000000000000000\n", "true": "00000000200000eb\n"} {
		fixture := testbed.On(t, "docker")
		fixture.Set("docker_allow_setuid", setting)
		fixture.OK("exec", "install -m 4755 /usr/bin/sed /opt/sed")
		testbed.Equal(t, fixture.OK("exec", "--user", "nobody", `/opt/sed -n 's/^CapEff:\t//p' /proc/self/status`), expected)
	}
}
