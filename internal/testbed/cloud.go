package testbed

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
)

// ManagedModal is the target of the modal backend with modal_mode: managed.
const ManagedModal = "modal-managed"

func init() {
	for _, name := range []string{"modal", ManagedModal, "daytona"} {
		Targets = append(Targets, Target{Name: name, Bash: true, Confined: true, IsSlow: name == ManagedModal, Setup: func(s *Fixture) {
			Need(s.t, "docker") // only for the stand-in: to Berth it is no engine
			Must(s.t, startCloud())
			backend, mode, hasMode := strings.Cut(name, "-")
			s.Set("backend", backend, backend+"_image", Debian)
			if hasMode {
				s.Set("modal_mode", mode)
			}
		}})
	}
}

// hideCloud keeps every test from the real services: without the stand-in's, it has no credentials.
func hideCloud() error {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "MODAL_") || strings.HasPrefix(name, "DAYTONA_") {
			_ = os.Unsetenv(name)
		}
	}
	const unreachableURL = "http://127.0.0.1:0"
	return errors.Join(os.Setenv("MODAL_CONFIG_PATH", os.DevNull), os.Setenv("MODAL_SERVER_URL", unreachableURL),
		os.Setenv("DAYTONA_API_URL", unreachableURL), os.Setenv("MODAL_GATEWAY_URL", unreachableURL), os.Unsetenv("TOOL_GATEWAY_USER_TOKEN"))
}

// stopCloud ends the stand-in, if it was started.
var stopCloud = func() {}

// startCloud builds and starts the stand-in for Modal and Daytona, and points this process at it.
var startCloud = sync.OnceValue(func() error {
	dir := filepath.Dir(sharedCache)
	programs := map[string]string{"cmd/berth-modal": "berth-modal", "internal/testbed/cloudsim": "cloudsim"}
	if err := installPrograms(dir, runtime.GOOS, programs); err != nil {
		return err
	}
	cmd := exec.Command(filepath.Join(dir, "cloudsim"))
	stdin, err1 := cmd.StdinPipe()
	stdout, err2 := cmd.StdoutPipe()
	if err := errors.Join(err1, err2, cmd.Start()); err != nil {
		return err
	}
	stopCloud = func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	}
	line, err := bufio.NewReader(stdout).ReadString('\n')
	for _, pair := range append(strings.Fields(line), "BERTH_MODAL_BINARY="+filepath.Join(dir, "berth-modal")) {
		name, value, _ := strings.Cut(pair, "=")
		err = errors.Join(err, os.Setenv(name, value))
	}
	return err
})
