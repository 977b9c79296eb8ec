package wire

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
)

// chdirMu guards the working directory, which ListenUnix changes.
var chdirMu sync.Mutex

// ListenUnix replaces path with a listening socket, which Close does not unlink.
//
// It binds by a relative name, because a socket's address is limited to about 100 bytes.
// So it is only for a process whose working directory is the root, and which uses no relative path meanwhile.
func ListenUnix(path string) (*net.UnixListener, error) {
	chdirMu.Lock()
	defer chdirMu.Unlock()
	if err := os.Chdir(filepath.Dir(path)); err != nil {
		return nil, err
	}
	defer func() { _ = os.Chdir("/") }()
	_ = os.RemoveAll(path) // binding reports what is left
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Base(path)})
	if err != nil {
		return nil, fmt.Errorf("listen in %s: %w", filepath.Dir(path), err)
	}
	listener.SetUnlinkOnClose(false)
	return listener, nil
}
