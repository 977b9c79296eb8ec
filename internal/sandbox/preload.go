package sandbox

import (
	"encoding/json"

	"github.com/berth/berth/internal/audit"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/wire"
)

// PreloadEncodings has encoding/json analyze the types that an attach and a command need, which it does at their first use.
// That takes a tenth of the time of `berth exec`, which calls this in a goroutine while it loads its settings.
func PreloadEncodings() {
	_ = json.Unmarshal([]byte(`{"sandbox":{"spec":{"limits":{}}}}`), new(store.Record))
	messages := []any{new(wire.HelloResult), new(wire.HelloRequest), new(audit.Event), new(wire.ExecRequest), new(wire.ExecResult)}
	for _, message := range messages {
		_ = json.Unmarshal([]byte("{}"), message)
	}
}
