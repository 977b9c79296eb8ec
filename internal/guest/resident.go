package guest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/guest/proc"
)

// residentStopTimeout is how long a resident guest has to stop before it is killed.
const residentStopTimeout = stopGracePeriod + 8*time.Second

// residentPolling paces the waits for a resident guest to start and to stop.
var residentPolling = backoff.Policy{Initial: time.Millisecond, Max: 50 * time.Millisecond}

// residentDir is the directory of a guest that no engine supervises, as on a
// host reached by SSH. The guest holds a lock there for as long as it lives, so
// there is never a second one, and never a stale PID.
type residentDir string

func (r residentDir) path(names ...string) string {
	return filepath.Join(append([]string{string(r)}, names...)...)
}

func (r residentDir) socket() string { return r.path("run", guestSocketName) }

// RunResident is the command line `resident start|serve|status|stop DIR [SERVE FLAGS]`.
func RunResident(args []string) error {
	if len(args) < 2 {
		return errors.New(usage)
	}
	r := residentDir(args[1])
	flags := args[2:]
	switch args[0] {
	case "start":
		return r.start(flags)
	case "serve":
		return r.serve(flags)
	case "stop":
		return r.stop()
	case "status":
		_, held, err := r.getLockHolder()
		if err == nil {
			_, err = fmt.Println(map[bool]string{true: "running", false: "stopped"}[held])
		}
		return err
	}
	return errors.New(usage)
}

// getLockHolder gives the running guest's PID, which is not positive if it runs on
// another machine that shares the directory.
func (r residentDir) getLockHolder() (pid int, held bool, err error) {
	f, err := os.Open(r.path("lock"))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, false, nil
	}
	if err != nil {
		return 0, false, err
	}
	defer func() { _ = f.Close() }()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	err = unix.FcntlFlock(f.Fd(), unix.F_GETLK, &lock)
	return int(lock.Pid), err == nil && lock.Type != unix.F_UNLCK, err
}

// start leaves a guest listening, in a session of its own so that it outlives the caller's.
func (r residentDir) start(flags []string) error {
	if _, held, err := r.getLockHolder(); held || err != nil {
		return err
	}
	self, err1 := os.Executable()
	null, err2 := os.Open(os.DevNull)
	log, err3 := os.Create(r.path("log"))
	if err := errors.Join(err1, err2, err3, os.RemoveAll(r.socket())); err != nil {
		return err
	}
	child, err := os.StartProcess(self, append([]string{self, "resident", "serve", string(r)}, flags...),
		&os.ProcAttr{Dir: "/", Files: []*os.File{null, log, log}, Sys: &syscall.SysProcAttr{Setsid: true}})
	if err != nil {
		return err
	}
	running, cancel := context.WithCancel(context.Background())
	defer cancel()
	succeeded := make(chan bool, 1)
	go func() {
		state, err := child.Wait()
		succeeded <- err == nil && state.Success()
		cancel()
	}()
	isListening := residentPolling.WaitUntil(running, func() bool {
		_, err := os.Lstat(r.socket())
		return err == nil
	})
	if isListening || <-succeeded { // the child exits with 0 if another guest took the lock first
		return nil
	}
	reason, _ := os.ReadFile(log.Name())
	return fmt.Errorf("the guest did not start: %.300s", strings.TrimSpace(string(reason)))
}

func (r residentDir) serve(flags []string) error {
	f, err := os.OpenFile(r.path("lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if err := unix.FcntlFlock(f.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return nil
	} else if err != nil {
		return fmt.Errorf("lock %s: %w", f.Name(), err)
	}
	if slices.Contains(flags, "--private") {
		defer func() { _ = os.RemoveAll(string(r)) }()
	}
	if err := errors.Join(os.RemoveAll(r.path("run")), os.Mkdir(r.path("run"), 0o700)); err != nil {
		return err
	}
	return Run(append([]string{"serve", "--socket", r.socket(), "--scratch", r.path("run", "tmp"), "--state", r.path("state")}, flags...))
}

// stop returns once the guest has exited.
func (r residentDir) stop() error {
	startTime := time.Now()
	policy := residentPolling
	policy.Timeout = 2 * residentStopTimeout
	var lastPID int
	for range policy.Attempts(context.Background()) {
		pid, held, err := r.getLockHolder()
		switch {
		case err != nil:
			return err
		case !held:
			proc.KillOrphans(r.path("state"))
			return nil
		case pid <= 0:
			return fmt.Errorf("the guest in %s runs on another machine that shares this directory", r)
		case time.Since(startTime) > residentStopTimeout:
			_ = unix.Kill(pid, unix.SIGKILL)
		default:
			_ = unix.Kill(pid, unix.SIGTERM)
			_ = unix.Kill(pid, unix.SIGCONT)
		}
		lastPID = pid
	}
	return fmt.Errorf("the guest, process %d, does not exit", lastPID)
}
