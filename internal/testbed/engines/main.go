// Command engines says which engines the tests will use, and which they will skip.
package main

import (
	"fmt"

	"github.com/berth/berth/internal/testbed"
)

func main() {
	for _, engine := range testbed.Engines {
		if testbed.HasEngine(engine) {
			fmt.Printf("%-12s up\n", engine)
		} else {
			fmt.Printf("%-12s SKIPPED: not up (`make testbed` starts it)\n", engine)
		}
	}
	for _, skipped := range testbed.ListSkippedTests() {
		fmt.Printf("%-12s SKIPPED: %s\n", skipped[0], skipped[1])
	}
}
