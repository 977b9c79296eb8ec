package kubernetes

import (
	"strings"
	"testing"

	"github.com/berth/berth/internal/backend"
)

func TestANewerSandboxIsNotJoined(t *testing.T) {
	var controller object
	controller.Metadata.Labels = map[string]string{backend.FormatLabel: "2"}
	if err := (driverState{}).checkSettingsMatch(&backend.Sandbox{}, &controller); err == nil ||
		!strings.Contains(err.Error(), "needs a newer Berth") {
		t.Errorf("got %v", err)
	}
}
