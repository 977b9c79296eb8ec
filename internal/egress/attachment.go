package egress

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/berth/berth/internal/wire"
)

// noticeTimeout is how long a refusal waits for the guest to acknowledge its notice.
const noticeTimeout = 2 * time.Second

// attachment is the proxy's end of a sandbox's redirect.
type attachment struct {
	wire.Attachment
	proxy     *Proxy
	addresses *addressTable
	// sendNotice returns once the guest has the notice.
	sendNotice func(notice string)
}

// reportRefusal records err and sends its notice, if it is a refusal.
func (a *attachment) reportRefusal(err error) {
	if refusal := a.proxy.reportRefusal(err); refusal != nil {
		a.sendNotice(replaceUnprintable(refusal.Error()))
	}
}

// serveAttachment serves the sockets in files until conn is closed. The sandbox is not trusted to have sent the right ones.
func (l *clientListener) serveAttachment(conn net.Conn, message []byte, files []*os.File) {
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	notices := &noticeSender{conn: conn, acknowledgements: make(chan struct{}, 1)}
	a := &attachment{proxy: l.proxy, sendNotice: notices.send}
	if json.Unmarshal(message, &a.Attachment) != nil {
		return
	}
	var err error
	if a.addresses, err = newAddressTable(files[wire.AddressTableIndex]); err != nil {
		return
	}
	redirectListener, err := adoptListener(files[wire.RedirectListenerIndex])
	if err != nil {
		return
	}
	defer func() { _ = redirectListener.Close() }()
	dnsListener, err := adoptListener(files[wire.DNSListenerIndex])
	if err != nil {
		return
	}
	defer func() { _ = dnsListener.Close() }()
	dnsSocket, err := adoptConn[*net.UDPConn](files[wire.DNSSocketIndex])
	if err != nil {
		return
	}
	defer func() { _ = dnsSocket.Close() }()
	injector, err := adoptConn[*net.IPConn](files[wire.InjectorIndex])
	if err != nil {
		return
	}
	defer func() { _ = injector.Close() }()

	names := &resolver{attachment: a}
	go names.serveUDP(ctx, dnsSocket)
	go names.serveTCP(ctx, dnsListener)
	connections := &redirector{attachment: a, injector: injector, slots: l.slots, handshakes: map[flow]*handshake{}}
	go connections.receiveSYNs(ctx, files[wire.SYNLogIndex])
	go connections.acceptClients(redirectListener)
	notices.receiveAcknowledgements()
}

// noticeSender sends notices on the connection of an attachment.
type noticeSender struct {
	conn             net.Conn
	acknowledgements chan struct{}
	mu               sync.Mutex
}

func (n *noticeSender) send(notice string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	select {
	case <-n.acknowledgements: // that of a notice which timed out
	default:
	}
	_ = n.conn.SetWriteDeadline(time.Now().Add(noticeTimeout))
	if _, err := io.WriteString(n.conn, notice+"\n"); err != nil {
		return
	}
	select {
	case <-n.acknowledgements:
	case <-time.After(noticeTimeout):
	}
}

// receiveAcknowledgements returns when the connection ends.
func (n *noticeSender) receiveAcknowledgements() {
	for buffer := make([]byte, 1); ; {
		if _, err := n.conn.Read(buffer); err != nil {
			return
		}
		select {
		case n.acknowledgements <- struct{}{}:
		default:
		}
	}
}
