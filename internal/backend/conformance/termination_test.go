package conformance

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

// waitingTreeScript prints "ready" once 20 shells wait for a pipeline each. A shell that outlives its pipeline, or a reader
// that outlives its writer, appends to the file "survivors".
const waitingTreeScript = `: >survivors; : >started
	for i in {1..20}; do
		(sleep 600 | { echo >>started; read line; echo reader >>survivors; }; echo shell >>survivors) &
	done
	until [ "$(wc -l <started)" = 20 ]; do sleep 0.01; done; echo ready; sleep 600; echo root >>survivors`

func TestTerminationReachesEveryProcessAtOnce(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isPlainNative, func(t *testing.T, fixture *testbed.Fixture) {
		sandbox := fixture.Open("")
		jobs := jobFixture{t, sandbox}
		assertNoSurvivors := func(operation, output string) {
			t.Helper()
			if survivors := testbed.Sh(t, sandbox, "cat survivors"); survivors != "" || output != "ready\n" {
				t.Errorf("after %s, the survivors are %q and the output is %q", operation, survivors, output)
			}
		}

		id := jobs.startJob(berth.JobSpec{Text: waitingTreeScript})
		jobs.waitForOutput(id, "ready")
		_, err := sandbox.KillJob(t.Context(), id)
		testbed.Must(t, err)
		assertNoSurvivors("a kill", jobs.waitForJob(id).Text)

		id = jobs.startJob(berth.JobSpec{Text: waitingTreeScript})
		jobs.waitForOutput(id, "ready")
		testbed.Must(t, sandbox.Stop(t.Context()))
		assertNoSurvivors("a stop", jobs.waitForJob(id).Text)

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var output strings.Builder
		stdout := writerFunc(func(data []byte) {
			output.Write(data)
			cancel()
		})
		_, err = sandbox.Exec(ctx, berth.Command{Text: waitingTreeScript, Stdout: stdout, MergeStderr: true})
		expectError(t, err, context.Canceled)
		assertNoSurvivors("an interrupt", output.String())

		output.Reset()
		readyCtx, setReady := context.WithCancel(t.Context())
		var command sync.WaitGroup
		command.Go(func() {
			defer setReady()
			stdout := writerFunc(func(data []byte) {
				output.Write(data)
				setReady()
			})
			// The guest may exit before it has sent the result.
			_, _ = sandbox.Exec(t.Context(), berth.Command{Text: waitingTreeScript, Stdout: stdout, MergeStderr: true})
		})
		<-readyCtx.Done()
		testbed.Must(t, sandbox.Stop(t.Context()))
		command.Wait()
		assertNoSurvivors("a stop during a command", output.String())
	})
}
