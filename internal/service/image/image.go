// Package image is what Berth does inside its own container image: it boots the
// container, replaces s6's scripts, and drops root.
//
// A boot changes the owner of Berth's files, drops root, locks supervisor.lock, writes config.yaml, .env and auth.json if they
// are missing, and creates a service for each profile. A gateway with a damaged state file stays down. From then on, creating,
// renaming or deleting a profile updates the services.
package image

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/berth/berth/internal/config"
)

const (
	// markerPath exists only in the image.
	markerPath = "/etc/berth-image"
	// initName is the name under which the program is the image's entrypoint.
	initName = "berth-init"
	// defaultRoot is the image's volume.
	defaultRoot = "/opt/data"
)

// Exit codes, as shells and container engines use them.
const (
	exitFailed     = 125
	exitCannotRun  = 126
	exitNotFound   = 127
	exitSignalBase = 128
)

// IsInsideImage reports whether this is Berth's image.
func IsInsideImage() bool {
	_, err := os.Lstat(markerPath)
	return err == nil
}

// Enter comes before the command line is read. Outside the image it does
// nothing. If done, the program has been run in another role, and exits with the code.
func Enter() (code int, done bool) {
	if !IsInsideImage() {
		return 0, false
	}
	var err error
	switch filepath.Base(os.Args[0]) {
	case initName:
		code, err = bootImage(os.Args[1:])
	case "run":
		code = exitFailed
		err = runScript()
	case "finish":
		code = finishScript(os.Args[1:])
	default:
		code = exitCannotRun
		err = enterCommand()
		if err == nil {
			return 0, false
		}
	}
	if err != nil {
		logInfo("%v", err)
	}
	return code, true
}

// enterCommand readies a `docker exec` of berth. As root it would leave files
// that the gateways cannot read, so it starts again as the runtime user.
func enterCommand() error {
	waitForBoot()
	if os.Getuid() != 0 {
		if home := os.Getenv("HOME"); home == "" || home == "/" { // a user that the image does not know
			return os.Setenv("HOME", userHome())
		}
		return nil
	}
	if isSwitchEnabled("DOCKER_EXEC_AS_ROOT") {
		return nil
	}
	u, err := bootedUser()
	if err != nil || u.uid == 0 {
		return err
	}
	if err := u.dropPrivileges(); err != nil {
		return fmt.Errorf("%w; use `docker exec -u %d`, or set BERTH_DOCKER_EXEC_AS_ROOT=1", err, u.uid)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return syscall.Exec(self, os.Args, os.Environ())
}

// CheckGatewayUser refuses a gateway that would run as root in the image.
func CheckGatewayUser() error {
	if os.Getuid() == 0 && IsInsideImage() && !isSwitchEnabled("ALLOW_ROOT_GATEWAY") {
		return errors.New("will not run a gateway as root, since it and its workers would have the whole container; set BERTH_ALLOW_ROOT_GATEWAY=1 to allow it")
	}
	return nil
}

// isSwitchEnabled reads a switch, BERTH_name.
func isSwitchEnabled(name string) bool {
	on, _ := config.ParseBool(strings.TrimSpace(config.Getenv(name))) // anything else is off
	return on
}

func stateRoot() string { return cmp.Or(os.Getenv("BERTH_HOME"), defaultRoot) }

// userHome is in the volume, so that keys and logins for ssh, docker and workers last.
func userHome() string { return filepath.Join(stateRoot(), "home") }

func logInfo(format string, args ...any) {
	text := strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "; ")
	_, _ = fmt.Fprintln(os.Stderr, "berth:", text)
}

// printWarning reports a step that the boot can do without.
func printWarning(description string, err error) {
	if err != nil {
		logInfo("warning: cannot %s: %v", description, err)
	}
}

func getOwner(info fs.FileInfo) (uid, gid int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}
