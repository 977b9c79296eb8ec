package ssh

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/remote"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/subprocess"
)

// Destination is an account on a host, and how to log in. Empty fields are left
// to the client's own configuration.
type Destination struct {
	Host string `json:"host"`
	User string `json:"user,omitempty"`
	Port int    `json:"port,omitempty"`
	// Key is a private key's file, and Config one to read in place of ~/.ssh/config.
	Key    string `json:"key,omitempty"`
	Config string `json:"config,omitempty"`
}

// fixedOptions share one connection, never prompt, and forward nothing from this machine.
var fixedOptions = []string{
	"BatchMode=yes", "ControlMaster=auto", "ControlPersist=300", "ServerAliveInterval=15", "ServerAliveCountMax=3",
	"ForwardAgent=no", "ForwardX11=no", "ClearAllForwardings=yes", "RemoteCommand=none", "LogLevel=ERROR",
}

// Shell returns a way to run scripts there through the system's client.
func (d Destination) Shell(ctx context.Context) (remote.Shell, error) {
	path, err := exec.LookPath("ssh")
	if err != nil {
		return nil, fmt.Errorf("%w: ssh is not on the PATH; install OpenSSH's client", backend.ErrUnavailable)
	}
	socket, err := d.ensureControlPath()
	if err != nil {
		return nil, err
	}
	// A jump host's client gets none of the options, so it too must be kept from asking.
	tool := subprocess.Command{
		Path: path, Args: []string{"-T", "-S", strings.ReplaceAll(socket, "%", "%%")}, Env: []string{"SSH_ASKPASS_REQUIRE=never"},
		Dir: d.getWorkingDir(),
	}
	for _, option := range fixedOptions {
		tool.Args = append(tool.Args, "-o", option)
	}
	for _, flag := range [][2]string{{"-l", d.User}, {"-p", strings.TrimPrefix(strconv.Itoa(d.Port), "0")}, {"-i", d.Key}, {"-F", d.Config}} {
		if flag[1] != "" {
			tool.Args = append(tool.Args, flag[:]...)
		}
	}
	// Querying the user's ssh configuration is slow, so only a new connection does it.
	var own []byte
	if conn, err := backend.DialUnix(socket); err == nil {
		_ = conn.Close()
	} else if own, err = tool.Output(ctx, 30*time.Second, "-G", "--", d.Host); err != nil {
		return nil, d.ClassifyError(err)
	}
	if !strings.Contains(string(own), "\nstricthostkeychecking true\n") {
		tool.Args = append(tool.Args, "-o", "StrictHostKeyChecking=accept-new")
	}
	if strings.Contains(string(own), "\nconnecttimeout none\n") {
		tool.Args = append(tool.Args, "-o", "ConnectTimeout=4")
	}
	tool.Args = append(tool.Args, "--", d.Host)
	return remote.CommandShell{Command: tool, Login: true}, nil
}

// getWorkingDir returns where the client runs, and so where a relative path in Config starts. It is not
// the caller's directory, which the process of the shared connection would keep from being unmounted.
func (d Destination) getWorkingDir() string {
	if _, err := os.Stat(d.Config); err != nil { // the client reports a missing one
		return "/"
	}
	return filepath.Dir(d.Config)
}

// ensureControlPath is the socket of the shared connection. Its address must fit in
// about 100 bytes, which one in the state root may not.
func (d Destination) ensureControlPath() (string, error) {
	base := os.TempDir()
	if len(base) > 50 || !filepath.IsAbs(base) {
		base = "/tmp"
	}
	dir := filepath.Join(base, "berth-"+strconv.Itoa(os.Getuid()))
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	var st syscall.Stat_t
	if err := syscall.Lstat(dir, &st); err != nil || int(st.Uid) != os.Getuid() || st.Mode&(syscall.S_IFMT|0o077) != syscall.S_IFDIR {
		return "", fmt.Errorf("%s must be a directory of yours with mode 0700; remove it, or set TMPDIR", dir)
	}
	return filepath.Join(dir, fmt.Sprintf("%.7x", sha256.Sum256(fmt.Appendf(nil, "%#v", d)))), nil
}

// ClassifyError marks a failure of the client's own, as opposed to a script's, as backend.ErrUnavailable.
func (d Destination) ClassifyError(err error) error {
	var failure *subprocess.ExitError
	if !errors.As(err, &failure) || failure.ExitCode != 255 {
		return err
	}
	// The client's warning about a changed key fills a page.
	if _, file, changed := strings.Cut(failure.Message, " Offending "); changed {
		file, _, _ = strings.Cut(file, " remove with:")
		file, _, _ = strings.Cut(file, " Host key for")
		return fmt.Errorf("%w: the host key of %s has changed, so Berth will not connect; if that is expected, delete the old %s", backend.ErrUnavailable, d.Host, file)
	}
	return fmt.Errorf("%w: %w; check %s, and that `ssh %s` logs in without asking anything", backend.ErrUnavailable, err, config.KeySSHHost, d.Host)
}
