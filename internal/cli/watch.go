package cli

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
)

func (a *app) newWatchCommand() *cobra.Command {
	var fileOptions berth.FileOptions
	var watchOptions berth.WatchOptions
	cmd := &cobra.Command{
		Use:   "watch [flags] [DIR]",
		Short: "Print the changes in a directory of the sandbox as they happen",
		Long: `Print a line for each change in DIR, until it is deleted or you press Ctrl-C.
DIR defaults to the shell's working directory.

A line has the type (create, write, remove, rename or chmod) and the path below DIR.
The type overflow means that changes were lost. With --json, each line is an object.

The sandbox must run on Linux. Berth's temporary files, .berth-*, have no events.
A recursive watch may report a new subdirectory's entries twice. It follows no
symlink, and skips unreadable directories.`,
		Example: "  berth watch --recursive /workspace",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var dir string
			if len(args) > 0 {
				dir = strings.TrimPrefix(args[0], ":") // as `berth cp` writes it
			}
			watchOptions.OnReady = func() error {
				a.printNotices("watching for changes")
				return nil
			}
			return a.withExisting(func(s *berth.Sandbox) error {
				return s.Files(fileOptions).Watch(cmd.Context(), dir, watchOptions, a.printFileEvent)
			})
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&watchOptions.Recursive, "recursive", "r", false, "also watch subdirectories")
	flags.StringVar(&fileOptions.Shell, "shell", "", "resolve a relative path against this shell's working directory")
	flags.StringVarP(&fileOptions.User, "user", "u", "", "watch as this `user[:group]`")
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) printFileEvent(event berth.FileEvent) error {
	if a.json {
		return json.NewEncoder(a.stdout).Encode(event)
	}
	_, err := fmt.Fprintln(a.stdout, escapeControls(string(event.Type)), escapeControls(event.Name))
	return err
}
