package guest

import (
	"os"
	"path"
	"testing"
)

func TestForkRewritesTheParentsDirectoryInEachKindOfRecord(t *testing.T) {
	state, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = state.Close() }()
	names := []string{"shells/default", "services/proc_1.json", "jobs/proc_1/job.json", "contexts/python.json"}
	for _, name := range names {
		if err := state.MkdirAll(path.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := state.WriteFile(name, []byte(`{"cwd":"/tasks/parent/src"}`), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := replaceInRecords(state, "parent", "fork"); err != nil {
		t.Fatal(err)
	}
	const expected = `{"cwd":"/tasks/fork/src"}`
	for _, name := range names {
		if actual, err := state.ReadFile(name); string(actual) != expected {
			t.Errorf("%s has %s (%v), expected %s", name, actual, err, expected)
		}
	}
}
