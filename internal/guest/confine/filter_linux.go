package confine

import (
	"errors"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/wire"
)

// rule refuses a system call whose arguments meet all the conditions. With errno 0, the call reports success.
type rule struct {
	call       uint32
	errno      unix.Errno
	conditions []condition
}

// supervised is the errno of a rule whose call the guest answers.
const supervised = unix.Errno(unix.SECCOMP_RET_DATA)

// condition holds if the low half of an argument has any of the bits. With no
// bits, it holds unless the argument equals the value.
type condition struct{ argument, bits, value uint32 }

// lastSyscall is the newest call that the rules were written for. Later ones, and
// those of the 32-bit interfaces, seem not to exist.
const lastSyscall = unix.SYS_MSEAL

// buildRules refuse what reaches state that namespaces do not divide, and the parts
// of the kernel that builds do not need and exploits often use.
func buildRules(hostRoot bool) []rule {
	const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	family := []condition{{value: unix.AF_UNIX}, {value: unix.AF_INET}, {value: unix.AF_INET6}, {value: unix.AF_NETLINK}}
	all := []rule{
		{unix.SYS_CLONE, unix.EPERM, []condition{{bits: namespaces}}},
		{unix.SYS_UNSHARE, unix.EPERM, []condition{{bits: namespaces | unix.CLONE_NEWTIME}}},
		{unix.SYS_CLONE3, unix.ENOSYS, nil}, // a filter cannot read its flags, and callers fall back to clone
		{unix.SYS_SOCKET, unix.EAFNOSUPPORT, family},
		{unix.SYS_SOCKETPAIR, unix.EAFNOSUPPORT, family},
	}
	for _, call := range slices.Concat(archSyscalls, []uint32{
		unix.SYS_SETNS, unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT,
		unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR, unix.SYS_OPEN_BY_HANDLE_AT,
		unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_KEYCTL, unix.SYS_SYSLOG, unix.SYS_FANOTIFY_INIT,
		unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
		unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD, unix.SYS_REBOOT,
		unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_ACCT, unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD, unix.SYS_SETTIMEOFDAY, unix.SYS_CLOCK_SETTIME,
		unix.SYS_MOVE_PAGES, unix.SYS_MIGRATE_PAGES, unix.SYS_VHANGUP,
	}) {
		all = append(all, rule{call, unix.EPERM, nil})
	}
	if !hostRoot {
		return all
	}
	// A set-user-ID file in a mounted directory would make any user of the host root.
	return append(append(all, legacySetuidRules...),
		denySetuid(unix.SYS_FCHMOD, 1), denySetuid(unix.SYS_FCHMODAT, 2), denySetuid(unix.SYS_FCHMODAT2, 2), denySetuid(unix.SYS_MKNODAT, 2),
		denySetuid(unix.SYS_OPENAT, 3, hasCreateFlag(2)), rule{unix.SYS_OPENAT2, unix.ENOSYS, nil})
}

func denySetuid(call, mode uint32, extraConditions ...condition) rule {
	return rule{call, unix.EPERM, append(extraConditions, condition{argument: mode, bits: unix.S_ISUID})}
}

func hasCreateFlag(flags uint32) condition {
	return condition{argument: flags, bits: unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY}
}

// assembleFilter compiles rules. The first one that a call matches applies.
func assembleFilter(rules []rule) []unix.SockFilter {
	const numberAt, archAt, argumentsAt = 0, 4, 16 // in struct seccomp_data
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	jump := func(test uint16, k uint32, yes, no int) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: k, Jt: uint8(yes), Jf: uint8(no)}
	}
	deny := func(errno unix.Errno) unix.SockFilter {
		if errno == supervised {
			return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF}
		}
		return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}
	}
	allow := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}

	program := []unix.SockFilter{
		load(archAt), jump(unix.BPF_JEQ, auditArch, 1, 0), deny(unix.ENOSYS),
		load(numberAt), jump(unix.BPF_JGT, lastSyscall, 0, 1), deny(unix.ENOSYS),
	}
	for _, r := range rules {
		var body []unix.SockFilter
		for i, c := range r.conditions {
			toNextRule := 2*(len(r.conditions)-i-1) + 1
			test := jump(unix.BPF_JSET, c.bits, 0, toNextRule)
			if c.bits == 0 {
				test = jump(unix.BPF_JEQ, c.value, toNextRule, 0)
			}
			body = append(body, load(argumentsAt+8*c.argument), test)
		}
		body = append(body, deny(r.errno))
		if len(r.conditions) > 0 {
			body = append(body, load(numberAt))
		}
		program = append(append(program, jump(unix.BPF_JEQ, r.call, 0, len(body))), body...)
	}
	return append(program, allow)
}

// loadFilter applies rules to this thread. If any is supervised, it leaves their listener open across exec as wire.SeccompListener.
func loadFilter(rules []rule) error {
	program := assembleFilter(rules)
	if !slices.ContainsFunc(rules, isSupervised) {
		_, err := callSeccomp(program, 0)
		return err
	}
	listener, err := callSeccomp(program, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if errors.Is(err, unix.EINVAL) { // before Linux 5.19, any signal interrupts a call that the guest is handling
		listener, err = callSeccomp(program, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	}
	if err != nil {
		return err
	}
	if listener != wire.SeccompListener { // it gets the lowest free descriptor, which depends on the number of mounts
		if err := unix.Dup3(listener, wire.SeccompListener, 0); err != nil {
			return os.NewSyscallError("dup3", err)
		}
	}
	_, err = unix.FcntlInt(wire.SeccompListener, unix.F_SETFD, 0)
	return os.NewSyscallError("fcntl", err)
}

func callSeccomp(program []unix.SockFilter, flags uintptr) (int, error) {
	header := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]} //nolint:gosec // a filter has a few hundred instructions
	//nolint:gosec // the argument of seccomp
	result, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&header)))
	if errno != 0 {
		return 0, os.NewSyscallError("seccomp", errno)
	}
	return int(result), nil
}
