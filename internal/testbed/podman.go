package testbed

import (
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"testing"
)

// Rootless is the target that only RerunRootless has, since the library must run as podman's user.
const Rootless = "podman-rootless"

func init() {
	Engines = append(Engines, "podman", "rootless")
	podman := func(name, engine string) Target {
		return Target{Name: name, Engine: engine, Bash: true, Confined: true, Setup: func(s *Fixture) {
			s.Set("backend", "docker", "docker_image", Debian, "docker_binary", s.engineCommand())
		}}
	}
	if Targets = append(Targets, podman("podman", "podman")); os.Getenv("BERTH_TEST_TARGETS") == Rootless && os.Getuid() != 0 {
		Targets = append(Targets, podman(Rootless, "rootless"))
	}
}

// RerunRootless runs the package's tests again on podman, as its user without root.
func RerunRootless(t *testing.T, args ...string) string {
	t.Helper()
	env := []string{"BERTH_TEST_TARGETS=" + Rootless, "BERTH_TEST_ROOTLESS=" + os.Getenv("BERTH_TEST_ROOTLESS")}
	return rerunAsRootlessUser(t, env, args...)
}

// rerunAsRootlessUser runs the package's tests again as the user, with subordinate ids, that testbed/podman.sh adds.
func rerunAsRootlessUser(t *testing.T, env []string, args ...string) string {
	t.Helper()
	Need(t, "rootless")
	account, err := user.Lookup("berth-rootless")
	Must(t, err)
	uid, _ := strconv.Atoi(account.Uid)
	gid, _ := strconv.Atoi(account.Gid)
	return rerunTest(t, uid, gid, env, args...)
}

// InContainer reports whether the target is docker or podman.
func (t Target) InContainer() bool {
	return t.Engine == "docker" || t.Engine == "podman" || t.Engine == "rootless"
}

func (s *Fixture) engineCommand() string {
	if s.Target.Engine != "podman" && s.Target.Engine != "rootless" {
		return "docker"
	}
	return os.Getenv("BERTH_TEST_" + strings.ToUpper(s.Target.Engine))
}

// Engine runs the CLI of the fixture's container engine, and returns its output without the last newline.
func (s *Fixture) Engine(args ...string) string {
	s.t.Helper()
	var out Outcome
	// Podman's list of images fails if a parallel test deletes one meanwhile.
	WaitUntil(s.t, "the engine's images to stop changing", func() bool {
		cmd := exec.Command(s.engineCommand(), args...)
		cmd.Env = append(cmd.Environ(), s.Env...)
		out = Run(s.t, cmd)
		return args[0] != "images" || !strings.Contains(out.Stderr, " not known")
	})
	if out.Code != 0 {
		s.t.Fatalf("%q: exit code %d\n%s%s", args, out.Code, out.Stdout, out.Stderr)
	}
	return strings.TrimSuffix(out.Stdout, "\n")
}
