package guest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/wire"
)

// A user guest is a child of the sandbox's guest that serves one other user. It is the same program with the same services,
// starts as root and boots as its user. It has no socket: its only connection is to its parent, which forwards calls to it.

const (
	// userScratchDir holds each user guest's pipes. Only root can write to its ancestors.
	userScratchDir = "/run/berth-users"
	// parentDescriptor is a user guest's connection to its parent.
	parentDescriptor = 3
	// userBootTimeout bounds the start of a user guest.
	userBootTimeout = 30 * time.Second
	// The directories of a user in wire.UsersDir.
	userStateName = "state"
	userHomeName  = "home"
)

// userGuest is the parent's end of a user guest.
type userGuest struct {
	process *proc.Child
	conn    *wire.Conn
}

// userTemplate is what user guests start from. It is fixed before any command has run, so the sandbox's user cannot influence it.
type userTemplate struct {
	executable string
	owner      account
	// boot is the owner's request, with the complete environment and the resolved directories.
	boot wire.BootRequest
}

// formatDirName returns the name of the account's directories.
func (a account) formatDirName() string { return fmt.Sprintf("%d-%d", a.uid, a.gid) }

// buildBootRequest returns the request that boots the guest of user. It has nothing that makes a shell read the owner's files.
func (t userTemplate) buildBootRequest(user account) wire.BootRequest {
	request := wire.BootRequest{User: fmt.Sprintf("%d:%d", user.uid, user.gid), Home: user.home, Cwd: t.boot.Cwd, Bashrc: t.boot.Bashrc}
	if uid, _, err := getOwner(user.home); err != nil || uid != user.uid || user.home == t.boot.Home {
		request.Home = filepath.Join(wire.UsersDir, user.formatDirName(), userHomeName)
		request.Own = []string{request.Home}
	}
	for _, pair := range t.boot.Env {
		name, value, _ := strings.Cut(pair, "=")
		switch {
		case slices.Contains([]string{"HOME", "USER", "LOGNAME", "BASH_ENV", "ENV"}, name):
		case name == "PATH" && t.owner.uid != 0 && t.owner.uid != user.uid:
			request.Env = append(request.Env, "PATH="+removeOwnedDirs(value, t.owner.uid))
		default:
			request.Env = append(request.Env, pair)
		}
	}
	return request
}

// removeOwnedDirs returns searchPath without the entries in which uid could plant a program, such as the shell itself.
func removeOwnedDirs(searchPath string, uid int) string {
	entries := slices.DeleteFunc(filepath.SplitList(searchPath), func(entry string) bool {
		for dir := filepath.Clean(entry); filepath.IsAbs(dir) && dir != "/"; dir = filepath.Dir(dir) {
			var status syscall.Stat_t
			if syscall.Stat(dir, &status) == nil && (int(status.Uid) == uid || status.Mode&0o002 != 0) {
				return true
			}
		}
		return !filepath.IsAbs(entry)
	})
	// Root's tools are in the sbin directories, which the PATH of an unprivileged user may lack.
	for _, entry := range filepath.SplitList(defaultPath) {
		if !slices.Contains(entries, entry) && strings.HasSuffix(entry, "/sbin") {
			entries = append(entries, entry)
		}
	}
	return strings.Join(entries, ":")
}

// startUserGuest returns the booted guest of user.
func (s *server) startUserGuest(template *userTemplate, user account, variables []wire.Variable) (*userGuest, error) {
	guest, stderr, err := s.spawnUserGuest(template.executable, user)
	if err != nil {
		return nil, err
	}
	defer func() { _ = stderr.Close() }()
	ctx, cancel := context.WithTimeout(context.Background(), userBootTimeout)
	defer cancel()
	if _, err = wire.Hello.Call(ctx, guest.conn, wire.HelloRequest{Env: variables}); err == nil {
		_, err = wire.Boot.Call(ctx, guest.conn, template.buildBootRequest(user))
	}
	if err == nil {
		return guest, nil
	}
	if errors.Is(err, wire.ErrClosed) {
		message := make([]byte, 512)
		_ = stderr.SetReadDeadline(time.Now().Add(time.Second))
		length, _ := stderr.Read(message)
		firstLine, _, _ := strings.Cut(string(message[:length]), "\n")
		err = fmt.Errorf("its guest exited: %s", firstLine)
	}
	_ = guest.conn.Close()
	return nil, err
}

// spawnUserGuest starts the process as root, and also returns the pipe of its stderr.
func (s *server) spawnUserGuest(executable string, user account) (guest *userGuest, stderr *os.File, err error) {
	syscall.ForkLock.RLock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	childEnd := os.NewFile(uintptr(pair[1]), "parent")
	defer func() { _ = childEnd.Close() }()
	conn := wire.NewClient(openTransport(pair[0]))
	defer func() {
		if err != nil {
			_ = conn.Close()
		}
	}()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = null.Close() }()
	stderr, childStderr, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = childStderr.Close() }()
	guest = &userGuest{conn: conn}
	err = withCapabilities(func() (err error) {
		guest.process, err = s.procs.Start(proc.Spec{
			Path: executable,
			Args: []string{
				executable, "serve", "--user-guest", "--cgroup", s.Cgroup, "--scratch", filepath.Join(userScratchDir, user.formatDirName()),
				"--state", filepath.Join(wire.UsersDir, user.formatDirName(), userStateName),
			},
			Dir: "/", Files: []*os.File{null, childStderr, childStderr, childEnd}, Credential: &syscall.Credential{},
		})
		return err
	})
	if err != nil {
		return nil, nil, errors.Join(err, stderr.Close())
	}
	return guest, stderr, nil
}

// openTransport returns a pollable file for a socket. It is no *net.UnixConn, so neither end passes descriptors over it.
func openTransport(fd int) *os.File {
	_ = syscall.SetNonblock(fd, true) // cannot fail on an open descriptor
	return os.NewFile(uintptr(fd), "user guest")
}

// createUserDirs creates the directories of a user guest, below parents that stay root's.
func createUserDirs(options Options) error {
	if err := os.RemoveAll(options.Scratch); err != nil {
		return err
	}
	for _, dir := range []string{options.Scratch, options.State} {
		if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil { //nolint:gosec // every user must reach its own directory
			return err
		}
	}
	return os.MkdirAll(filepath.Join(filepath.Dir(options.State), userHomeName), 0o700)
}

// serveParent answers the calls of a user guest's parent, and stops the guest when the parent has gone.
func (s *server) serveParent(handlers func() wire.Handlers) {
	syscall.CloseOnExec(parentDescriptor)
	conn := wire.NewServer(openTransport(parentDescriptor), handlers)
	go func() {
		<-conn.Done()
		s.stop()
	}()
}
