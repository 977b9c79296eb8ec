package bench

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/internal/testbed"
	"github.com/berth/berth/internal/testbed/secretserver"
)

// BenchmarkInjection runs one client in a sandbox and on the host, and compares what injection adds to a request with a spawn.
func BenchmarkInjection(b *testing.B) {
	const token, turnCount, requestCount = "benchmark-token", 10, 150
	fixture := testbed.On(b, "native")
	injected := secretserver.Start(b, "host.berth.internal", token)
	direct := secretserver.Start(b, "127.0.0.1", token)
	client := secretserver.BuildClient(b, fixture.Dir)
	fixture.Env = append(fixture.Env, "GITHUB_TOKEN="+token, "SSL_CERT_FILE="+fixture.Write("roots.pem", injected.RootPEM+direct.RootPEM))
	host := fmt.Sprint("host.berth.internal:", injected.Port)
	fixture.OK("create", "--cpu", "0", "--network", "allowlist", "--secret", "GITHUB_TOKEN@"+host, "--volume", client+":/opt/client:ro")

	appendDurations := func(durations []time.Duration, output string) []time.Duration {
		for text := range strings.FieldsSeq(output) {
			nanoseconds, err := strconv.Atoi(text)
			testbed.Must(b, err)
			durations = append(durations, time.Duration(nanoseconds))
		}
		return durations
	}
	var injectedTimes, directTimes, spawnTimes []time.Duration
	baseline := newBashWorkload(b, "echo hi", "hi\n")
	for range turnCount {
		injectedTimes = appendDurations(injectedTimes, fixture.OK("exec", fmt.Sprint("/opt/client https://", host, " ", requestCount)))
		directClient := exec.Command(client, fmt.Sprint("https://127.0.0.1:", direct.Port), strconv.Itoa(requestCount))
		directClient.Env = fixture.Env
		output, err := directClient.Output()
		testbed.Must(b, err)
		directTimes = appendDurations(directTimes, string(output))
		for range 20 {
			start := time.Now()
			baseline.run()
			spawnTimes = append(spawnTimes, time.Since(start))
		}
	}
	reportValue("HTTPS request, direct", computeMedian(directTimes), 0, "ms")
	reportValue("HTTPS request, injected secret", computeMedian(injectedTimes), 0, "ms")
	reportValue("HTTPS request, added by injection", (computeMedian(injectedTimes)-computeMedian(directTimes))/computeMedian(spawnTimes), 0.25,
		"spawn")
}
