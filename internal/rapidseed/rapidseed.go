// Package rapidseed seeds the property tests of a package that imports it. `-rapid.seed N` selects another seed, and 0 a random one.
package rapidseed

import (
	"flag"

	_ "pgregory.net/rapid" // defines the flag
)

func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}
