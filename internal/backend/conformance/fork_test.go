package conformance

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func isNativeOrDocker(target testbed.Target) bool {
	return target.Name == "native" || target.Name == "docker"
}

func TestEachForkStartsItsOwnService(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isNativeOrDocker, func(t *testing.T, fixture *testbed.Fixture) {
		sandbox := fixture.Open("")
		// At any instant the two counters differ by at most 1, which a copy of a running writer would not preserve.
		id := jobFixture{t, sandbox}.startJob(berth.JobSpec{Restart: true, Text: `touch a z
			echo "ready ${MODE:-parent} $(( $(wc -c <a) - $(wc -c <z) <= 1 && $(wc -c <a) >= $(wc -c <z) ))"
			[ "$MODE" ] && exec sleep 600
			for i in $(seq 200); do echo >m$i; done; echo looping
			while [ ! -e done ]; do printf . >>a; printf . >>z; done; exec sleep 600`})
		waitForLine(t, sandbox, id, "looping")
		fixture.OK("snapshot", "save", "ready")
		size := testbed.Sh(t, sandbox, `wc -c <a`)
		testbed.WaitUntil(t, "the service to continue", func() bool { return testbed.Sh(t, sandbox, `wc -c <a`) != size })
		testbed.Sh(t, sandbox, `touch done`)

		var infos []berth.Info
		output := fixture.OK("fork", "--json", "--snapshot", "ready", "--count", "2", "--env", "MODE=fork", "--network", "none", "try")
		testbed.Must(t, json.Unmarshal([]byte(output), &infos))
		testbed.Equal(t, len(infos), 2)
		for index, info := range infos {
			testbed.Equal(t, info.Task, "try-"+strconv.Itoa(index+1))
			testbed.Equal(t, info.State, berth.Running)
			testbed.Equal(t, fixture.OK("jobs", "wait", "--task", info.Task, "--for", `^ready \w+ \d`, id), "ready fork 1\n")
		}
		testbed.Contains(t, fixture.OK("inspect", "--json", "--task", "try-2"), `"network": "none"`)
		testbed.Equal(t, fixture.OK("exec", "--task", "try-2", `echo $MODE; grep -c : /proc/net/dev`), "fork\n1\n")
		testbed.Contains(t, fixture.Berth("fork", "--task", "try-2", "--network", "open", "looser").Stderr, "network is none")

		testbed.Must(t, sandbox.Restore(t.Context(), "ready"))
		testbed.Equal(t, waitForLine(t, sandbox, id, `^ready \w+ \d`).Text, "ready parent 1")
	})
}

func TestForksWithoutServicesStartAtFirstUse(t *testing.T) {
	t.Parallel()
	// The targets stand for the overlay driver and the archive driver.
	applies := func(target testbed.Target) bool { return target.Name == "native" || target.Name == "ssh" }
	testbed.EachIf(t, applies, func(t *testing.T, fixture *testbed.Fixture) {
		fixture.OK("exec", "echo saved >file; export KEPT=yes")
		testbed.Equal(t, fixture.OK("fork", "--count", "3", "try"), "try-1\ntry-2\ntry-3\n")
		for _, count := range []string{"0", "-1", "1001"} {
			testbed.Contains(t, fixture.Berth("fork", "--count", count, "other").Stderr, "from 1 to 1000")
		}
		fixture.OK("rm", "--task", "try-1", "--purge", "--yes")
		testbed.Contains(t, fixture.Berth("fork", "--count", "4", "try").Stderr, `"try-2" already has a sandbox`)
		fixture.OK("rm", "--purge", "--yes")
		testbed.Equal(t, strings.Count(fixture.OK("ls", "--json"), `"state": "parked"`), 2)
		testbed.Equal(t, fixture.Berth("exec", "--task", "try-3", "cat file; echo $KEPT"), testbed.Outcome{Stdout: "saved\nyes\n"})
	})
}
