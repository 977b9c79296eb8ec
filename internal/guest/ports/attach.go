package ports

import (
	"bufio"
	"context"
	"encoding/json"
	"net"
	"strings"
	"time"

	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/wire"
)

// maintainAttachment hands the redirect's sockets to the proxy, and again to each successor of one that is killed.
// Packets wait in the sockets meanwhile.
func (r *Relay) maintainAttachment(socket, hostName string) {
	message, _ := json.Marshal(wire.Attachment{HostName: hostName, IsRouted: r.Network.IsRouted, Gateways: r.Network.Gateways})
	retry := backoff.Policy{Initial: 20 * time.Millisecond, Max: 500 * time.Millisecond}
	for {
		for range retry.Attempts(context.Background()) {
			if conn, err := dialProxy(socket); err == nil {
				r.serveAttachment(conn, message)
				break
			}
		}
		time.Sleep(retry.Initial)
	}
}

// serveAttachment sends the attachment, and receives notices until the proxy exits.
func (r *Relay) serveAttachment(conn *net.UnixConn, message []byte) {
	defer func() { _ = conn.Close() }()
	if wire.SendDescriptors(conn, message, r.Network.Descriptors...) != nil {
		return
	}
	reader := bufio.NewReaderSize(conn, 64)
	for {
		line, err := reader.ReadString('\n')
		if err != nil {
			return
		}
		r.addNotice(strings.TrimSuffix(line, "\n"))
		_, _ = conn.Write([]byte{0}) // the next read reports a failure
	}
}

func dialProxy(socket string) (*net.UnixConn, error) {
	return net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
}

// passClient gives the proxy client's descriptor, so that the guest copies nothing, and waits for the notice.
// It reports false if the kernel does not pass descriptors to the host, as gVisor does not.
func (r *Relay) passClient(client *net.TCPConn, proxy *net.UnixConn) bool {
	raw, err := client.SyscallConn()
	if err != nil {
		return false
	}
	var sendErr error
	err = raw.Control(func(descriptor uintptr) { sendErr = wire.SendDescriptors(proxy, []byte{0}, int(descriptor)) })
	if err != nil || sendErr != nil {
		return false
	}
	_ = client.Close()
	if line, err := bufio.NewReaderSize(proxy, 64).ReadString('\n'); err == nil {
		r.addNotice(strings.TrimSuffix(line, "\n"))
	}
	return true
}
