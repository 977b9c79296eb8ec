package guest

import (
	"errors"
	"net"
	"os"
)

// No backend on macOS runs calls as other users.

func setUserKeepingRoot(int) error { return errors.ErrUnsupported }

func withCapabilities(action func() error) error { return action() }

// getPeer returns the guest's own user, since no other may enter the socket's directory.
func getPeer(*net.UnixConn) (peer, error) { return peer{uid: os.Geteuid()}, nil }
