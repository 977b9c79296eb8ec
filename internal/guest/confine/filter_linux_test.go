package confine

import (
	"encoding/binary"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// allowed is the errno of a system call that the filter lets through.
const allowed unix.Errno = 0

type filterVM struct {
	t  *testing.T
	vm *bpf.VM
}

func newFilterVM(t *testing.T, hostRoot bool) filterVM {
	var program []bpf.Instruction
	for _, instruction := range assembleFilter(buildRules(hostRoot)) {
		raw := bpf.RawInstruction{Op: instruction.Code, Jt: instruction.Jt, Jf: instruction.Jf, K: instruction.K}
		program = append(program, raw.Disassemble())
	}
	vm, err := bpf.NewVM(program)
	if err != nil {
		t.Fatal(err)
	}
	return filterVM{t: t, vm: vm}
}

// evaluate runs the filter on a little-endian struct seccomp_data. The interpreter loads each
// 32-bit word in network byte order, so each is stored that way.
func (f filterVM) evaluate(arch, number uint32, arguments ...uint64) unix.Errno {
	words := [16]uint32{number, arch}
	for index, argument := range arguments {
		words[4+2*index] = uint32(argument)       //nolint:gosec // the low half
		words[5+2*index] = uint32(argument >> 32) //nolint:gosec // the high half
	}
	var data []byte
	for _, word := range words {
		data = binary.BigEndian.AppendUint32(data, word)
	}
	action, err := f.vm.Run(data)
	errno := action & unix.SECCOMP_RET_DATA
	isDenial := action&^unix.SECCOMP_RET_DATA == unix.SECCOMP_RET_ERRNO && errno != 0
	if err != nil || action != unix.SECCOMP_RET_ALLOW && !isDenial {
		f.t.Fatalf("system call %d: action %#x, error %v", number, action, err)
	}
	return unix.Errno(errno)
}

func TestFilterDecisions(t *testing.T) {
	const threadFlags = unix.CLONE_VM | unix.CLONE_FS | unix.CLONE_FILES | unix.CLONE_SIGHAND | unix.CLONE_THREAD
	for _, hostRoot := range []bool{false, true} {
		filter := newFilterVM(t, hostRoot)
		for name, test := range map[string]struct {
			number    uint32
			arguments []uint64
			expected  unix.Errno
		}{
			"read":                       {unix.SYS_READ, nil, allowed},
			"execve":                     {unix.SYS_EXECVE, nil, allowed},
			"ptrace, for debuggers":      {unix.SYS_PTRACE, nil, allowed},
			"fork":                       {unix.SYS_CLONE, []uint64{uint64(unix.SIGCHLD)}, allowed},
			"new thread":                 {unix.SYS_CLONE, []uint64{threadFlags}, allowed},
			"clone a user namespace":     {unix.SYS_CLONE, []uint64{unix.CLONE_NEWUSER | uint64(unix.SIGCHLD)}, unix.EPERM},
			"clone a network namespace":  {unix.SYS_CLONE, []uint64{unix.CLONE_NEWNET}, unix.EPERM},
			"clone3":                     {unix.SYS_CLONE3, nil, unix.ENOSYS},
			"unshare descriptors":        {unix.SYS_UNSHARE, []uint64{unix.CLONE_FILES}, allowed},
			"unshare mounts":             {unix.SYS_UNSHARE, []uint64{unix.CLONE_NEWNS}, unix.EPERM},
			"unshare the clock":          {unix.SYS_UNSHARE, []uint64{unix.CLONE_NEWTIME}, unix.EPERM},
			"Unix socket":                {unix.SYS_SOCKET, []uint64{unix.AF_UNIX}, allowed},
			"IPv4 socket":                {unix.SYS_SOCKET, []uint64{unix.AF_INET}, allowed},
			"IPv6 socket":                {unix.SYS_SOCKET, []uint64{unix.AF_INET6}, allowed},
			"netlink socket":             {unix.SYS_SOCKET, []uint64{unix.AF_NETLINK}, allowed},
			"packet socket":              {unix.SYS_SOCKET, []uint64{unix.AF_PACKET}, unix.EAFNOSUPPORT},
			"vsock":                      {unix.SYS_SOCKET, []uint64{unix.AF_VSOCK}, unix.EAFNOSUPPORT},
			"vsock with high bits":       {unix.SYS_SOCKET, []uint64{unix.AF_UNIX<<32 | unix.AF_VSOCK}, unix.EAFNOSUPPORT},
			"Unix socket pair":           {unix.SYS_SOCKETPAIR, []uint64{unix.AF_UNIX}, allowed},
			"TIPC socket pair":           {unix.SYS_SOCKETPAIR, []uint64{unix.AF_TIPC}, unix.EAFNOSUPPORT},
			"mount":                      {unix.SYS_MOUNT, nil, unix.EPERM},
			"fsconfig":                   {unix.SYS_FSCONFIG, nil, unix.EPERM},
			"setns":                      {unix.SYS_SETNS, nil, unix.EPERM},
			"keyctl":                     {unix.SYS_KEYCTL, nil, unix.EPERM},
			"bpf":                        {unix.SYS_BPF, nil, unix.EPERM},
			"io_uring":                   {unix.SYS_IO_URING_SETUP, nil, unix.EPERM},
			"the newest known call":      {lastSyscall, nil, allowed},
			"a later call":               {lastSyscall + 1, nil, unix.ENOSYS},
			"read by the x32 convention": {1<<30 | unix.SYS_READ, nil, unix.ENOSYS},
		} {
			if errno := filter.evaluate(auditArch, test.number, test.arguments...); errno != test.expected {
				t.Errorf("%s with hostRoot=%v: got errno %d, expected %d", name, hostRoot, errno, test.expected)
			}
		}
	}
}

func TestFilterDeniesSetuidFilesOnlyToTheHostsRoot(t *testing.T) {
	const setuidMode = unix.S_ISUID | 0o755
	rootFilter := newFilterVM(t, true)
	userFilter := newFilterVM(t, false)
	for name, test := range map[string]struct {
		number          uint32
		arguments       []uint64
		expectedForRoot unix.Errno
	}{
		"fchmod":                  {unix.SYS_FCHMOD, []uint64{0, setuidMode}, unix.EPERM},
		"fchmod with setgid":      {unix.SYS_FCHMOD, []uint64{0, unix.S_ISGID | 0o755}, allowed},
		"fchmodat":                {unix.SYS_FCHMODAT, []uint64{0, 0, setuidMode}, unix.EPERM},
		"fchmodat, a plain mode":  {unix.SYS_FCHMODAT, []uint64{setuidMode, setuidMode, 0o755}, allowed},
		"fchmodat2":               {unix.SYS_FCHMODAT2, []uint64{0, 0, setuidMode}, unix.EPERM},
		"mknodat":                 {unix.SYS_MKNODAT, []uint64{0, 0, unix.S_IFREG | setuidMode}, unix.EPERM},
		"create":                  {unix.SYS_OPENAT, []uint64{0, 0, unix.O_CREAT, setuidMode}, unix.EPERM},
		"create, a plain mode":    {unix.SYS_OPENAT, []uint64{0, 0, unix.O_CREAT, 0o644}, allowed},
		"create an unnamed file":  {unix.SYS_OPENAT, []uint64{0, 0, unix.O_TMPFILE, setuidMode}, unix.EPERM},
		"open with a stale mode":  {unix.SYS_OPENAT, []uint64{0, 0, unix.O_DIRECTORY, setuidMode}, allowed},
		"openat2, an opaque mode": {unix.SYS_OPENAT2, nil, unix.ENOSYS},
	} {
		if errno := rootFilter.evaluate(auditArch, test.number, test.arguments...); errno != test.expectedForRoot {
			t.Errorf("%s as root: got errno %d, expected %d", name, errno, test.expectedForRoot)
		}
		if errno := userFilter.evaluate(auditArch, test.number, test.arguments...); errno != allowed {
			t.Errorf("%s as a user: got errno %d", name, errno)
		}
	}
}

func TestFilterDeniesEveryCallOfAnotherArchitecture(t *testing.T) {
	filter := newFilterVM(t, false)
	for _, arch := range []uint32{unix.AUDIT_ARCH_I386, unix.AUDIT_ARCH_ARM} {
		for number := range uint32(lastSyscall + 1) {
			if errno := filter.evaluate(arch, number); errno != unix.ENOSYS {
				t.Fatalf("system call %d of architecture %#x: got errno %d", number, arch, errno)
			}
		}
	}
}
