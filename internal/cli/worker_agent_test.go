package cli_test

import (
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestConfigSetRejectsAnUnknownAgent(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "local")
	fixture.OK("config", "set", "worker.agent", "codex")
	testbed.Contains(t, fixture.Berth("config", "set", "worker.agent", "cluade").Stderr, `there is no agent "cluade"`, "claude")
	testbed.Equal(t, fixture.OK("config", "get", "worker.agent"), "codex\n")
	fixture.OK("config", "set", "worker.agent", "")
}
