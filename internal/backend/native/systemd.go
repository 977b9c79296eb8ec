package native

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	osuser "os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/subprocess"
)

// systemdTimeout is how long systemd has to answer a call, and to move a process into a new scope.
const systemdTimeout = 5 * time.Second

// errScope reports that systemd did not start a scope.
var errScope = errors.New("systemd did not create a scope for the sandbox")

// systemdManager is the systemd instance that owns this user's part of a cgroup v2 hierarchy: the system's for
// root, and otherwise the user's. Each sandbox is a transient scope unit of it.
//
// A group that Berth made itself would not do. A caller in a login session may not move a process into the
// user's tree, and systemd disables the controllers that its own units do not use.
type systemdManager struct {
	busctl    subprocess.Command
	cgroupDir string
	// controllers are those that its units can have.
	controllers []string
}

// unitProperty is a property of a unit, with its D-Bus signature. The elements of an array follow their count.
type unitProperty struct{ name, signature, value string }

// findSystemdManager returns nil if there is no running manager with a bus. It goes by the user ID alone, so that
// the result does not depend on the caller's environment or cgroup.
func findSystemdManager() *systemdManager {
	cgroupDir := cgroupRoot
	busPath := "/run/dbus/system_bus_socket"
	if uid := os.Geteuid(); uid != 0 {
		cgroupDir = fmt.Sprintf("%s/user.slice/user-%d.slice/user@%[2]d.service", cgroupRoot, uid)
		busPath = fmt.Sprintf("/run/user/%d/bus", uid)
	}
	// A manager outside this PID namespace is listed as 0, and would take the guest's PID for another process.
	managerPIDs := strings.Fields(readSetting(cgroupDir + "/init.scope/cgroup.procs"))
	if len(managerPIDs) == 0 || slices.Contains(managerPIDs, "0") {
		return nil
	}
	if _, err := os.Stat(busPath); err != nil {
		return nil
	}
	path, err := exec.LookPath("/usr/bin/busctl")
	if err != nil {
		if path, err = exec.LookPath("busctl"); err != nil {
			return nil
		}
	}
	return &systemdManager{
		busctl: subprocess.Command{Path: path, Args: []string{
			"--address=unix:path=" + busPath, "--allow-interactive-authorization=no", "call",
			"org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
		}},
		cgroupDir:   cgroupDir,
		controllers: strings.Fields(readSetting(cgroupDir + "/cgroup.controllers")),
	}
}

// selectControls returns the limits that a scope can enforce, and the reason for each other one by its key.
func (m *systemdManager) selectControls(limits backend.Limits) (c cgroups, unenforceable map[string]string) {
	unenforceable = map[string]string{}
	for _, control := range buildCgroupLimits(limits) {
		if slices.Contains(m.controllers, control.controller) {
			c.controls = append(c.controls, control)
		} else {
			unenforceable[control.key] = fmt.Sprintf("the %s controller is not delegated to %s", control.controller, m.cgroupDir)
		}
	}
	return c, unenforceable
}

// formatScopeName includes the guest's PID, because systemd may not yet have removed the previous guest's scope.
func formatScopeName(sandboxName string, guestPID int) string {
	return fmt.Sprintf("%s-%d.scope", sandboxName, guestPID)
}

// startScope moves a process into a new scope with the limits, and returns the scope's cgroup directory.
// systemd removes the scope when its last process ends. Every error is an errScope.
func (m *systemdManager) startScope(ctx context.Context, scope string, pid int, limits []cgroupLimit) (string, error) {
	properties := []unitProperty{
		{"PIDs", "au", "1 " + strconv.Itoa(pid)},
		{"CollectMode", "s", "inactive-or-failed"},
		// Without delegation, systemd stops the whole scope when one process is killed at the memory limit.
		{"Delegate", "b", "true"},
		// At shutdown the commands get SIGTERM. The guest ignores it, and must not delay the shutdown for long.
		{"TimeoutStopUSec", "t", strconv.FormatInt((3 * time.Second).Microseconds(), 10)},
	}
	if !(cgroups{controls: limits}).enforcesLimit(config.KeyPIDs) {
		properties = append(properties, unitProperty{"TasksMax", "t", strconv.FormatUint(math.MaxUint64, 10)}) // not systemd's default
	}
	for _, limit := range limits {
		properties = append(properties, limit.properties...)
	}
	args := slices.Concat([]string{"StartTransientUnit", "ssa(sv)a(sa(sv))", scope, "fail"}, encodeProperties(properties), []string{"0"})
	if _, err := m.busctl.Output(ctx, systemdTimeout, args...); err != nil {
		return "", fmt.Errorf("%w: %w", errScope, err)
	}
	// The call only queues a job, which sets the limits and then moves the process.
	polling := backoff.Policy{Initial: time.Millisecond, Timeout: systemdTimeout}
	for range polling.Attempts(ctx) {
		if dir := readUnifiedCgroup(pid); filepath.Base(dir) == scope {
			return dir, nil
		}
	}
	return "", fmt.Errorf("%w: process %d did not enter %s within %v", errScope, pid, scope, systemdTimeout)
}

// setProperties changes a running scope.
func (m *systemdManager) setProperties(ctx context.Context, scope string, properties []unitProperty) error {
	args := slices.Concat([]string{"SetUnitProperties", "sba(sv)", scope, "true"}, encodeProperties(properties))
	_, err := m.busctl.Output(ctx, systemdTimeout, args...)
	return err
}

// encodeProperties returns busctl's arguments for an a(sv).
func encodeProperties(properties []unitProperty) []string {
	args := []string{strconv.Itoa(len(properties))}
	for _, property := range properties {
		args = slices.Concat(args, []string{property.name, property.signature}, strings.Fields(property.value))
	}
	return args
}

// readUnifiedCgroup returns the directory of a process's version 2 cgroup, or "".
func readUnifiedCgroup(pid int) string {
	for line := range strings.Lines(readSetting("/proc/" + strconv.Itoa(pid) + "/cgroup")) {
		if path, found := strings.CutPrefix(strings.TrimSpace(line), "0::"); found {
			return filepath.Join(cgroupRoot, path)
		}
	}
	return ""
}

// endsAtLogout reports whether cgroupDir belongs to a user manager that systemd stops with the user's last session.
func endsAtLogout(cgroupDir string) bool {
	if !strings.Contains(cgroupDir, fmt.Sprintf("/user@%d.service", os.Geteuid())) {
		return false
	}
	account, err := osuser.Current()
	if err == nil {
		_, err = os.Stat("/var/lib/systemd/linger/" + account.Username)
	}
	return err != nil
}
