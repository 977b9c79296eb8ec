// Command berth runs commands in persistent sandboxes.
package main

import (
	"os"

	"github.com/berth/berth/internal/cli"
	_ "github.com/berth/berth/internal/gostack" // grows the stack on which the other packages are initialized
)

func main() { os.Exit(cli.Main()) }
