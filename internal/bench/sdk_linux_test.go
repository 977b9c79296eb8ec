package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/berth/berth/internal/testbed"
)

func BenchmarkSDK(b *testing.B) {
	testbed.IsolateNetwork(b)
	fixture := testbed.On(b, "native")
	compareSDK(b, fixture, "Python SDK, echo hi", "testdata/sdk_warm.py", "sync")
	compareSDK(b, fixture, "Python SDK with asyncio, echo hi", "testdata/sdk_warm.py", "async")
	compareSDK(b, fixture, "TypeScript SDK, echo hi", "testdata/sdk_warm.ts")
}

// compareSDK has the turns and bursts of BenchmarkWarm. The script times its own calls, so the pipe to it is not counted.
func compareSDK(b *testing.B, fixture *testbed.Fixture, name, scriptPath string, args ...string) {
	const (
		target    = 0.8
		turnCount = 20
		burstSize = 25
	)
	cmd := fixture.NewSDKCommand(scriptPath, args...)
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	testbed.Must(b, err)
	stdout, err := cmd.StdoutPipe()
	testbed.Must(b, err)
	testbed.Must(b, cmd.Start())

	decoder := json.NewDecoder(stdout)
	baseline := newBashWorkload(b, "echo hi", "hi\n")
	var sdkTimes, spawnTimes []time.Duration
	for range turnCount + 1 {
		_, err := fmt.Fprintln(stdin, burstSize)
		testbed.Must(b, err)
		var burstTimes []time.Duration
		testbed.Must(b, decoder.Decode(&burstTimes))
		sdkTimes = append(sdkTimes, burstTimes...)
		for range burstSize {
			start := time.Now()
			baseline.run()
			spawnTimes = append(spawnTimes, time.Since(start))
		}
	}
	testbed.Must(b, stdin.Close())
	testbed.Must(b, cmd.Wait())
	printComparison(target, name, sdkTimes[burstSize:], baseline.name, spawnTimes[burstSize:]) // the first turn warms up
}
