package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/wire"
)

// release is set by the linker in `make build` and in releases.
var release string

func getVersion() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" && info.Main.Version != "" {
		return info.Main.Version
	}
	return "devel"
}

func (a *app) newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print Berth's version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			return a.printResult(map[string]any{"version": getVersion(), "protocol": wire.Version, "go": runtime.Version(), "platform": platform},
				"berth %s (protocol %d, %s, %s)", getVersion(), wire.Version, runtime.Version(), platform)
		},
	}
	a.addJSONFlag(cmd)
	return cmd
}
