package image

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/service"
)

// reaper does what a container's first process must: it waits for every child,
// its own and the orphans, and passes signals on.
type reaper struct {
	children, signals chan os.Signal
	// scanner is s6-svscan, and command the container's. Each is a process id, or 0.
	scanner, command int
}

// newReaper comes before any child is started. Signals wait until run is called.
func newReaper() *reaper {
	r := &reaper{children: make(chan os.Signal, 1), signals: make(chan os.Signal, 16)}
	signal.Notify(r.children, syscall.SIGCHLD)
	signal.Notify(r.signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	return r
}

func spawnProcess(args []string, files []uintptr, sys *syscall.SysProcAttr) (pid int, err error) {
	path, err := exec.LookPath(args[0])
	if err != nil {
		return 0, err
	}
	if pid, err = syscall.ForkExec(path, args, &syscall.ProcAttr{Env: os.Environ(), Files: files, Sys: sys}); err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	return pid, nil
}

// startScanner starts s6, and returns once it takes commands. Services print to
// stderr, which leaves stdout to the container's command.
func (r *reaper) startScanner() error {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer func() { _ = null.Close() }()
	ready, notify, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = ready.Close() }()
	r.scanner, err = spawnProcess([]string{"s6-svscan", "-d", "3", service.ScanDir}, []uintptr{null.Fd(), 2, 2, notify.Fd()},
		&syscall.SysProcAttr{Setsid: true})
	_ = notify.Close()
	if err == nil {
		_, err = ready.Read(make([]byte, 1))
	}
	if err != nil {
		return fmt.Errorf("s6 did not start: %w", err)
	}
	return nil
}

// startCommand gives the command the terminal, if there is one. With an error it returns an exit code.
func (r *reaper) startCommand(args []string) (code int, err error) {
	_, noTerminal := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	r.command, err = spawnProcess(args, []uintptr{0, 1, 2}, &syscall.SysProcAttr{Setpgid: true, Foreground: noTerminal == nil})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, exec.ErrNotFound) {
		return exitNotFound, err
	}
	return exitCannotRun, err
}

// run returns the command's exit code. With no command it lasts until it is told to stop.
func (r *reaper) run() (code int, err error) {
	supervising := r.scanner != 0
	stopping := false
	for {
		select {
		case sig := <-r.signals:
			stop := sig == syscall.SIGTERM || r.command == 0 && (sig == syscall.SIGINT || sig == syscall.SIGQUIT)
			if r.command != 0 {
				_ = syscall.Kill(r.command, sig.(syscall.Signal))
			} else if stop {
				return 0, nil
			}
			if stop { // the command may take up all the time that the engine allows
				stopping = true
				r.signalScanner()
			}
		case <-r.children:
			if code, ended := r.reapChildren(); ended {
				return code, nil
			}
			if supervising && r.scanner == 0 && !stopping {
				return exitFailed, errors.New("s6-svscan has exited, so nothing is supervised; start the container again")
			}
		}
	}
}

// reapChildren collects every child that has ended, and reports whether the command was one.
func (r *reaper) reapChildren() (code int, ended bool) {
	for {
		var status syscall.WaitStatus
		switch pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil); {
		case pid <= 0:
			return code, ended
		case pid == r.scanner:
			r.scanner = 0
		case pid == r.command:
			r.command = 0
			code = status.ExitStatus()
			ended = true
			if status.Signaled() {
				code = exitSignalBase + int(status.Signal())
			}
		}
	}
}

func (r *reaper) signalScanner() {
	if r.scanner != 0 {
		_ = syscall.Kill(r.scanner, syscall.SIGTERM)
	}
}

// shutDown has s6 stop the services and then their loggers. It changes no desired state.
func (r *reaper) shutDown() {
	r.signalScanner()
	for timeout := time.After(service.StopGrace + 2*time.Second); r.scanner != 0; r.reapChildren() {
		select {
		case <-r.children:
		case <-timeout:
			return
		}
	}
}
