// Command berth-layers works on the directory trees of sandboxes and layers, as root of a user namespace.
// It runs on the host, and only package layer starts it.
package main

import (
	"fmt"
	"os"

	"github.com/berth/berth/internal/gctune"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/snapshot/layer/tree"
)

// handlers has the operations by name. Other files add theirs in an init function.
var handlers = tree.NewHandlers()

func main() {
	gctune.DelayFirstCollection()
	if err := layer.RunProgram(os.Args[1:], handlers); err != nil {
		fmt.Fprintln(os.Stderr, "berth-layers:", err)
		os.Exit(1)
	}
}
