package berth_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// Boards and containers have such tests beside their fixtures.
func TestANewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	fixture := testbed.On(t, "native")
	fixture.OK("exec", "export X=1")
	fixture.OK("jobs", "wait", strings.TrimSpace(fixture.OK("jobs", "start", "--key", "k", "true")))
	fixture.OK("snapshot", "save", "s")
	fixture.Write(filepath.Join(fixture.Home, "gateway_state.json"), `{"version": 1}`)
	for pattern, refused := range map[string][]string{
		"sandboxes/*/*/sandbox.json":              {"exec true", "inspect", "stop", "reset --yes", "rm --purge --yes", "reap", "prune --older-than 1000d --yes"},
		"sandboxes/*/*/state/shells/default.json": {"exec true", "jobs start true", "cp :x x"},
		"sandboxes/*/*/state/jobs/*/job.json":     {"jobs ls", "jobs start --key k true"},
		"sandboxes/*/*/snapshots/*/snapshot.json": {"snapshot restore s --yes", "fork f --snapshot s", "snapshot rm s --yes"},
		"audit/*":            {"audit"},
		"gateway_state.json": {"gateway run"},
	} {
		fixture.OK("stop")
		paths, _ := filepath.Glob(filepath.Join(fixture.Home, pattern))
		if len(paths) != 1 {
			t.Fatalf("%s matches %q", pattern, paths)
		}
		present, err := os.ReadFile(paths[0])
		testbed.Must(t, err)
		// A later format may also give a field another type.
		newer := regexp.MustCompile(`"(format|version)": ?\d`).ReplaceAllString(string(present), `"$1":9,"phase":0,"cwd":0,"kind":0,"size":""`)
		fixture.Write(paths[0], newer)
		for _, command := range refused {
			if out := fixture.Berth(strings.Fields(command)...); out.Code == 0 || !strings.Contains(out.Stderr, "needs a newer Berth") {
				t.Errorf("%s: berth %s: %+v", pattern, command, out)
			}
		}
		fixture.Berth("stop")
		if now, err := os.ReadFile(paths[0]); err != nil || !strings.HasPrefix(string(now), newer) {
			t.Errorf("%s is now %q, %v", pattern, now, err)
		}
		fixture.Write(paths[0], string(present))
	}
	testbed.Equal(t, fixture.OK("exec", "echo $X"), "1\n")
}
