package watch

import (
	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/wire"
)

// Start fails, since macOS has no inotify.
func Start(string, bool, proc.Gate) (*Watcher, error) {
	return nil, wire.Errorf(wire.Unsupported, "watching a directory needs a sandbox that runs on Linux")
}
