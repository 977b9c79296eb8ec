package store

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestInterruptedDeleteLeavesOnlyTheRecordAndItsForkMarker(t *testing.T) {
	record := &Record{}
	record.Sandbox.Dir = t.TempDir()
	record.Sandbox.InstanceID = "id"
	// A directory that is not empty makes the deletion of the record fail.
	for _, name := range []string{recordName + "/file", "egress.sock", forkMarkerPrefix + "id"} {
		path := filepath.Join(record.Sandbox.Dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := record.Delete(); err == nil {
		t.Fatal("Delete succeeded, expected an error")
	}
	paths, _ := filepath.Glob(filepath.Join(record.Sandbox.Dir, "*"))
	if expected := []string{getForkMarkerPath(record.Sandbox.Dir, record), record.getPath()}; !slices.Equal(paths, expected) {
		t.Errorf("got the files %q, expected %q", paths, expected)
	}
}
