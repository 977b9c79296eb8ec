package hosted

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/detach"
	"github.com/berth/berth/internal/wire"
)

// runtimeTimeout allows for a runtime that must first unpack its image.
const runtimeTimeout = 10 * time.Minute

// runUnder starts a guest inside p.Runtime, which then represents it: it holds
// the lock, leads the process group, and exits when the guest does.
func (p Process) runUnder(ctx context.Context, s *backend.Sandbox, lock *os.File, record func(pid int) error) error {
	log, err := os.Create(binPath(s, "runtime.log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := &exec.Cmd{
		Path: p.Runtime[0], Args: slices.Concat(p.Runtime, p.Request().Args), Env: p.Env, Dir: s.Dir,
		Stderr: log, ExtraFiles: []*os.File{lock},
	}
	detach.Configure(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	ctx, ended := context.WithCancelCause(ctx)
	defer ended(nil)
	go func() {
		_ = cmd.Wait()
		text, _ := os.ReadFile(log.Name())
		ended(fmt.Errorf("the container did not start: %.500s", cmp.Or(strings.Join(strings.Fields(string(text)), " "), cmd.ProcessState.String())))
	}()
	if err = record(cmd.Process.Pid); err == nil && !s.WaitForSocket(ctx, runtimeTimeout) {
		err = cmp.Or(context.Cause(ctx), fmt.Errorf("the guest did not start within %v", runtimeTimeout))
	}
	if err != nil {
		_ = cmd.Process.Kill()
	}
	return err
}

// StopRuntime is Stop for a guest that was launched with a Runtime. It asks the
// guest itself, since a runtime may have started itself again and then passes no signal on.
func (Guests) StopRuntime(ctx context.Context, s *backend.Sandbox) error {
	p, err := findGuestProcess(s)
	if p == nil {
		return err
	}
	defer func() { _ = p.Release() }()
	_ = syscall.Kill(-p.Pid, syscall.SIGCONT)
	if transport, err := s.DialSocket(); err == nil {
		conn := wire.NewClient(transport)
		defer func() { _ = conn.Close() }()
		go func() { _, _ = wire.Shutdown.Call(ctx, conn, wire.None{}) }()
	}
	killAt := time.Now().Add(guestTimeout)
	polling := backoff.Policy{Initial: time.Millisecond, Max: 20 * time.Millisecond, Timeout: 2 * guestTimeout}
	for range polling.Attempts(ctx) {
		if running, err := isAlive(s); !running {
			return cmp.Or(err, ctx.Err())
		}
		if time.Now().After(killAt) {
			_ = syscall.Kill(-p.Pid, syscall.SIGKILL)
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return fmt.Errorf("the sandbox's container, process group %d, does not exit; it may be waiting for a network file system", p.Pid)
}
