// Command berth-images does the work of Berth's image store that needs large libraries: registries, archives and unpacking.
// Berth runs it on the host; it is not meant to be run by hand.
package main

import (
	"fmt"
	"os"
)

// subcommands holds each subcommand by the first argument that selects it. The file of each adds it.
var subcommands = map[string]func() error{}

func main() {
	if len(os.Args) != 2 || subcommands[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "berth-images is run by berth; see `berth image --help`")
		os.Exit(2)
	}
	if err := subcommands[os.Args[1]](); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
