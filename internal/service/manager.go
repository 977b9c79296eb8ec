// Package service keeps gateways running, through whichever manager the machine
// has: s6 in Berth's image, systemd's user manager on Linux, launchd on macOS.
package service

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/google/renameio/v2"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/hostenv"
)

// ErrNoManager means that nothing here can keep a gateway running.
var ErrNoManager = errors.New("there is no service manager here")

// The managers' names.
const (
	S6      = "s6"
	Systemd = "systemd"
	Launchd = "launchd"
	None    = "none"
)

const (
	// StopGrace is how long a service has between SIGTERM and SIGKILL.
	StopGrace = 20 * time.Second
	// commandTimeout is how long a manager's command may take, which includes stopping a service.
	commandTimeout = StopGrace + 20*time.Second
)

// manager runs gateways. Each method is idempotent. A
// manager restarts a gateway that ends, unless its settings are invalid.
type manager interface {
	getName() string
	// checkReady says why the manager cannot run anything just now.
	checkReady() error
	// getServicePath is the file or directory that install makes.
	getServicePath(config.Home) string
	// install writes the gateway's service file, and does not start it.
	install(context.Context, config.Home) error
	// uninstall deletes the service file of a gateway that has been stopped.
	uninstall(context.Context, config.Home) error
	// start starts an installed gateway, now and at each boot.
	start(context.Context, config.Home) error
	// stop returns once an installed gateway has ended, and keeps it down at boot.
	stop(context.Context, config.Home) error
	// isStarting reports whether the manager runs the gateway, or is about to again.
	isStarting(context.Context, config.Home) bool
}

// findManager returns nil if there is none.
func findManager(root string) manager {
	if tree := (Tree{ScanDir}); tree.ManagesRoot(root) {
		return s6Manager{tree}
	}
	if path, err := exec.LookPath("launchctl"); err == nil && runtime.GOOS == "darwin" {
		return newLaunchd(path)
	}
	if path, err := exec.LookPath("systemctl"); err == nil {
		return newSystemd(path)
	}
	return nil
}

func pathExists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func removeIfExists(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// getServiceSuffix tells one gateway's service from the user's others, in any state root.
func getServiceSuffix(home config.Home) (s string) {
	if home.Profile != config.DefaultProfile {
		s = "-" + home.Profile
	}
	if defaultHome, err := config.FindHome("~/.berth", config.DefaultProfile); err != nil || defaultHome.Root != home.Root {
		s += fmt.Sprintf(".%.4x", sha256.Sum256([]byte(home.Root)))
	}
	return s
}

// RunArgs are the arguments with which a manager runs a gateway.
func RunArgs(profile, manager string) []string {
	return []string{"--profile", profile, "gateway", "run", "--manager", manager}
}

// launchSpec is what systemd or launchd needs to know to run a gateway.
type launchSpec struct {
	args []string
	// env holds names and values.
	env [][2]string
}

func newLaunchSpec(home config.Home, manager string) (launchSpec, error) {
	self, err := os.Executable()
	if err != nil {
		return launchSpec{}, err
	}
	// A package manager's link outlives the version that it points to.
	if link, err := exec.LookPath("berth"); err == nil && filepath.IsAbs(link) {
		linked, _ := os.Stat(link)
		if own, _ := os.Stat(self); os.SameFile(own, linked) {
			self = link
		}
	}
	l := launchSpec{args: append([]string{self}, RunArgs(home.Profile, manager)...), env: [][2]string{{"BERTH_HOME", home.Root}}}
	// Only what finds the engines, and what sandboxes inherit, is kept. Secrets belong in the profile's .env.
	for _, name := range append([]string{
		"PATH", "BERTH_DOCKER_BINARY", "BERTH_GUEST", "DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH",
		"DOCKER_TLS_VERIFY", "CONTAINER_HOST", "KUBECONFIG",
	}, hostenv.ListVariables()...) {
		if value := os.Getenv(name); value != "" {
			l.env = append(l.env, [2]string{name, value})
		}
	}
	return l, nil
}

func writeServiceFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return renameio.WriteFile(path, []byte(text), 0o644)
}

// waitUntil polls until a condition holds, for managers that have no way to tell.
func waitUntil(ctx context.Context, timeout time.Duration, description string, condition func() bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %v waiting for %s", timeout, description))
	defer cancel()
	polling := backoff.Policy{Initial: 2 * time.Millisecond, Max: 100 * time.Millisecond}
	if !polling.WaitUntil(ctx, condition) {
		return context.Cause(ctx)
	}
	return nil
}
