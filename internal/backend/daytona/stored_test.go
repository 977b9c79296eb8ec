package daytona

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/berth/berth/internal/backend/cloud"
)

func TestRecordOfFormat1Opens(t *testing.T) {
	const stored = `{"format":1,"url":"https://example.test","idempotency_key":"key","image_id":"image","sandbox_id":"sb"}`
	machine := cloud.Machine{Name: "box", Dir: t.TempDir()}
	if err := os.WriteFile(filepath.Join(machine.Dir, "daytona-box.json"), []byte(stored), 0o600); err != nil {
		t.Fatal(err)
	}
	record, err := readRecord(machine)
	expected := v2Record{Format: 1, URL: "https://example.test", IdempotencyKey: "key", ImageID: "image", SandboxID: "sb"}
	if err != nil || !reflect.DeepEqual(record, expected) {
		t.Errorf("got %+v and the error %v, expected %+v", record, err, expected)
	}
}
