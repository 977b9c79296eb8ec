package remote

import (
	"context"
	"fmt"
	"io"

	"github.com/berth/berth/internal/backend"
)

// Resident is a guest on a machine where nothing else looks after it. It
// outlives the connection that started it, and there is never a second one.
type Resident struct {
	Shell Shell
	// Dir is the guest's own directory, and Cache holds the machine's uploads.
	// Both are sh words for absolute paths, such as `"$HOME"/x` or one from Quote.
	Dir, Cache string
}

func (r Resident) getGuestPath() string {
	return r.Dir + "/" + backend.BinDir + "/" + backend.GuestName
}

// Start installs this host's guest and leaves it listening. A guest that runs is left alone.
func (r Resident) Start(ctx context.Context, host backend.Host, s *backend.Sandbox) (Machine, error) {
	start := fmt.Sprintf("chmod 700 %s; exec %s resident start %[1]s", r.Dir, r.getGuestPath())
	if s.Private {
		start += " --private"
	}
	return InstallGuest(ctx, r.Shell, host, r.Cache, r.getGuestPath(), start)
}

// State is Absent, Stopped or Running.
func (r Resident) State(ctx context.Context) (backend.State, error) {
	out, err := RunForOutput(ctx, r.Shell,
		fmt.Sprintf("if [ -e %s ]; then exec %[1]s resident status %s; fi; echo %s", r.getGuestPath(), r.Dir, backend.Absent))
	state := backend.State(out)
	if err == nil && state != backend.Absent && state != backend.Stopped && state != backend.Running {
		return "", fmt.Errorf("the guest reported the unknown state %.80q", out)
	}
	return state, err
}

// Dial returns a stream to the guest.
func (r Resident) Dial(ctx context.Context) (io.ReadWriteCloser, error) {
	// The relay would wait for a guest that is starting, but Start has already done so.
	socket := r.Dir + "/" + backend.RunDir + "/" + backend.SocketName
	return dialScript(ctx, r.Shell,
		fmt.Sprintf("[ -S %s ] && exec %s relay %[1]s; echo the guest is not running >&2; exit 1", socket, r.getGuestPath()))
}

// Stop ends the guest and its processes. nextScript, if not empty, is a script to run afterwards.
func (r Resident) Stop(ctx context.Context, nextScript string) error {
	_, err := RunForOutput(ctx, r.Shell,
		fmt.Sprintf("set -e; if [ -e %s ]; then %[1]s resident stop %s; fi; %s", r.getGuestPath(), r.Dir, nextScript))
	return err
}

// BuildEraseScript returns a script that deletes the guest's own files, as deep as depth says.
func (r Resident) BuildEraseScript(depth backend.Depth) string {
	if depth >= backend.GuestState {
		return RemoveTree(r.Dir)
	}
	return RemoveTree(r.Dir + "/" + backend.BinDir)
}

// RemoveTree is a script that deletes the tree at an sh word, read-only directories included.
func RemoveTree(dir string) string {
	return fmt.Sprintf("rm -rf %s 2>/dev/null || { chmod -R u+rwX %[1]s 2>/dev/null || :; rm -rf %[1]s; }", dir)
}
