// Package livemount adds bind mounts to a running sandbox. Unlike an engine, it can also mount a symbolic link over a file.
package livemount

import (
	"errors"
	"strings"
)

// StoreDir is where a sandbox with a mounted project has its own git settings.
const StoreDir = "/.berth/git"

// Mount binds Source at Target. Both are paths in the sandbox, and neither is reached through a symbolic link.
type Mount struct {
	Source, Target string
	ReadOnly       bool
}

// FormatArgs returns mounts as the arguments that ParseArgs reads.
func FormatArgs(mounts []Mount) (args []string) {
	for _, mount := range mounts {
		access := "rw:"
		if mount.ReadOnly {
			access = "ro:"
		}
		args = append(args, access+mount.Source, mount.Target)
	}
	return args
}

// ParseArgs is the inverse of FormatArgs.
func ParseArgs(args []string) (mounts []Mount, err error) {
	if len(args)%2 != 0 {
		return nil, errors.New("expected pairs of ro:SOURCE or rw:SOURCE, and TARGET")
	}
	for index := 0; index < len(args); index += 2 {
		access, source, _ := strings.Cut(args[index], ":")
		mounts = append(mounts, Mount{Source: source, Target: args[index+1], ReadOnly: access != "rw"})
	}
	return mounts, nil
}
