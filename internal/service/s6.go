package service

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/subprocess"
)

const (
	// ScanDir is where s6-svscan finds the services of Berth's image.
	ScanDir = "/run/service"
	// GatewayPrefix and a profile's name are the name of its service.
	GatewayPrefix = "gateway-"
	// servedName is a link, in the scan directory, to the state root.
	servedName = ".home"
)

// Tree is an s6 scan directory. The whole of it belongs to the runtime user, so
// adding and controlling services takes no privilege.
type Tree struct{ Dir string }

// MarkAsManager marks the tree as the manager of a state root.
func (t Tree) MarkAsManager(root string) error {
	return os.Symlink(root, filepath.Join(t.Dir, servedName))
}

// ManagesRoot reports whether the tree manages a state root.
func (t Tree) ManagesRoot(root string) bool {
	served, err := os.Readlink(filepath.Join(t.Dir, servedName))
	return err == nil && served == root
}

// WriteServiceDir writes a service's directory, for s6-svscan to find at its next scan. Its
// scripts are links to this program, which knows from the directory what to do.
func (t Tree) WriteServiceDir(name string, up bool) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	tempPath, err := os.MkdirTemp(t.Dir, ".draft-") // s6 ignores a name that starts with a dot
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(tempPath) }()
	in := func(name string) string { return filepath.Join(tempPath, name) }
	err = errors.Join(
		os.Mkdir(in("log"), 0o700), os.Symlink(self, in("run")), os.Symlink(self, in("finish")), os.Symlink(self, in("log/run")),
		os.WriteFile(in("timeout-kill"), []byte(strconv.FormatInt(StopGrace.Milliseconds(), 10)), 0o600),
	)
	if err == nil && !up {
		err = os.WriteFile(in("down"), nil, 0o600)
	}
	if err == nil {
		err = os.Rename(tempPath, filepath.Join(t.Dir, name))
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// Scan has s6 take up new services, and waits until the named ones can be
// controlled. It does not ask s6 to drop those that are gone: s6-svscan, if it
// reads that request together with a SIGTERM, stops no other service and never ends.
func (t Tree) Scan(ctx context.Context, names ...string) error {
	err := runS6(ctx, "s6-svscanctl", "-a", t.Dir)
	for i := 0; i < len(names) && err == nil; i++ {
		dir := filepath.Join(t.Dir, names[i])
		err = waitUntil(ctx, commandTimeout, "s6 to supervise "+dir, func() bool { return isSupervised(ctx, dir) })
	}
	return err
}

func runS6(ctx context.Context, tool string, args ...string) error {
	_, err := subprocess.Command{Path: tool}.Output(ctx, commandTimeout, args...)
	return err
}

// isSupervised asks s6-svstat, since s6-svok says yes before there is a status to read.
func isSupervised(ctx context.Context, dir string) bool { return runS6(ctx, "s6-svstat", dir) == nil }

type s6Manager struct{ Tree }

func (s6Manager) getName() string { return S6 }

func (s6Manager) checkReady() error { return nil }

func (m s6Manager) getServicePath(home config.Home) string {
	return filepath.Join(m.Dir, GatewayPrefix+home.Profile)
}

func (m s6Manager) install(ctx context.Context, home config.Home) error {
	if err := m.WriteServiceDir(GatewayPrefix+home.Profile, false); err != nil {
		return err
	}
	return m.Scan(ctx, GatewayPrefix+home.Profile)
}

func (m s6Manager) uninstall(ctx context.Context, home config.Home) error {
	trashDir, err := os.MkdirTemp(m.Dir, ".gone-")
	if err != nil {
		return err
	}
	dir := filepath.Join(trashDir, "service")
	if err = os.Rename(m.getServicePath(home), dir); err == nil {
		err = runS6(ctx, "s6-svscanctl", "-an", m.Dir)
	}
	if err == nil { // the logger must be gone before its files are moved or deleted
		err = waitUntil(ctx, commandTimeout, "s6 to stop supervising the gateway", func() bool {
			return !isSupervised(ctx, dir) && !isSupervised(ctx, filepath.Join(dir, "log"))
		})
	}
	return errors.Join(err, os.RemoveAll(trashDir))
}

func (m s6Manager) start(ctx context.Context, home config.Home) error {
	dir := m.getServicePath(home)
	err := removeIfExists(filepath.Join(dir, "down"))
	if err == nil {
		err = runS6(ctx, "s6-svc", "-u", "-wu", dir)
	}
	return err
}

func (m s6Manager) stop(ctx context.Context, home config.Home) error {
	dir := m.getServicePath(home)
	if err := os.WriteFile(filepath.Join(dir, "down"), nil, 0o600); err != nil {
		return fmt.Errorf("stop the gateway: %w", err)
	}
	return runS6(ctx, "s6-svc", "-d", "-wD", dir)
}

func (m s6Manager) isStarting(ctx context.Context, home config.Home) bool {
	out, _ := subprocess.Command{Path: "s6-svstat"}.Output(ctx, commandTimeout, "-o", "up,wantedup", m.getServicePath(home))
	return strings.Contains(string(out), "true")
}
