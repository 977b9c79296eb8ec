package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func init() {
	Engines = append(Engines, "kubernetes")
	Targets = append(Targets, Target{Name: "kubernetes", Engine: "kubernetes", Bash: true, Confined: true, Setup: func(s *Fixture) {
		s.Set("backend", "kubernetes", "docker_image", Debian, "kubernetes_kubeconfig", KubernetesPath("user.json"))
	}})
}

// KubernetesPath is one of the test node's files. user.json is the kubeconfig of
// a service account with the shipped Role alone, and admin.json may do anything.
func KubernetesPath(name string) string {
	return filepath.Join(os.Getenv("BERTH_TEST_KUBERNETES"), name)
}

// Kubectl runs kubectl as the node's administrator, and returns its output without the last newline.
func Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	out := Run(t, exec.Command("kubectl", append([]string{"--kubeconfig", KubernetesPath("admin.json")}, args...)...))
	if out.Code != 0 {
		t.Fatalf("kubectl %q: %s", args, out.Stderr)
	}
	return strings.TrimSuffix(out.Stdout, "\n")
}
