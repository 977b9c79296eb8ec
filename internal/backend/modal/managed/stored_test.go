package managed

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/berth/berth/internal/backend/cloud"
)

func TestRecordOfFormat1Opens(t *testing.T) {
	const stored = `{"format":1,"logical_key":"box-key","id":"sb-2","previous_id":"sb-1","checked":true}`
	machine := cloud.Machine{Name: "box", Dir: t.TempDir()}
	if err := os.WriteFile(filepath.Join(machine.Dir, "modal-managed.json"), []byte(stored), 0o600); err != nil {
		t.Fatal(err)
	}
	record, err := loadRecord(machine)
	expected := machineRecord{Format: 1, LogicalKey: "box-key", ID: "sb-2", PreviousID: "sb-1", IsChecked: true}
	if err != nil || !reflect.DeepEqual(record, expected) {
		t.Errorf("got %+v and the error %v, expected %+v", record, err, expected)
	}
}
