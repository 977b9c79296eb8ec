package api

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth/internal/testbed"
)

type withKey struct{}

func (withKey) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+testKey)
	return http.DefaultTransport.RoundTrip(req)
}

// connectMCP connects to /mcp, which must serve the protocol revision.
func (c *caller) connectMCP(revision, query string) *sdk.ClientSession {
	httpClient := &http.Client{Transport: withKey{}}
	transport := &sdk.StreamableClientTransport{Endpoint: c.url + "/mcp?" + query, HTTPClient: httpClient, MaxRetries: -1}
	client := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil)
	session, err := client.Connect(c.t.Context(), transport, &sdk.ClientSessionOptions{ProtocolVersion: revision})
	testbed.Must(c.t, err)
	c.t.Cleanup(func() { _ = session.Close() })
	testbed.Equal(c.t, session.InitializeResult().ProtocolVersion, revision)
	return session
}

func (c *caller) runOverMCP(session *sdk.ClientSession, command string) string {
	res, err := session.CallTool(c.t.Context(), &sdk.CallToolParams{Name: "terminal", Arguments: object{"command": command}})
	testbed.Must(c.t, err)
	return fmt.Sprint(lookUpPath(res.StructuredContent, "output"))
}

func TestMCPWithoutSessions(t *testing.T) {
	t.Parallel()
	c := serveSite(t, testbed.On(t, "local"))
	const revision = "2026-07-28"
	first := c.connectMCP(revision, "task=a")
	c.runOverMCP(first, "A=first")
	testbed.Equal(t, c.runOverMCP(first, "printf $A."), "first.")
	testbed.Equal(t, c.runOverMCP(c.connectMCP(revision, "task=a"), "printf $A."), "first.")
	testbed.Equal(t, c.runOverMCP(c.connectMCP(revision, "task=a&shell=second"), "printf $A.; A=second"), ".")
	testbed.Equal(t, c.runOverMCP(c.connectMCP("2025-11-25", "task=a&shell=second"), "printf $A."), "second.")
	testbed.Equal(t, c.runOverMCP(c.connectMCP(revision, "task=b"), "printf $A."), ".")

	// A client cancels a call by closing its request.
	pidFile := filepath.Join(t.TempDir(), "pid")
	ctx, cancel := context.WithCancel(t.Context())
	var call sync.WaitGroup
	call.Go(func() {
		command := "sh -c 'echo $$ >" + pidFile + "; exec sleep 600'"
		_, _ = first.CallTool(ctx, &sdk.CallToolParams{Name: "terminal", Arguments: object{"command": command}})
	})
	var pid int
	testbed.WaitUntil(t, "the command to start", func() bool {
		text, _ := os.ReadFile(pidFile)
		_, err := fmt.Sscanln(string(text), &pid)
		return err == nil
	})
	cancel()
	call.Wait()
	testbed.WaitUntil(t, "the command to end", func() bool { return syscall.Kill(pid, 0) != nil })
}

func TestMCP(t *testing.T) {
	t.Parallel()
	c := serveSite(t, testbed.On(t, "local"))
	run := c.runOverMCP
	first := c.connectMCP("2025-11-25", "task=a%2Fb")
	second := c.connectMCP("2025-06-18", "task=a%2Fb")
	run(first, "A=first")
	testbed.Equal(t, run(first, "printf $A.")+run(second, "printf $A."), "first..")
	testbed.Equal(t, c.sh("a%2Fb", "echo $A"), "first\n")

	for query, status := range map[string]int{"?mount=/tmp": http.StatusBadRequest, "": http.StatusForbidden} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, c.url+"/mcp"+query, nil)
		testbed.Must(t, err)
		if req.Header.Set("Authorization", "Bearer "+testKey); query == "" {
			req.Header.Set("Origin", "http://elsewhere.test")
		}
		testbed.Equal(t, c.do(req).status, status)
	}
	c.stop() // with sessions open
}
