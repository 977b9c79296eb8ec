package modal

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/cloud"
	"github.com/berth/berth/internal/config"
)

func TestRecordOfFormat1Opens(t *testing.T) {
	const stored = `{"format":1,"app":"berth","id":"sb-2","saved":true,"snapshots":["im-1","im-2"]}`
	machine := cloud.Machine{Name: "box", Dir: t.TempDir()}
	if err := os.WriteFile(filepath.Join(machine.Dir, "modal.json"), []byte(stored), 0o600); err != nil {
		t.Fatal(err)
	}
	record, err := service{backend.Host{Config: &config.Config{}}}.readRecord(machine)
	expected := machineRecord{Format: 1, App: "berth", ID: "sb-2", Saved: true, Snapshots: []string{"im-1", "im-2"}}
	if err != nil || !reflect.DeepEqual(record, expected) {
		t.Errorf("got %+v and the error %v, expected %+v", record, err, expected)
	}
}
