// Package detach starts processes that outlive their caller. One may be the caller's own executable, run again
// as a [Program]: that serves work which needs code that only the caller has, such as every backend.
package detach

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// programVariable holds the name of the Program that a new process runs in place of its main function.
const programVariable = "BERTH_DETACHED_PROGRAM"

// firstExtraDescriptor is the descriptor of exec.Cmd.ExtraFiles[0].
const firstExtraDescriptor = 3

// Program is an entry point of this executable, besides its main function.
type Program struct{ name string }

// Register declares a Program, and must be called during package initialization. In a process that was started
// as that Program it calls run with the arguments, and exits. Only the registering package's imports are initialized by then.
func Register(name string, run func(args []string) error) *Program {
	if os.Getenv(programVariable) != name {
		return &Program{name: name}
	}
	_ = os.Unsetenv(programVariable) // the name is valid
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "berth:", err)
		os.Exit(1)
	}
	os.Exit(0)
	return nil
}

// NewCommand returns a command that runs the Program with this process's environment. executable is the path of
// a program that registers it too, or empty for this one. Args[0] is the Program's name, for ps.
func (p *Program) NewCommand(executable string, args ...string) (*exec.Cmd, error) {
	if executable == "" {
		var err error
		if executable, err = os.Executable(); err != nil {
			return nil, fmt.Errorf("start %s: %w", p.name, err)
		}
	}
	cmd := &exec.Cmd{Path: executable, Args: append([]string{p.name}, args...)}
	cmd.Env = append(os.Environ(), programVariable+"="+p.name)
	return cmd, nil
}

// Start starts cmd in a session of its own, with only the descriptors that it lists, and reaps it in the background.
// An empty cmd.Dir means the root directory, so that the process keeps no file system busy.
func Start(cmd *exec.Cmd) error {
	Configure(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }()
	return nil
}

// StartWatchdog runs cmd, as Start does, if this process dies before it calls cancel.
// The process is a shell until then, so a caller that finishes never pays for the start of cmd.
func StartWatchdog(cmd *exec.Cmd) (cancel func(), err error) {
	name := cmd.Args[0]
	cmd.Args = append([]string{"sh", "-c", `read -r line || exec "$0" "$@"`, cmd.Path}, cmd.Args[1:]...)
	cmd.Path = "/bin/sh"
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	Configure(cmd)
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	return func() {
		_, _ = input.Write([]byte("\n")) // it fails only if the shell has already ended
		_ = cmd.Wait()
	}, nil
}

// Configure prepares cmd as Start does, for a caller that starts it and waits for it.
func Configure(cmd *exec.Cmd) {
	if cmd.Dir == "" {
		cmd.Dir = "/"
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	// A nil entry closes that descriptor in the new process, which would otherwise keep a caller's pipe or lock open.
	for lastDescriptor := findLastInheritableDescriptor(); firstExtraDescriptor+len(cmd.ExtraFiles) <= lastDescriptor; {
		cmd.ExtraFiles = append(cmd.ExtraFiles, nil)
	}
}

// findLastInheritableDescriptor returns the highest descriptor without FD_CLOEXEC, such as one from a shell's `9>file`.
func findLastInheritableDescriptor() (lastDescriptor int) {
	entries, _ := os.ReadDir("/dev/fd") // without it, none is known
	for _, entry := range entries {
		descriptor, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(descriptor), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			lastDescriptor = max(lastDescriptor, descriptor)
		}
	}
	return lastDescriptor
}

// OpenExtraFile returns, in the new process, the file that its parent passed as ExtraFiles[index]. Its children do not inherit it.
func OpenExtraFile(index int, name string) *os.File {
	syscall.CloseOnExec(firstExtraDescriptor + index)
	return os.NewFile(uintptr(firstExtraDescriptor+index), name)
}
