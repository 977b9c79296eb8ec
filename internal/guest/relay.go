package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/berth/berth/internal/backoff"
)

// guestSocketName tells the guest's own socket from one that it listens on for a caller, which takes no stdioOffer.
const guestSocketName = "guest.sock"

// RunRelay joins this process's stdin and stdout to a guest's socket. It is the
// transport where the host cannot connect to that socket.
func RunRelay(socket string) error {
	conn, err := dialGuest(socket)
	if err != nil {
		return err
	}
	if filepath.Base(socket) == guestSocketName && canOfferStdio() {
		if offerStdio(conn) {
			return nil
		}
		_ = conn.Close()
		if conn, err = dialGuest(socket); err != nil {
			return err
		}
		if err := errors.Join(syscall.SetNonblock(syscall.Stdin, false), syscall.SetNonblock(syscall.Stdout, false)); err != nil {
			return fmt.Errorf("restore the mode of stdin and stdout: %w", err)
		}
	}
	done := make(chan error, 2)
	copyStream := func(to io.Writer, from io.Reader) {
		_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 128<<10))
		done <- err
	}
	go copyStream(conn, os.Stdin)
	go copyStream(os.Stdout, conn)
	return <-done
}

// dialGuest allows for a guest that has been started and is not yet listening.
func dialGuest(socket string) (conn *net.UnixConn, err error) {
	policy := backoff.Policy{Initial: time.Millisecond, Max: time.Second, Timeout: 2 * time.Second}
	for range policy.Attempts(context.Background()) {
		if err = os.Chdir(filepath.Dir(socket)); err == nil {
			if conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: filepath.Base(socket)}); err == nil {
				return conn, nil
			}
		}
	}
	return nil, fmt.Errorf("the guest is not listening: %w", err)
}
