package gateway

import (
	"encoding/json"
	"os"
	"testing"
)

// Berth 1.0 wrote the fixture. Encoding it again shows that every field was read.
func TestStateOfFormat1OpensWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/gateway_state-1.json")
	panicOnError(t, err)
	home := newHome(t)
	panicOnError(t, os.WriteFile(StatePath(home), stored, 0o600))
	state, err := ReadState(home)
	panicOnError(t, err)
	encoded, err := json.MarshalIndent(state, "", "  ")
	panicOnError(t, err)
	if string(encoded)+"\n" != string(stored) || !state.ShouldRun() {
		t.Errorf("ShouldRun is %v, and the state is %s", state.ShouldRun(), encoded)
	}
}
