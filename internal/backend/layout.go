package backend

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/fstree"
)

// The directories below Sandbox.Dir. Where the guest is confined, it sees each
// under GuestRoot.
const (
	// BinDir holds the guest, and is read-only in the sandbox.
	BinDir = "bin"
	// RunDir holds the guest's socket.
	RunDir = "run"
	// StateDir is the guest's own.
	StateDir = "state"
)

// AuthorityFile holds a sandbox's certificate authority and its key, in its directory. The sandbox cannot see it, and no snapshot has it.
const AuthorityFile = "authority.pem"

// The directories below Sandbox.PersistentDir.
const (
	WorkspaceDir = "workspace"
	HomeDir      = "home"
)

// Paths in a confined sandbox.
const (
	GuestRoot    = "/.berth"
	GuestName    = "berth-guest"
	GuestPath    = GuestRoot + "/" + BinDir + "/" + GuestName
	GuestScratch = GuestRoot + "/tmp"
	// GuestSocket is in memory, so it works where mounts cannot hold sockets.
	GuestSocket = GuestScratch + "/" + SocketName
	SocketName  = "guest.sock"
)

// ServeArgs are the arguments of a confined guest.
func (s *Sandbox) ServeArgs() []string {
	args := []string{"serve", "--socket", GuestSocket, "--socket", GuestRoot + "/" + RunDir + "/" + SocketName,
		"--scratch", GuestScratch, "--state", GuestRoot + "/" + StateDir, "--cgroup", "/sys/fs/cgroup"}
	if s.Private {
		args = append(args, "--private")
	}
	return args
}

// HostDirs lists the directories that Remove deletes at a depth.
func (s *Sandbox) HostDirs(depth Depth) []string {
	dirs := []string{filepath.Join(s.Dir, BinDir), filepath.Join(s.Dir, RunDir)}
	if depth >= GuestState {
		dirs = append(dirs, filepath.Join(s.Dir, StateDir))
	}
	if depth >= PersistentFiles {
		dirs = append(dirs, filepath.Join(s.PersistentDir, WorkspaceDir), filepath.Join(s.PersistentDir, HomeDir))
	}
	return dirs
}

// SnapshotDirs lists the sandbox's directories on the host that a snapshot holds.
func (s *Sandbox) SnapshotDirs() []string {
	return s.HostDirs(PersistentFiles)[len(s.HostDirs(Instance)):]
}

// InstallGuest puts a guest binary in the sandbox's BinDir. Each sandbox has a
// link or copy of its own, so that clearing a cache breaks none.
func (s *Sandbox) InstallGuest(guest string) error {
	dir := filepath.Join(s.Dir, BinDir)
	path := filepath.Join(dir, GuestName)
	if err := fstree.MakeDir(dir); err != nil {
		return err
	}
	// The old one stays until the new one is whole, since a full disk may have no free space for that.
	link := path + ".new"
	_ = os.Remove(link)
	if info, err := os.Lstat(guest); err == nil && info.Mode() == 0o755 && os.Link(guest, link) == nil {
		defer func() { _ = os.Remove(link) }() // renaming a file onto itself leaves both names
		return os.Rename(link, path)
	}
	binary, err := os.ReadFile(guest)
	if installed, _ := os.ReadFile(path); err != nil || bytes.Equal(installed, binary) {
		return err
	}
	return renameio.WriteFile(path, binary, 0o755, renameio.IgnoreUmask(), renameio.WithTempDir(filepath.Dir(path)))
}

// DialSocket connects to the socket in the sandbox's RunDir.
func (s *Sandbox) DialSocket() (io.ReadWriteCloser, error) {
	return DialUnix(filepath.Join(s.Dir, RunDir, SocketName))
}

// WaitForSocket gives a guest that has just been started until timeout to listen, and reports whether it does.
func (s *Sandbox) WaitForSocket(ctx context.Context, timeout time.Duration) bool {
	polling := backoff.Policy{Initial: 200 * time.Microsecond, Max: 10 * time.Millisecond, Factor: 1.25, Timeout: timeout}
	return polling.WaitUntil(ctx, func() bool {
		conn, err := s.DialSocket()
		return err == nil && conn.Close() == nil
	})
}

func dialUnix(address string) (net.Conn, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: address})
	if err != nil {
		return nil, err
	}
	return conn, nil
}
