package guest

import (
	"errors"
	"flag"
	"os"
	"path/filepath"

	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/livemount"
)

const usage = "usage: berth-guest serve [FLAGS] | launch | relay SOCKET | handoff SOCKET | empty DIR | own UID:GID | " +
	"pack PART... | extract [FLAGS] | resident VERB DIR | unreachable ADDRESS | filter SETUP"

// Run is the guest's command line. Only Berth calls it. A running sandbox keeps
// the binary it started with, so `relay` must never change.
func Run(args []string) error {
	if os.Getpid() == 1 && len(args) > 0 && args[0] == "serve" {
		restartWithGOMAXPROCS()
	}
	wire.UnsetGuestGOMAXPROCS()
	switch {
	case len(args) > 0 && args[0] == "serve":
		var o Options
		flags := flag.NewFlagSet("serve", flag.ContinueOnError)
		flags.Func("socket", "a `path` to listen on; may be repeated", func(path string) error {
			o.Sockets = append(o.Sockets, path)
			return nil
		})
		flags.IntVar(&o.Listener, "listener", 0, "the `descriptor` of a socket that already listens")
		flags.Func("redirect-descriptor", "a `descriptor` of the network's redirect; is repeated", o.addRedirectDescriptor)
		flags.Func("network", "the `JSON` of the container's network setup", o.configureNetwork)
		flags.StringVar(&o.Scratch, "scratch", "", "the `directory` for pipes")
		flags.StringVar(&o.State, "state", "", "the `directory` for checkpoints and logs")
		flags.StringVar(&o.Cgroup, "cgroup", "", "the `directory` of the sandbox's cgroup files")
		flags.StringVar(&o.MemoryLimitFile, "memory-limit-file", "", "the `file` that holds a memory limit for the guest to enforce")
		flags.BoolVar(&o.Private, "private", false, "exit when the owner goes away")
		flags.BoolVar(&o.Launched, "launched", false, "started by launch: close stderr once listening")
		flags.BoolVar(&o.IsUserGuest, "user-guest", false, "started by the sandbox's guest, to serve another user")
		if err := flags.Parse(args[1:]); err != nil {
			return err
		}
		return Serve(o)
	case len(args) == 1 && args[0] == "launch":
		return launchGuest()
	case len(args) > 0 && args[0] == "resident":
		return RunResident(args[1:])
	case len(args) > 0 && args[0] == "extract":
		return extractParts(args[1:])
	case len(args) > 0 && args[0] == "pack":
		return packParts(os.Stdout, args[1:])
	case len(args) > 0 && args[0] == "mount": // in a helper that shares the sandbox's PID namespace
		mounts, err := livemount.ParseArgs(args[1:])
		if err != nil {
			return err
		}
		return livemount.Apply(1, mounts)
	case len(args) != 2:
	case args[0] == "relay":
		return RunRelay(args[1])
	case args[0] == "handoff":
		return RunHandoff(args[1])
	case args[0] == "empty":
		return removeContents(args[1])
	case args[0] == "unreachable":
		return waitUntilUnreachable(args[1])
	case args[0] == "filter":
		return filterOtherContainer(args[1])
	case args[0] == "own":
		return chownMounts(args[1])
	}
	return errors.New(usage)
}

// removeContents deletes what is in dir, for a host user who does not own it.
func removeContents(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	return err
}
