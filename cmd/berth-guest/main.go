// Command berth-guest runs inside a sandbox. Berth places and starts it.
package main

import (
	"fmt"
	"os"

	"github.com/berth/berth/internal/guest"
)

func main() {
	if err := guest.Run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "berth-guest:", err)
		os.Exit(1)
	}
}
