package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/gateway"
	"github.com/berth/berth/internal/service"
	"github.com/berth/berth/internal/service/logs"
)

// maxBootLog is the size at which the boot log is put aside.
const maxBootLog = 256 << 10

// bootImage is the image's entrypoint. It is root only until the files have their owner.
func bootImage(args []string) (code int, err error) {
	r := newReaper()
	if code, err := switchToRuntimeUser(); err != nil {
		return code, err
	}
	command := buildCommandLine(args, exec.LookPath)
	top, err := config.FindHome(stateRoot(), config.DefaultProfile)
	if err != nil {
		return exitFailed, err
	}
	// `gateway run` asks for the service, and the container then has no command of its own.
	var requested config.Home
	profile, asService := gatewayRun(command)
	if asService {
		if requested, err = config.FindHome(top.Root, profile); err != nil {
			return gateway.ExitConfig, err
		}
	}

	lock, err := lockRoot(top.Root)
	if err == nil {
		defer func() { r.shutDown(); _ = lock.Close() }()
		printWarning("write the first files", seedHome(top))
	}
	_ = os.Unsetenv("BERTH_AUTH_JSON_BOOTSTRAP")
	_ = os.Unsetenv("HERMES_AUTH_JSON_BOOTSTRAP")
	switch held := errors.As(err, new(*heldError)); {
	case held && asService:
		return gateway.ExitConfig, fmt.Errorf("%w; stop that one, or give this one a volume of its own", err)
	case held:
		logInfo("%v; this one only runs its command", err)
	case err != nil:
		return exitFailed, fmt.Errorf("%w; make %s writable for user %d, or start as root with BERTH_UID", err, top.Root, os.Getuid())
	default:
		if err := startSupervisor(r, top, requested); err != nil {
			return exitFailed, err
		}
	}
	if err := markBooted(); err != nil {
		return exitFailed, err
	}
	if !asService {
		if code, err := r.startCommand(command); err != nil {
			return code, err
		}
	}
	return r.run()
}

// switchToRuntimeUser leaves this process as the runtime user, with an empty scan directory.
// With an error it returns an exit code.
func switchToRuntimeUser() (code int, err error) {
	if err := emptyScanDir(); err != nil {
		return exitFailed, err
	}
	if os.Getuid() != 0 {
		if err := unix.Access(service.ScanDir, unix.W_OK); err != nil {
			return exitFailed, fmt.Errorf("%s: %w; mount a tmpfs there", service.ScanDir, err)
		}
		return exitFailed, os.Setenv("HOME", userHome())
	}
	u, err := getConfiguredUser()
	if err != nil {
		return gateway.ExitConfig, err
	}
	printWarning("give the user berth its ids", u.writeAccountEntries())
	printWarning("make "+stateRoot(), os.MkdirAll(stateRoot(), 0o700))
	if !hasOtherSupervisor(stateRoot()) { // or its gateways would lose their files
		printWarning("change owners in "+stateRoot(), chownTree(u, stateRoot()))
	}
	printWarning("change the owner of "+service.ScanDir, ensureOwnedDir(u, service.ScanDir, 0o755))
	if u.uid == 0 {
		return 0, nil
	}
	if err := u.dropPrivileges(); err != nil {
		return exitCannotRun, fmt.Errorf("%w; add them, or start the container with --user", err)
	}
	return 0, nil
}

func emptyScanDir() error {
	if err := os.MkdirAll(service.ScanDir, 0o755); err != nil {
		return fmt.Errorf("%w; mount a tmpfs there", err)
	}
	entries, err := os.ReadDir(service.ScanDir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(service.ScanDir, entry.Name())))
	}
	return err
}

// buildCommandLine returns what the container runs: a program as it is, and anything else as
// arguments to berth. A program wins, so `ls` is the system's and `berth ls` Berth's.
func buildCommandLine(args []string, lookPath func(string) (string, error)) []string {
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		if _, err := lookPath(args[0]); err == nil || strings.Contains(args[0], "/") {
			return args
		}
	}
	return append([]string{"berth"}, args...)
}

// gatewayRun recognises `berth [-p PROFILE] gateway run`.
func gatewayRun(command []string) (profile string, is bool) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVarP(&profile, "profile", "p", "", "")
	is = flags.Parse(command[1:]) == nil && filepath.Base(command[0]) == "berth" && slices.Equal(flags.Args(), []string{"gateway", "run"})
	return profile, is
}

// startSupervisor lays out a service for each profile, and starts s6. The gateway of
// requested starts unless it was stopped; any other, if it was running.
func startSupervisor(r *reaper, top, requested config.Home) error {
	homes, err := top.ListProfiles()
	if err != nil {
		return err
	}
	tree := service.Tree{Dir: service.ScanDir}
	var names []string
	var report strings.Builder
	writeServiceDir := func(name string, log logs.Dir, up bool) {
		printWarning("clear the count of failures", service.ResetAttempts(log))
		names = append(names, name)
		err = errors.Join(err, tree.WriteServiceDir(name, up))
	}
	for _, home := range homes {
		prior, up := service.DecideBootStart(home, home == requested)
		writeServiceDir(service.GatewayPrefix+home.Profile, logs.GatewayDir(home), up)
		action := "registered"
		if up {
			action = "started"
		} else if home == requested {
			logInfo("the gateway of profile %s stays down, as its state is %s; `berth -p %[1]s gateway start` starts it", home.Profile, prior)
		}
		fmt.Fprintf(&report, "%s profile=%s prior_state=%s action=%s\n", time.Now().UTC().Format(time.RFC3339), home.Profile, prior, action)
	}
	if isSwitchEnabled("DASHBOARD") {
		writeServiceDir(dashboardService, logs.DashboardDir(top.Root), true)
	}
	if err != nil {
		return err
	}
	if err := tree.MarkAsManager(top.Root); err != nil {
		return err
	}
	printWarning("write the boot log", appendBootLog(filepath.Join(top.Root, "logs", "container-boot.log"), report.String()))
	if err := r.startScanner(); err != nil {
		return err
	}
	return tree.Scan(context.Background(), names...)
}

func appendBootLog(path, lines string) error {
	if info, err := os.Stat(path); err == nil && info.Size() >= maxBootLog {
		if err := os.Rename(path, path+".1"); err != nil {
			return err
		}
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(lines)
	return errors.Join(err, f.Close())
}
