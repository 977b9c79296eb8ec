package conformance

import (
	"io"
	"syscall"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func TestAttachedClientRestartsKilledProxy(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"command", "terminal job"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			testbed.EachIf(t, isNative, func(t *testing.T, fixture *testbed.Fixture) {
				server := newWebServer(t)
				fixture.Set("network_allow", `["`+server.host()+`"]`)
				sandbox := fixture.Open("")
				fetch := buildFetchCommand(fixture, server.host())
				text := fetch + "; read -r _; until " + fetch + "; do sleep 0.1; done >/dev/null 2>&1"
				var input io.WriteCloser
				if kind == "command" {
					reader, writer := io.Pipe()
					input = writer
					go func() { _, _ = sandbox.Exec(t.Context(), berth.Command{Text: text, Stdin: reader}) }()
				} else {
					terminal, _, err := sandbox.StartTerminalJob(t.Context(), berth.TerminalOptions{Text: text})
					testbed.Must(t, err)
					input = terminal
				}
				defer func() { _ = input.Close() }()
				testbed.WaitUntil(t, "the first request", func() bool { return server.hits.Load() == 1 })
				pids := listProxyPIDs(fixture)
				testbed.Equal(t, len(pids), 1)
				testbed.Must(t, syscall.Kill(pids[0], syscall.SIGKILL))
				_, err := io.WriteString(input, "\n")
				testbed.Must(t, err)
				testbed.WaitUntil(t, "a request through a new proxy", func() bool { return server.hits.Load() > 1 })
			})
		})
	}
}
