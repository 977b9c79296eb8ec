package confine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/wire"
)

// threadNamespaces are those that Exec creates. The launcher creates the others, which all threads share.
const threadNamespaces = unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// Exec builds the jail, and replaces this process with the guest in it. With no arguments, it returns once it has shown that it can.
// configureNetwork runs in the new network namespace, and returns further arguments.
//
// Re-executing the guest leaves it no thread with more capabilities than a command, and no
// reference to a file outside the jail, not even its own binary.
func Exec(jail wire.Jail, args []string, configureNetwork func() ([]string, error)) error {
	if os.Getpid() != 1 {
		return errors.New("a jail needs namespaces of its own")
	}
	// Cgroups, threadNamespaces, capabilities and the filter belong to the thread, and exec kills all others.
	runtime.LockOSThread()
	syscall.Umask(0o022)
	if len(args) == 0 {
		return tryJail(jail, configureNetwork)
	}
	if err := reserveDescriptors(); err != nil {
		return err
	}
	// Another thread makes the mounts, which take as long as all that this one does.
	sysfs := make(chan int, 1)
	rootResult := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		rootResult <- buildRoot(jail, sysfs)
	}()
	var hasListener bool
	for _, step := range []struct {
		description string
		do          func() error
	}{
		{"apply the limits", func() error { return applyLimits(jail) }},
		{"create the namespaces", func() error { return unix.Unshare(threadNamespaces) }},
		{"set up loopback", enableLoopback},
		{"set up the network", func() error {
			sysfs <- createSysfs() // the last use of the host's files on this thread
			networkArgs, err := configureNetwork()
			args = append(args, networkArgs...)
			return err
		}},
		{"set the host name", func() error { return unix.Sethostname([]byte(jail.Hostname)) }},
		{"drop the groups", func() error { return dropGroups(jail) }},
		// Without no_new_privs, loading a filter needs CAP_SYS_ADMIN.
		{"filter system calls", func() (err error) {
			hasListener, err = loadJailFilter(jail)
			return err
		}},
		{"drop capabilities", func() error { return dropCapabilities(jail, hasListener) }},
		{"build the file system", func() error { return <-rootResult }},
	} {
		if err := step.do(); err != nil {
			return fmt.Errorf("%s: %w", step.description, err)
		}
	}
	var env []string
	if jail.Image != nil {
		env = jail.Image.Env
	}
	env = wire.AddGuestGOMAXPROCS(env)
	return os.NewSyscallError("exec", syscall.Exec(jail.Guest, append([]string{filepath.Base(jail.Guest)}, args...), env))
}

// tryJail runs the steps of Exec that a host may not allow.
func tryJail(jail wire.Jail, configureNetwork func() ([]string, error)) error {
	if _, err := createDetachedMounts(jail.Entries); err != nil {
		return err
	}
	if err := unix.Unshare(threadNamespaces); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	if _, err := configureNetwork(); err != nil {
		return err
	}
	return loadFilter(buildSupervisedRules(jail)) // it fails under another seccomp listener, such as WSL's
}

// reserveDescriptors keeps the descriptors that the guest expects from being allocated to other files.
func reserveDescriptors() error {
	for _, descriptor := range []int{wire.SeccompListener, wire.ImageRoot, wire.SharedTmpfsContext} {
		if err := unix.Dup3(unix.Stdin, descriptor, unix.O_CLOEXEC); err != nil {
			return os.NewSyscallError("dup3", err)
		}
	}
	return nil
}

// ProtectFromTracing keeps the commands of a confined guest from tracing it or using its
// descriptors, by which they could make the host believe that it has exited.
func ProtectFromTracing() error {
	if os.Getpid() != 1 {
		return nil
	}
	unix.CloseOnExec(wire.SharedTmpfsContext)
	unix.CloseOnExec(wire.ImageRoot)
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

func applyLimits(jail wire.Jail) error {
	// A thread that moves itself avoids the kernel's wait for every CPU.
	for _, tasks := range jail.Cgroups {
		if err := os.WriteFile(tasks, []byte("0"), 0); err != nil {
			return err
		}
	}
	if jail.Processes > 0 {
		var have unix.Rlimit
		if err := unix.Getrlimit(unix.RLIMIT_NPROC, &have); err != nil {
			return err
		}
		n := min(uint64(jail.Processes), have.Max)
		if err := unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: n, Max: n}); err != nil {
			return err
		}
	}
	return nil
}

func enableLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	// As in a container, any port may be bound. The setting is this namespace's own.
	_ = os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}
