package native_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestImageEnvAppliesAsUnderBash(t *testing.T) {
	fixture := newImageFixture(t)
	fixture.Write("context/activate", "TOOL=active\n")
	dockerfile := fixture.Write("context/Dockerfile",
		"FROM "+testbed.Debian+"\nCOPY activate /root/\nENV BASH_ENV=\\$HOME/activate discovery.type=single-node\n")
	fixture.OK("build", "-t", "app", filepath.Dir(dockerfile))
	const command = "echo $TOOL $(printenv discovery.type)"
	testbed.Equal(t, fixture.OK("exec", "--image", "app", command), "active single-node\n")
	jobID := strings.TrimSpace(fixture.OK("jobs", "start", command))
	fixture.OK("jobs", "wait", jobID)
	testbed.Equal(t, fixture.OK("jobs", "log", jobID), "active single-node\n")
}

func TestImageWithoutItsLibrariesNamesTheRemedy(t *testing.T) {
	fixture := newImageFixture(t)
	fixture.OK("exec", "rm /usr/lib/*/libtinfo.so.*")
	fixture.OK("stop")
	assertRejected(t, fixture.Berth("exec", "true"), "code 127", "`berth reset`")
}
