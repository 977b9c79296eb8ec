package daytona

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/berth/berth/internal/backend/cloud"
	"github.com/berth/berth/internal/backend/remote"
	"github.com/berth/berth/internal/backend/ssh"
	"github.com/berth/berth/internal/filelock"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/subprocess"
)

// accessTTL is how long a token is valid. Daytona checks it only when a connection opens.
const accessTTL = 12 * time.Hour

// getSSHConfigPath returns an ssh configuration. The token is its user name, which on a
// command line would be visible to all users.
func getSSHConfigPath(m cloud.Machine) string { return filepath.Join(m.Dir, "daytona-ssh") }

func (service) removeAccessFile(m cloud.Machine) { _ = os.Remove(getSSHConfigPath(m)) }

// Shell implements cloud.Service.
func (s service) Shell(ctx context.Context, m cloud.Machine) (remote.Shell, error) {
	settings, err := s.ensureAccess(ctx, m)
	if err != nil {
		return nil, err
	}
	// A shared connection belongs to one token, and so to one sandbox.
	sh, err := ssh.Destination{Host: fmt.Sprintf("daytona-%.6x", sha256.Sum256(settings)), Config: getSSHConfigPath(m)}.Shell(ctx)
	token, _, _ := strings.Cut(strings.TrimPrefix(string(settings), "User "), "\n")
	return gateway{sh, token, func() { s.removeAccessFile(m) }}, err
}

// ensureAccess asks for a token only if there is none, since a new one revokes the last.
func (s service) ensureAccess(ctx context.Context, m cloud.Machine) ([]byte, error) {
	if err := fstree.MakeDir(m.Dir); err != nil {
		return nil, err
	}
	unlock, err := filelock.LockDir(ctx, m.Dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if info, err := os.Stat(getSSHConfigPath(m)); err == nil && time.Since(info.ModTime()) < accessTTL-time.Hour {
		return os.ReadFile(getSSHConfigPath(m))
	}
	api, err := s.selectPlatform(m)
	if err != nil {
		return nil, err
	}
	granted, err := api.grantLogin(ctx, m, accessTTL)
	if err != nil {
		return nil, err
	}
	settings, err := granted.formatSSHConfig(filepath.Join(s.Config.Root, "daytona_known_hosts"))
	if err != nil {
		return nil, err
	}
	return settings, renameio.WriteFile(getSSHConfigPath(m), settings, 0o600, renameio.WithTempDir(m.Dir))
}

// login is access to the SSH gateway. user holds the token.
type login struct{ user, host, port string }

// formatSSHConfig rejects any value that ssh could read as more than one word.
func (l login) formatSSHConfig(knownHosts string) ([]byte, error) {
	const allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_.:"
	for _, word := range append(strings.SplitN(l.user, "#", 2), l.host, l.port) {
		if word == "" || strings.Trim(word, allowed) != "" {
			return nil, errors.New("daytona granted SSH access in an unrecognized format")
		}
	}
	knownHosts = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%").Replace(knownHosts)
	return fmt.Appendf(nil, "User %s\nHostName %s\nPort %s\nUserKnownHostsFile \"%s\"\nPubkeyAuthentication no\nConnectTimeout 20\n",
		l.user, l.host, l.port, knownHosts), nil
}

// waitForSSH covers the seconds by which the SSH server of a version 2 sandbox may start after its status is running.
func (s service) waitForSSH(ctx context.Context, m cloud.Machine) error {
	const timeout = 30 * time.Second
	var lastErr error
	err := pollUntil(ctx, timeout, func() (bool, error) {
		shell, err := s.Shell(ctx, m)
		if err != nil {
			return false, err
		}
		lastErr = shell.Run(ctx, "true", nil, nil)
		return lastErr == nil, nil
	})
	if errors.Is(err, errTimeout) {
		return lastErr
	}
	return err
}

// gateway is a Shell through Daytona's SSH gateway, which often loses a command's
// exit status and its stderr. So a script's output ends with both.
type gateway struct {
	remote.Shell
	token string
	// invalidateLogin is called when the gateway did not run a script, as it does not for a revoked token.
	invalidateLogin func()
}

func (g gateway) Run(ctx context.Context, script string, stdin io.Reader, stdout io.Writer) error {
	mark := rand.Text()
	out := &trailerWriter{out: cmp.Or(stdout, io.Discard), marker: []byte("\x01" + mark)}
	err := g.Shell.Run(ctx, fmt.Sprintf(`{ said=$(sh -c %s 2>&1 >&3 3>&-); code=$?; } 3>&1; printf '\001%%s %%s %%.900s' %s $code "$said"`,
		shellword.Quote(script), mark), stdin, out)
	words := strings.Fields(string(out.pending))
	if !out.ended || len(words) == 0 {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		g.invalidateLogin()
		return fmt.Errorf("daytona's SSH gateway did not finish a command: %w", g.redactToken(cmp.Or(err, io.ErrUnexpectedEOF)))
	}
	if code, _ := strconv.Atoi(words[0]); words[0] != "0" {
		return &subprocess.ExitError{Program: "daytona", ExitCode: code, Message: strings.Join(words[1:], " ")}
	}
	return nil
}

// redactToken keeps the token out of ssh's messages, which name the user.
func (g gateway) redactToken(err error) error {
	if failure := (*subprocess.ExitError)(nil); errors.As(err, &failure) {
		message := strings.ReplaceAll(failure.Message, g.token, "TOKEN")
		return &subprocess.ExitError{Program: failure.Program, ExitCode: failure.ExitCode, Message: message}
	}
	return err
}

func (g gateway) Pipe(script string) (io.ReadWriteCloser, error) {
	pipe, err := g.Shell.Pipe(script)
	return redactingConn{pipe, g}, err
}

type redactingConn struct {
	io.ReadWriteCloser
	gateway gateway
}

func (c redactingConn) Read(p []byte) (int, error) {
	n, err := c.ReadWriteCloser.Read(p)
	return n, c.gateway.redactToken(err)
}

// trailerWriter passes on at once what comes before mark, and holds what follows it.
type trailerWriter struct {
	out     io.Writer
	marker  []byte
	pending []byte
	ended   bool
}

func (t *trailerWriter) Write(p []byte) (int, error) {
	if t.ended {
		t.pending = append(t.pending, p[:min(len(p), max(0, 1024-len(t.pending)))]...)
		return len(p), nil
	}
	var before []byte
	if before, t.pending, t.ended = bytes.Cut(append(t.pending, p...), t.marker); !t.ended {
		// Only the mark's first byte is \x01, so no earlier one can start it.
		if at := bytes.LastIndexByte(before, t.marker[0]); at >= 0 && bytes.HasPrefix(t.marker, before[at:]) {
			before, t.pending = before[:at], before[at:]
		}
	}
	if len(before) == 0 {
		return len(p), nil
	}
	_, err := t.out.Write(before)
	return len(p), err
}
