package projectcopy

import (
	"fmt"
	"os"

	"github.com/berth/berth/internal/detach"
)

// recoveryProgram recovers the Store that its argument names.
var recoveryProgram *detach.Program

func init() {
	recoveryProgram = detach.Register("berth-watchdog", func(args []string) error {
		return Store(args[0]).Recover(func(notice string) { fmt.Fprintln(os.Stderr, "berth:", notice) })
	})
}

// startWatchdog starts a process that recovers the store if this one dies before it calls stop. Tests replace it.
var startWatchdog = func(c Copy) (stop func(), err error) {
	cmd, err := recoveryProgram.NewCommand(c.WatchdogExecutable, string(c.Store))
	if err != nil {
		return nil, err
	}
	cmd.Stderr = os.Stderr
	return detach.StartWatchdog(cmd)
}
