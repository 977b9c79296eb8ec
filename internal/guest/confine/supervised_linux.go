package confine

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/guest/fileattr"
	"github.com/berth/berth/internal/guest/rename"
	"github.com/berth/berth/internal/guest/supervisor"
	"github.com/berth/berth/internal/wire"
)

// buildSupervisedRules returns the rules whose calls the guest answers, with the handlers of StartSupervisor.
func buildSupervisedRules(jail wire.Jail) (rules []rule) {
	if slices.ContainsFunc(jail.Entries, func(entry wire.Entry) bool { return entry.Kind == wire.Overlay }) {
		isNotBypassed := []condition{{argument: fstree.RenameBypassArgument, value: fstree.RenameBypassValue}}
		for _, call := range rename.Syscalls {
			rules = append(rules, rule{call, supervised, isNotBypassed})
		}
	}
	return rules
}

// StartSupervisor answers the calls that a confined guest's filter passes to it. Until then they block, the guest's own too.
func StartSupervisor(stateDir string) error {
	// Only a seccomp listener takes this request, and it rejects the null argument.
	if os.Getpid() != 1 || !errors.Is(unix.IoctlSetInt(wire.SeccompListener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, 0), unix.EFAULT) {
		return nil
	}
	renames := &rename.Supervisor{StateDir: stateDir}
	handlers := map[uint32]supervisor.Handler{}
	for _, call := range rename.Syscalls {
		handlers[call] = renames.Handle
	}
	setuidGuard := &fileattr.SetuidGuard{}
	for _, call := range fileattr.SetuidSyscalls {
		handlers[call] = setuidGuard.Handle
	}
	for _, call := range fileattr.ChownSyscalls {
		handlers[call] = fileattr.NewChownHandler(wire.ProjectDir)
	}
	if err := supervisor.Start(wire.SeccompListener, handlers); err != nil {
		return err
	}
	renames.Recover()
	return nil
}
