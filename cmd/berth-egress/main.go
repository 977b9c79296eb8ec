// Command berth-egress is the network proxy of a state root's sandboxes. It runs on
// the host, and Berth starts it.
package main

import (
	"fmt"
	"os"

	"github.com/berth/berth/internal/egress"
)

func main() {
	if err := egress.Run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "berth-egress:", err)
		os.Exit(1)
	}
}
