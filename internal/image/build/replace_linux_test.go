package build_test

import (
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestRebuildSaysThatSandboxesKeepThePreviousImage(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	buildVersion := func(version string) (hasNotice bool) {
		f.Write("version", version)
		outcome := f.build(fromBusybox, "COPY version /")
		testbed.Equal(t, outcome.Code, 0)
		return strings.Contains(outcome.Stderr, "existing sandboxes keep the previous result:latest; `berth reset`")
	}
	testbed.Equal(t, buildVersion("1"), false)
	testbed.Equal(t, buildVersion("2"), false)
	f.OK("create", "--image", "result")
	testbed.Equal(t, buildVersion("2"), false)
	testbed.Equal(t, buildVersion("3"), true)
	f.OK("reset", "--yes")
	testbed.Equal(t, f.OK("exec", "cat /version"), "3")
	testbed.Contains(t, f.Berth("image", "tag", testbed.Busybox, "result").Stderr, "keep the previous result:latest")
}
