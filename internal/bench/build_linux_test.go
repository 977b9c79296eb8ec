package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func BenchmarkCachedBuild(b *testing.B) {
	testbed.Need(b, "docker")
	f := testbed.On(b, "native")
	f.AddImage(testbed.Debian)
	goRoot, err := exec.Command("go", "env", "GOROOT").Output()
	testbed.Must(b, err)
	f.Write("small/go.mod", "module small\n")
	lines := []string{
		"FROM " + testbed.Debian + " AS compile", "WORKDIR /src", "COPY go.mod .", "RUN cp go.mod /dependencies", "COPY . .", "RUN ls >/listing",
		"FROM " + testbed.Debian, "COPY --from=compile /listing /dependencies /opt/", "RUN chmod 444 /opt/listing",
	}
	const stepCount = 7
	dockerfile := f.Write("Dockerfile", strings.Join(lines, "\n"))
	for _, context := range []struct{ name, dir string }{
		{"one file", "small"}, {"tree", filepath.Join(strings.TrimSpace(string(goRoot)), "src")},
	} {
		arguments := []string{"build", "-t", "built", "-f", dockerfile, context.dir}
		f.OK(arguments...)
		rebuild := func() {
			if outcome := f.Berth(arguments...); outcome.Code != 0 || strings.Count(outcome.Stderr, "(cached)") != stepCount {
				b.Fatalf("the rebuild exited with %d, and expected %d cached steps:\n%s", outcome.Code, stepCount, outcome.Stderr)
			}
		}
		compareWorkloads(0.2, 20, 1, workload{fmt.Sprintf("Rebuild with every step cached, context of %s", context.name), rebuild, nil},
			newDockerRunWorkload(b))
	}
}
