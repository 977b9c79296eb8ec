package guest

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/rename"
	"github.com/berth/berth/internal/wire"
)

// listenerSet is the guest's sockets and directories. Commands run as the guest's
// own user, so they can delete these or lock the guest out of them.
type listenerSet struct {
	dirs     []string
	handlers func() wire.Handlers

	mu     sync.Mutex
	byPath map[string]*net.UnixListener
}

// start listens on the first of the sockets, and on those others that it can.
func (s *listenerSet) start(o Options, handlers func() wire.Handlers) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dirs = []string{o.Scratch, o.State}
	s.handlers = handlers
	s.byPath = map[string]*net.UnixListener{}
	for i, path := range o.Sockets {
		if err := s.listenOn(path); err != nil && i == 0 {
			return err
		}
	}
	return nil
}

// listenOn listens on a path, in place of any earlier socket.
func (s *listenerSet) listenOn(path string) error {
	listener, err := listenUnix(path)
	if err != nil {
		return err
	}
	if old := s.byPath[path]; old != nil {
		_ = old.Close()
	}
	s.byPath[path] = listener
	go acceptLoop(listener, s.handlers)
	return nil
}

// repair recreates the sockets and directories that a command has deleted or made inaccessible. It is cheap enough for every call.
func (s *listenerSet) repair() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.byPath) == 0 {
		return
	}
	for _, dir := range s.dirs {
		if unix.Access(dir, unix.R_OK|unix.W_OK|unix.X_OK) != nil {
			ensureDirAccess(dir)
		}
	}
	for path := range s.byPath {
		if unix.Access(path, unix.W_OK) != nil {
			ensureDirAccess(filepath.Dir(path))
			_ = s.listenOn(path) // or the next call retries
		}
	}
}

// ensureDirAccess recreates a directory, unless its parent is missing too, and gives its owner full access.
func ensureDirAccess(dir string) {
	if info, err := os.Stat(dir); err != nil {
		_ = os.Mkdir(dir, 0o700)
	} else if info.Mode().Perm()&0o700 != 0o700 {
		_ = os.Chmod(dir, info.Mode()|0o700)
	}
}

func (s *listenerSet) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for path, listener := range s.byPath {
		_ = listener.Close()
		_ = os.Remove(path)
	}
	clear(s.byPath)
}

// listenUnix replaces path with a socket, which appears there only once anyone can connect to it. Its directory decides who may.
func listenUnix(path string) (*net.UnixListener, error) {
	tempPath := filepath.Join(filepath.Dir(path), "binding")
	listener, err := wire.ListenUnix(tempPath)
	if err != nil {
		return nil, err
	}
	_ = os.RemoveAll(path)
	return listener, errors.Join(os.Chmod(tempPath, 0o666), rename.File(tempPath, path))
}

func acceptLoop(listener net.Listener, handlers func() wire.Handlers) {
	for {
		conn, err := wire.Accept(listener)
		if err != nil {
			return
		}
		go serveConnection(conn, handlers)
	}
}
