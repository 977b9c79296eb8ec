package hosted

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/wire"
)

// Process says how to start a guest.
type Process struct {
	// Request is called while the guest is starting up, which hides its cost.
	Request func() wire.Launch
	// AfterStart, if set, is called with the guest's PID before Request. Its error ends the guest.
	AfterStart func(pid int) error
	// Descriptors is how many the guest will have open at once, if that is many.
	Descriptors int
	// Env is the whole environment.
	Env  []string
	Attr syscall.SysProcAttr
	// Runtime, if set, is a command that runs the guest in a container. It starts in the sandbox's directory.
	Runtime []string
}

// Launch starts the guest of a sandbox that has none, and returns when it
// listens. The guest outlives this process.
func (g Guests) Launch(ctx context.Context, s *backend.Sandbox, p Process) error {
	binary, err := g.GetBinaryPath(ctx)
	if err != nil {
		return err
	}
	if err := s.InstallGuest(binary); err != nil {
		return err
	}
	if err := fstree.MakeDir(filepath.Join(s.Dir, backend.RunDir)); err != nil {
		return err
	}
	for _, name := range []string{backend.RunDir, backend.StateDir} {
		_ = os.Chmod(filepath.Join(s.Dir, name), 0o755) // a command may have locked the last guest out
	}
	if err := os.Remove(binPath(s, processName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// It is a new file, since the guest of a launcher that was killed may still hold the old one.
	_ = os.Remove(binPath(s, lockName))
	lock, err := os.OpenFile(binPath(s, lockName), os.O_RDONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	// This waits only for a Find, which holds it for an instant.
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return &fs.PathError{Op: "lock", Path: lock.Name(), Err: err}
	}
	request := p.Request
	p.Request = func() wire.Launch {
		l := request()
		l.Args = append(l.Args, "--launched")
		return l
	}
	record := func(pid int) error {
		data, err := json.Marshal(process{pid, pidNamespace()})
		if err != nil {
			return err
		}
		return os.WriteFile(binPath(s, processName), data, 0o600)
	}
	if p.Runtime != nil {
		return p.runUnder(ctx, s, lock, record)
	}
	return p.Run(ctx, binPath(s, backend.GuestName), lock, record)
}

// Run starts a guest binary, has record note its PID, and then sends the
// request. It returns when the guest closes its stderr, where any text is an error.
func (p Process) Run(ctx context.Context, binary string, lock *os.File, record func(pid int) error) error {
	stdin, request, err1 := os.Pipe()
	report, stderr, err2 := os.Pipe()
	defer func() {
		_ = request.Close()
		_ = report.Close()
	}()
	// The table of descriptors is grown before the guest has threads, since from
	// then on the kernel waits for every CPU each time. The guest closes the spare.
	files := make([]*os.File, max(1, p.Descriptors-wire.LaunchLock))
	files[0] = lock
	files[len(files)-1] = lock
	p.Attr.Setsid = true
	command := func() *exec.Cmd {
		return &exec.Cmd{
			Path: binary, Args: []string{backend.GuestName, "launch"}, Env: append([]string{}, p.Env...), Dir: "/",
			Stdin: stdin, Stderr: stderr, ExtraFiles: files, SysProcAttr: &p.Attr,
		}
	}
	var cmd *exec.Cmd
	err := cmp.Or(err1, err2)
	if err == nil {
		cmd, err = startWithRetry(command)
	}
	_ = stdin.Close()
	_ = stderr.Close()
	if err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }() // or a client that stays would collect zombies

	ctx, cancel := context.WithTimeoutCause(ctx, guestTimeout, fmt.Errorf("the guest did not start within %v", guestTimeout))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		_ = request.SetDeadline(time.Now())
		_ = report.SetDeadline(time.Now())
	})()
	err = record(cmd.Process.Pid)
	if err == nil && p.AfterStart != nil {
		err = p.AfterStart(cmd.Process.Pid)
	}
	if err == nil {
		unsent := json.NewEncoder(request).Encode(p.Request())
		text, unread := io.ReadAll(io.LimitReader(report, 1024))
		err = cmp.Or(context.Cause(ctx), unread, unsent)
		if len(text) > 0 {
			err = errors.New(strings.Join(strings.Fields(strings.TrimPrefix(string(text), backend.GuestName+":")), " "))
		}
	}
	if err != nil {
		_ = cmd.Process.Kill()
	}
	return err
}

// startWithRetry tries again while the binary is busy. One that was just written stays
// open in any child that another goroutine forked meanwhile, until that child execs.
func startWithRetry(command func() *exec.Cmd) (cmd *exec.Cmd, err error) {
	retry := backoff.Policy{Initial: time.Millisecond, Max: 2 * time.Second, Timeout: 4 * time.Second}
	retry.WaitUntil(context.Background(), func() bool {
		cmd = command()
		err = cmd.Start()
		return !errors.Is(err, syscall.ETXTBSY)
	})
	return cmd, err
}
