package testbed

import (
	"os"
	"path/filepath"
)

func init() {
	Engines = append(Engines, "ssh")
	Targets = append(Targets, Target{Name: "ssh", Engine: "ssh", Bash: true, Setup: func(s *Fixture) {
		s.Set("backend", "ssh", "ssh_host", "testbed", "ssh_config", SSHPath("config"))
	}})
}

// SSHPath is one of the test server's files: the client's config and client_key, or the account's home.
func SSHPath(name string) string { return filepath.Join(os.Getenv("BERTH_TEST_SSH"), name) }
