package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/guest/inherit"
	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/archive"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

var errAlreadyBooted = wire.Errorf(wire.Conflict, "the sandbox is already in use")

func (s *server) seedDirectories(_ context.Context, req wire.SeedRequest, stream *wire.Stream) (wire.None, error) {
	s.booting.Lock()
	defer s.booting.Unlock()
	if s.booted.Load() != nil {
		return wire.None{}, errAlreadyBooted
	}
	return wire.None{}, unpackSeed(req.Dir, stream)
}

// unpackSeed extracts the archive source into dir, and replaces nothing.
func unpackSeed(dir string, source io.Reader) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	mounts := listMountsBelow(dir)
	isMounted := func(name string) bool { return fstree.IsWithinAny(filepath.Join(dir, name), mounts) }
	return archive.Unpack(root, source, archive.Options{
		Top: ".", KeepExisting: true, Owners: os.Getuid() == 0, FIFOs: true, Skip: isMounted, BufferSize: seedBufferSize,
	})
}

// boot does what needs root, then makes the guest the sandbox's user. So no call can do
// more than a command could, unless the host makes it as another user.
func (s *server) boot(ctx context.Context, req wire.BootRequest, stream *wire.Stream) (wire.None, error) {
	s.booting.Lock()
	defer s.booting.Unlock()
	if s.booted.Load() != nil {
		return wire.None{}, nil
	}
	home := cmp.Or(req.Home, os.Getenv("HOME"), "/")
	user, err := findUser(req)
	if err != nil {
		return wire.None{}, err
	}
	if user.name == "" && user.uid != 0 && os.Getuid() == 0 && !s.IsUserGuest && user.addToPasswd("/etc/passwd", home) == nil {
		user.name = "berth"
	}
	cwd := cmp.Or(req.Cwd, home)
	inheritedEnv, err := inherit.Apply(req.Inherited, s.Scratch)
	if err != nil {
		return wire.None{}, err
	}
	env := mergeEnv([]string{"PATH=" + defaultPath, "LANG=C.UTF-8"}, os.Environ(), []string{"HOME=" + home}, user.buildEnv(), req.Env)
	if req.OtherUsers && os.Getuid() == 0 && s.users.template == nil {
		executable, err := os.Executable()
		if err != nil {
			return wire.None{}, err
		}
		ownerRequest := wire.BootRequest{Home: home, Cwd: cwd, Env: env, Bashrc: req.Bashrc}
		s.users.template = &userTemplate{executable: executable, owner: user, boot: ownerRequest}
	}
	if mayShellNeedDirs(req.SeededDirs, slices.Concat(env, s.vars.Current().List())) {
		if err := seedFromImage(req.SeededDirs); err != nil {
			return wire.None{}, err
		}
		req.SeededDirs = nil
	}
	prepareUser := sync.OnceValue(func() error { return s.prepareUser(req, stream, user, cwd) })
	// Unless the user changes or an entrypoint needs the files, they are written while the shell loads.
	if user.uid != os.Getuid() || user.gid != os.Getgid() || len(req.Entrypoint) > 0 {
		if err := prepareUser(); err != nil {
			return wire.None{}, err
		}
	}
	if s.IsUserGuest && os.Getuid() != user.uid { // the kernel's filter has only reported success
		return wire.None{}, wire.Errorf(wire.Unsupported, "the sandbox has a single user id; `berth doctor` says how to get more")
	}

	proxyEnv, err := s.proxy.Start(req.Proxy)
	if err != nil {
		return wire.None{}, err
	}
	s.bootEnv = slices.Concat(proxyEnv, inheritedEnv)
	s.vars.SetFixed(s.bootEnv)
	s.trustsAuthority.Store(req.Inherited.Trust != nil && req.Inherited.Trust.HasAuthority)
	if hasPrivilegedPeer(stream.Conn()) {
		s.users.setFixedVariables(s.bootEnv)
	}
	if len(req.Entrypoint) > 0 {
		if env, err = s.runEntrypoint(ctx, req.Entrypoint, env, cwd); err != nil {
			return wire.None{}, err
		}
	}
	booted := s.trackUsage(trimMemoryWhenIdle(s.newServices(req, user, env, cwd)))
	switch {
	case s.hasJobServices(): // a shell would compete with them in each of many forks, and could get a PID that their stale files name
	case req.ExpectedShell != nil:
		booted.shells.Start(s.ctx, *req.ExpectedShell, prepareUser)
	default:
		booted.shells.Preload()
	}
	if err := prepareUser(); err != nil {
		booted.shells.Abort()
		return wire.None{}, err
	}
	s.startJobServices(booted)
	s.booted.Store(booted)
	time.AfterFunc(startupDuration, func() {
		proc.ReserveThreads()     // unless a command has
		wire.ReleaseBufferPages() // they held the host's certificate authorities
		releaseBinaryPages()
	})
	return wire.None{}, nil
}

// prepareUser creates the files that user starts with, and makes the guest that user.
func (s *server) prepareUser(req wire.BootRequest, certificates io.Reader, user account, cwd string) error {
	if err := seedFromImage(req.SeededDirs); err != nil {
		return err
	}
	for _, dir := range req.VolumeDirs {
		_ = os.MkdirAll(dir, 0o755) //nolint:gosec // as in an engine; the sandbox may have replaced it with a file, and must still start
	}
	if err := inherit.WriteCertificates(req.Inherited.Trust, certificates, s.Scratch); err != nil {
		return err
	}
	s.systemTrust.install(req.Inherited.Trust, s.Scratch)
	ownedDirs := slices.Concat(req.Own, []string{s.Scratch, s.State})
	if _, err := os.Stat(cwd); errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(cwd, 0o755); err != nil { //nolint:gosec // other users pass through
			return fmt.Errorf("terminal.cwd: %w", err)
		}
		ownedDirs = append(ownedDirs, cwd)
	}
	linkProject(req.ProjectLink)
	return user.dropPrivileges(ownedDirs, s.users.template != nil)
}

// mergeEnv joins lists of NAME=value. The last value of a name wins.
func mergeEnv(lists ...[]string) []string {
	var env []string
	for _, pair := range slices.Concat(lists...) {
		name, _, _ := strings.Cut(pair, "=")
		env = append(slices.DeleteFunc(env, func(old string) bool { return strings.HasPrefix(old, name+"=") }), pair)
	}
	return env
}

// listMountsBelow lists the mount points inside dir. They hold the user's own
// files, which the guest must not seed or take over.
func listMountsBelow(dir string) []string {
	// Reading mountinfo takes a millisecond in a native sandbox.
	if isEmptyDir(dir) {
		return nil
	}
	table, _ := os.ReadFile("/proc/self/mountinfo")
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var mounts []string
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > 4 && strings.HasPrefix(unescape.Replace(fields[4]), dir+"/") {
			mounts = append(mounts, unescape.Replace(fields[4]))
		}
	}
	return mounts
}

func isEmptyDir(path string) bool {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer func() { _ = dir.Close() }()
	_, err = dir.Readdirnames(1)
	return errors.Is(err, io.EOF)
}
