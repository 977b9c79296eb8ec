package cli_test

import (
	"crypto/rand"
	"os/exec"
	"strings"

	"github.com/berth/berth/internal/testbed"
)

// The test registry stands in for every registry of images.md, and the page can reach no other.
func init() {
	standIns["images.md"] = func(r *docsRunner) {
		r.requireEngines("docker")
		address := r.UseRegistry()
		publicName := address + "/" + strings.ToLower(rand.Text()) + ":13"
		r.OK("image", "import", testbed.GetRootfsPath(r.t, "busybox.tar"), publicName)
		r.OK("image", "push", publicName)
		r.OK("image", "prune", "--all", "--yes")
		r.addSubstitutions("debian:13", publicName, "registry.example.com", address)
		engineName := r.swapName("my-base")
		r.t.Cleanup(func() { _ = exec.Command("docker", "rmi", engineName).Run() }) // the page may not have got this far
	}
}
