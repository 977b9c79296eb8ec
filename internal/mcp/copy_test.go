package mcp_test

import (
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth/internal/testbed"
)

func TestFirstClientUpdatesTheCopy(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	connect := func() client {
		return connectClient(t, &sdk.CommandTransport{Command: fixture.Command("mcp", "--copy-cwd")})
	}
	readFile := args{"command": "cat file"}
	fixture.Write("file", "at the copy")
	fixture.OK("create", "--copy-cwd")

	fixture.Write("file", "before the first client")
	first := connect()
	testbed.Contains(t, first.callForText(false, "terminal", readFile), "before the first client", "updated 1 file in the copy")
	fixture.Write("file", "before the second client")
	testbed.Equal(t, connect().call("terminal", readFile, "output"), "before the first client")
}
