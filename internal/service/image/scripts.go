package image

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/gateway"
	"github.com/berth/berth/internal/service"
	"github.com/berth/berth/internal/service/logs"
)

const (
	dashboardService = "dashboard"
	// exitStayDown, from a finish script, tells s6 not to start the service again.
	exitStayDown = 125
)

// runScript is the `run` of a service or of its logger, which s6 starts in its directory.
func runScript() error {
	dir, err := syscall.Getwd()
	if err != nil {
		return err
	}
	name := filepath.Base(dir)
	logger := name == "log"
	if logger {
		name = filepath.Base(filepath.Dir(dir))
	}
	profile, isGateway := strings.CutPrefix(name, service.GatewayPrefix)
	log := logs.DashboardDir(stateRoot())
	if isGateway {
		log = logs.GatewayDir(config.Home{Root: stateRoot(), Profile: profile})
	}
	if logger {
		return execLogger(name, log)
	}
	if err := unix.Dup2(1, 2); err != nil {
		return err
	}
	if err := os.Chdir(userHome()); err != nil {
		return err
	}
	if isGateway {
		if profile != config.DefaultProfile {
			unsetDotenvOverrides(config.Home{Root: stateRoot(), Profile: profile})
		}
		return executeProgram("berth", service.RunArgs(profile, service.S6)...)
	}
	if err := service.BackOff(context.Background(), log, os.Stdout); err != nil {
		return err
	}
	return executeProgram("berth", dashboardArgs()...)
}

// unsetDotenvOverrides keeps the container's API settings from overriding a named
// profile's own, above all its key. The container's port is the default profile's alone.
func unsetDotenvOverrides(home config.Home) {
	_ = os.Unsetenv("API_SERVER_PORT")
	if c, err := config.Load(home); err == nil {
		for name, value := range c.Dotenv() {
			if strings.HasPrefix(name, "API_SERVER_") && value != "" {
				_ = os.Unsetenv(name)
			}
		}
	}
}

// dashboardArgs listen on every address by default, or a published port would
// reach nothing. The dashboard then refuses to start without a way to sign in.
func dashboardArgs() []string {
	host := cmp.Or(config.Getenv("DASHBOARD_HOST"), "0.0.0.0")
	port := cmp.Or(config.Getenv("DASHBOARD_PORT"), "9119")
	return []string{"--profile", config.DefaultProfile, "dashboard", "--host", host, "--port", port}
}

// execLogger sends each line to the container's output under the service's name,
// and to the log's files under the time.
func execLogger(name string, log logs.Dir) error {
	args := []string{"-b", "p" + name + ":", "1"}
	err := os.MkdirAll(string(log), 0o700)
	if err == nil {
		err = unix.Access(string(log), unix.W_OK)
	}
	printWarning("keep the log of "+name, err)
	if err == nil {
		args = append(args, "p", "n"+strconv.Itoa(logs.MaxOldFiles), "s"+strconv.Itoa(logs.MaxFileBytes), "T", string(log))
	}
	return executeProgram("s6-log", args...)
}

func executeProgram(program string, args ...string) error {
	path, err := exec.LookPath(program)
	if err != nil {
		return err
	}
	return syscall.Exec(path, append([]string{program}, args...), os.Environ())
}

// finishScript is given the exit code of a service. Bad settings do not get
// better by trying again, and the dashboard refuses them as any other command does.
func finishScript(args []string) int {
	refusal := gateway.ExitConfig
	if dir, _ := syscall.Getwd(); filepath.Base(dir) == dashboardService {
		refusal = exitFailed
	}
	if len(args) > 0 && args[0] == strconv.Itoa(refusal) {
		return exitStayDown
	}
	return 0
}
