package service

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/gateway"
)

// stopUnmanaged ends a gateway that no manager runs.
func stopUnmanaged(ctx context.Context, home config.Home) (err error) {
	var pid int
	var alive bool
	refresh := func() { pid, alive, err = gateway.IsAlive(home) }
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		// One that is just starting or ending has no process id.
		if waited := waitUntil(ctx, 5*time.Second, "the gateway's process id",
			func() bool { refresh(); return !alive || pid != 0 }); waited != nil {
			return waited
		}
		if !alive {
			return err
		}
		if !isGateway(home, pid) {
			refresh()
			if !alive {
				return err
			}
			return fmt.Errorf("the gateway of profile %s runs in another container or as another user; stop it there", home.Profile)
		}
		_ = syscall.Kill(pid, signal)
		signalled := pid
		if err := waitUntil(ctx, StopGrace, "the gateway to end",
			func() bool { refresh(); return !alive || pid != signalled && pid != 0 }); ctx.Err() != nil {
			return err
		}
	}
	if alive {
		return &gateway.HeldError{Profile: home.Profile, PID: pid}
	}
	return err
}

// isGateway makes sure of a process id, which a gateway in a container that
// shares the state root gives by that container's count.
func isGateway(home config.Home, pid int) bool {
	if runtime.GOOS != "linux" {
		args, _ := exec.Command("/bin/ps", "-o", "args=", "-p", strconv.Itoa(pid)).Output()
		return strings.Contains(string(args), "gateway") && strings.Contains(string(args), "berth")
	}
	lock, _ := os.Stat(filepath.Join(home.Dir(), "gateway.lock"))
	open, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/fd/*")
	return pid != os.Getpid() && slices.ContainsFunc(open, func(path string) bool { info, _ := os.Stat(path); return os.SameFile(info, lock) })
}
