package confine

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/fileattr"
	"github.com/berth/berth/internal/wire"
)

// imageCapabilities are a subset of Docker's defaults. Each applies only to the ids and namespaces of the sandbox.
// Without CAP_SYS_PTRACE, root cannot trace the guest.
const imageCapabilities = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID | 1<<unix.CAP_KILL |
	1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_SETPCAP | 1<<unix.CAP_NET_BIND_SERVICE | 1<<unix.CAP_SYS_CHROOT

// getBoundingSet returns the capabilities that a process in jail can have, as a bit mask.
func getBoundingSet(jail wire.Jail) uint64 {
	switch {
	case jail.Image == nil:
		return 0
	case jail.HostRoot: // the host would honour the capabilities of a file in a mounted directory
		return imageCapabilities
	}
	return imageCapabilities | 1<<unix.CAP_SETFCAP
}

// dropGroups removes root's supplementary groups, such as disk, from this thread, since they would apply on the host.
func dropGroups(jail wire.Jail) error {
	if !jail.HostRoot {
		return nil
	}
	if err := unix.Setgroups(nil); !errors.Is(err, unix.EPERM) { // the namespace may forbid the call
		return os.NewSyscallError("setgroups", err)
	}
	return nil
}

// dropCapabilities leaves this thread only its bounding set, which root of an image regains at each exec.
func dropCapabilities(jail wire.Jail, hasListener bool) error {
	boundingSet := getBoundingSet(jail)
	if boundingSet != 0 && hasListener {
		boundingSet |= 1 << unix.CAP_SYS_PTRACE // for the guest alone: StartSupervisor removes it
	}
	for capability := uintptr(0); ; capability++ {
		if boundingSet&(1<<capability) != 0 {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break // past the last that this kernel knows
		} else if err != nil {
			return os.NewSyscallError("prctl", err)
		}
	}
	// An empty inheritable set also clears the ambient set.
	sets := [2]unix.CapUserData{{Effective: uint32(boundingSet), Permitted: uint32(boundingSet)}} //nolint:gosec // all are below 32
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return os.NewSyscallError("capset", err)
	}
	if jail.Image != nil { // sudo is set-user-ID
		return nil
	}
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
}

// buildSingleIDRules returns the rules by which calls that change an owner or a process's ids succeed with no effect.
// With one mapped id they would fail with EINVAL or EPERM, and so would most package installations.
func buildSingleIDRules(jail wire.Jail) (rules []rule) {
	if jail.Image == nil || !jail.Image.SingleID {
		return nil
	}
	for _, call := range slices.Concat(fileattr.ChownSyscalls, []uint32{
		unix.SYS_SETGROUPS, unix.SYS_SETUID, unix.SYS_SETREUID, unix.SYS_SETRESUID, unix.SYS_SETGID, unix.SYS_SETREGID, unix.SYS_SETRESGID,
	}) {
		rules = append(rules, rule{call: call})
	}
	return rules
}
