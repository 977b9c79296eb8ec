package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/gateway"
	"github.com/berth/berth/internal/subprocess"
)

// systemd is the user's own instance of it.
type systemd struct {
	systemctl subprocess.Command
	// runtime holds the manager's socket, and units its unit files.
	runtime, units string
}

func newSystemd(path string) systemd {
	home, _ := os.UserHomeDir()
	m := systemd{
		runtime: cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), "/run/user/"+strconv.Itoa(os.Getuid())),
		units:   filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "systemd", "user"),
	}
	// su and sudo leave the variable out.
	m.systemctl = subprocess.Command{Path: "env", Args: []string{"XDG_RUNTIME_DIR=" + m.runtime, path, "--user"}}
	return m
}

func (systemd) getName() string { return Systemd }

func (m systemd) checkReady() error {
	if pathExists(filepath.Join(m.runtime, "systemd", "private")) {
		return nil
	}
	return fmt.Errorf("%w: this user has no systemd instance; `loginctl enable-linger` starts one", ErrNoManager)
}

func getUnitName(home config.Home) string {
	return "berth-gateway" + getServiceSuffix(home) + ".service"
}

func (m systemd) getServicePath(home config.Home) string {
	return filepath.Join(m.units, getUnitName(home))
}

// runSystemctl does nothing where no manager runs, since then no unit does.
func (m systemd) runSystemctl(ctx context.Context, args ...string) error {
	if m.checkReady() != nil {
		return nil
	}
	_, err := m.systemctl.Output(ctx, commandTimeout, args...)
	if refusal := (*subprocess.ExitError)(nil); errors.As(err, &refusal) {
		refusal.Program = "systemctl"
	}
	return err
}

func (m systemd) install(ctx context.Context, home config.Home) error {
	l, err := newLaunchSpec(home, Systemd)
	if err == nil {
		err = writeServiceFile(m.getServicePath(home), formatUnitFile(home, l))
	}
	if err != nil {
		return err
	}
	return m.runSystemctl(ctx, "daemon-reload")
}

func (m systemd) uninstall(ctx context.Context, home config.Home) error {
	_ = m.runSystemctl(ctx, "reset-failed", getUnitName(home)) // which fails unless the unit has
	if err := removeIfExists(m.getServicePath(home)); err != nil {
		return err
	}
	return m.runSystemctl(ctx, "daemon-reload")
}

func (m systemd) start(ctx context.Context, home config.Home) error {
	return m.runSystemctl(ctx, "enable", "--now", getUnitName(home))
}

func (m systemd) stop(ctx context.Context, home config.Home) error {
	if m.checkReady() != nil {
		return removeIfExists(filepath.Join(m.units, "default.target.wants", getUnitName(home)))
	}
	return m.runSystemctl(ctx, "disable", "--now", getUnitName(home))
}

func (m systemd) isStarting(ctx context.Context, home config.Home) bool {
	if m.checkReady() != nil {
		return false
	}
	out, _ := m.systemctl.Output(ctx, commandTimeout, "is-active", getUnitName(home))
	return strings.HasPrefix(string(out), "activ") // active, or activating between two tries
}

func formatUnitFile(home config.Home, l launchSpec) string {
	words := []string{quoteUnitWord(l.args[0])} // no variable is expanded in the program's path
	for _, arg := range l.args[1:] {
		words = append(words, quoteUnitWord(strings.ReplaceAll(arg, "$", "$$")))
	}
	var env strings.Builder
	for _, pair := range l.env {
		fmt.Fprintf(&env, "Environment=%s\n", quoteUnitWord(pair[0]+"="+pair[1]))
	}
	return fmt.Sprintf(`# Written by "berth gateway install" and "start". Keep your own changes in "systemctl --user edit".
[Unit]
Description=Berth gateway of profile %s
# The gateway backs off by itself, so systemd need never give up on it.
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart=%s
%sRestart=always
RestartSec=1
RestartPreventExitStatus=%d
# Sandboxes and workers that the gateway started outlive it.
KillMode=process
OOMPolicy=continue
TimeoutStopSec=%.0f

[Install]
WantedBy=default.target
`, home.Profile, strings.Join(words, " "), env.String(), gateway.ExitConfig, StopGrace.Seconds())
}

// quoteUnitWord quotes text as one word of a unit file, whose escapes are those of C.
func quoteUnitWord(text string) string {
	if strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/_-.:=") == "" {
		return text
	}
	return strconv.Quote(strings.ReplaceAll(text, "%", "%%"))
}
