package testbed

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gofrs/flock"
)

func init() {
	docker := func(name, image, transport string) Target {
		return Target{Name: name, Engine: "docker", Bash: image == Debian, Confined: true, Setup: func(s *Fixture) {
			s.Set("backend", "docker", "docker_image", image, "docker_transport", transport)
		}}
	}
	Targets = append(Targets, docker("docker", Debian, "auto"), docker("docker-busybox", Busybox, "auto"), docker("docker-stdio", Debian, "stdio"))
}

// Docker runs the docker CLI, and returns its output without the last newline.
func Docker(t testing.TB, args ...string) string {
	t.Helper()
	return runDocker(t, "", args...)
}

func runDocker(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command("docker", args...)
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("docker %q: %v\n%s%s", args, err, out, stderr.String())
	}
	return strings.TrimSuffix(string(out), "\n")
}

// BuildImage builds an image from a Dockerfile's lines, and returns its name.
func BuildImage(t testing.TB, lines ...string) string {
	t.Helper()
	Need(t, "docker")
	dockerfile := strings.Join(lines, "\n")
	name := fmt.Sprintf("berth-test/built:%.6x", sha256.Sum256([]byte(dockerfile)))
	// A second build of the name would delete the image that another test is using.
	lock := flock.New(filepath.Join(os.TempDir(), fmt.Sprintf("berth-test-%d-%s.lock", os.Getuid(), path.Base(name))))
	Must(t, lock.Lock())
	defer func() { _ = lock.Close() }()
	if exec.Command("docker", "image", "inspect", name).Run() != nil {
		runDocker(t, dockerfile, "build", "--quiet", "--network", "none", "--tag", name, "-")
	}
	return name
}

// Containers lists the ids of all containers that Berth has made for the fixture.
func (s *Fixture) Containers() []string { return s.listByLabel("ps") }

// Images lists the ids of the images that Berth has saved for the fixture, and of those beneath them.
func (s *Fixture) Images() []string { return s.listByLabel("images") }

func (s *Fixture) listByLabel(verb string) []string {
	s.t.Helper()
	ids := strings.Fields(s.Engine(verb, "--all", "--quiet", "--no-trunc", "--filter", fmt.Sprintf("label=berth-root=%.8x", sha256.Sum256([]byte(s.Home)))))
	slices.Sort(ids)
	return slices.Compact(ids)
}
