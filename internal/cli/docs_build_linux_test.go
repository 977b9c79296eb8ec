package cli_test

import "github.com/berth/berth/internal/testbed"

// A stored image stands in for the base image of build.md, so that the page pulls nothing.
func init() {
	standIns["build.md"] = func(r *docsRunner) {
		r.AddImage(testbed.Busybox)
		r.addSubstitutions("debian:13", testbed.Busybox)
	}
}
