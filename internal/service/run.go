package service

import (
	"context"
	"io"
	"runtime/debug"
	"time"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/gateway"
	"github.com/berth/berth/internal/service/logs"
)

// OpenLogOutput returns where a gateway under a manager, or under "", logs: to stderr and
// to the file that `berth logs` reads. s6 takes care of the file itself.
func OpenLogOutput(home config.Home, manager string, stderr io.Writer) io.Writer {
	if manager == S6 {
		return stderr
	}
	log := logs.GatewayDir(home)
	if manager != "" { // where no one watches stderr
		if f, err := log.Append(); err == nil {
			_ = debug.SetCrashOutput(f, debug.CrashOptions{})
			_ = f.Close()
		}
	}
	return teeWriter{stderr, log.Writer()}
}

// teeWriter continues with one writer when the other fails.
type teeWriter [2]io.Writer

func (b teeWriter) Write(p []byte) (int, error) {
	_, _ = b[1].Write(p)
	return b[0].Write(p)
}

// CheckNoGateway returns a *gateway.HeldError if the profile has a gateway. Trying
// again would only repeat that, so it is sure first: the child of a gateway that
// was just killed may hold its lock for an instant.
func CheckNoGateway(ctx context.Context, home config.Home) error {
	var pid int
	isStopped := func() (free bool) {
		holder, alive, _ := gateway.IsAlive(home)
		pid = holder
		return !alive
	}
	if waitUntil(ctx, time.Second, "", isStopped) == nil || ctx.Err() != nil {
		return nil
	}
	return &gateway.HeldError{Profile: home.Profile, PID: pid}
}

// ExitCode is what a gateway that ended with a code tells its manager. launchd
// starts again whatever does not exit with 0.
func ExitCode(manager string, code int) int {
	switch {
	case manager == Launchd && code == gateway.ExitConfig:
		return 0
	case manager == Launchd && code == 0:
		return exitTryAgain
	}
	return code
}

// exitTryAgain is EX_TEMPFAIL.
const exitTryAgain = 75
