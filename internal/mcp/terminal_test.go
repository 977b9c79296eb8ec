package mcp_test

import (
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth/internal/testbed"
)

func TestTerminalTakesEnvAndOnlyWithTheFlagAUser(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	c := connectStdio(t, fixture)
	testbed.Equal(t, c.call("terminal", args{"command": "echo $A", "env": args{"A": "1"}}, "output"), "1\n")
	testbed.Equal(t, c.sh("echo ${A-unset}"), "unset\n")
	testbed.Contains(t, c.callForText(true, "terminal", args{"command": "id", "user": "root"}), `there is no parameter "user"`)

	c = connectClient(t, &sdk.CommandTransport{Command: fixture.Command("mcp", "--allow-user")})
	for _, isBackground := range []bool{false, true} { // without an image, the guest has one user and names the one that it was asked for
		testbed.Contains(t, c.callForText(true, "terminal", args{"command": "id", "user": "4321", "background": isBackground}), "as user 4321")
	}
}
