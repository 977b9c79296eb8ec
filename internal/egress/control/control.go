// Package control is the protocol by which a client on the host hands a sandbox to
// the egress program, and updates it. No sandbox can reach its sockets.
package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// Timeout bounds one exchange.
const Timeout = 10 * time.Second

// Settings say what one sandbox may reach, and how.
type Settings struct {
	Rules
	Remedy policy.Remedy `json:"remedy,omitzero"`
	// AuditLog is the path of the sandbox's audit record.
	AuditLog string `json:"audit_log"`
	// ProxyVariables are the host's own http_proxy, https_proxy, all_proxy and no_proxy.
	ProxyVariables map[string]string `json:"proxy_variables,omitempty"`
	// Secrets are masked in host names.
	Secrets secret.Set `json:"secrets,omitempty"`
	// Values are those of the injected secrets, by name.
	Values map[string]Value `json:"values,omitempty"`
}

// Update changes a registered sandbox.
type Update struct {
	// Secrets are added to those that are masked.
	Secrets secret.Set `json:"secrets,omitempty"`
	// Rules, if set, replace the sandbox's.
	Rules *Rules `json:"rules,omitempty"`
	// Values replace those of the injected secrets that they name.
	Values map[string]Value `json:"values,omitempty"`
}

// Descriptors are the files that the egress program holds while it serves a sandbox.
type Descriptors struct {
	// ProxyListener accepts the sandbox's connections, and UpdateListener accepts each Update.
	ProxyListener, UpdateListener *os.File
	// Lock shows other processes that the sandbox is served.
	Lock *os.File
	// Liveness is a connection to the guest that carries nothing, and ends when the guest does.
	Liveness *os.File
}

func (d *Descriptors) listFields() []**os.File {
	return []**os.File{&d.ProxyListener, &d.UpdateListener, &d.Lock, &d.Liveness}
}

// Close closes the files that are set.
func (d *Descriptors) Close() {
	for _, field := range d.listFields() {
		_ = (*field).Close() // a nil file only returns an error
	}
}

// SendRegistration hands a sandbox to the egress program at the other end of conn.
func SendRegistration(conn *net.UnixConn, descriptors Descriptors, settings Settings) error {
	var numbers []int
	for _, field := range descriptors.listFields() {
		numbers = append(numbers, int((*field).Fd()))
	}
	if _, _, err := conn.WriteMsgUnix([]byte{0}, unix.UnixRights(numbers...), nil); err != nil {
		return fmt.Errorf("send descriptors: %w", err)
	}
	return Send(conn, settings)
}

// ReceiveRegistration is the other side of SendRegistration. The caller must close
// descriptors, also after an error.
func ReceiveRegistration(conn *net.UnixConn) (descriptors Descriptors, settings Settings, err error) {
	fields := descriptors.listFields()
	_, files, err := ReceiveFiles(conn, make([]byte, 1), len(fields))
	if err != nil {
		return descriptors, settings, fmt.Errorf("receive descriptors: %w", err)
	}
	for i, file := range files {
		*fields[i] = file
	}
	if len(files) != len(fields) {
		return descriptors, settings, fmt.Errorf("received %d descriptors, expected %d", len(files), len(fields))
	}
	err = Receive(conn, &settings)
	return descriptors, settings, err
}

// ReceiveFiles reads from conn once, into message, with a buffer for expectedCount descriptors.
func ReceiveFiles(conn *net.UnixConn, message []byte, expectedCount int) (length int, files []*os.File, err error) {
	const descriptorSize = 4
	ancillary := make([]byte, unix.CmsgSpace(descriptorSize*expectedCount))
	length, ancillaryLength, _, _, err := conn.ReadMsgUnix(message, ancillary)
	if err != nil {
		return 0, nil, err
	}
	for _, descriptor := range wire.ParseDescriptors(ancillary[:ancillaryLength]) {
		files = append(files, os.NewFile(uintptr(descriptor), "received descriptor"))
	}
	return length, files, nil
}

// Send writes one message.
func Send(conn net.Conn, message any) error {
	if err := json.NewEncoder(conn).Encode(message); err != nil {
		return fmt.Errorf("send a control message: %w", err)
	}
	return nil
}

// Receive reads one message.
func Receive(conn net.Conn, message any) error {
	const maxMessageSize = 16 << 20
	if err := json.NewDecoder(io.LimitReader(conn, maxMessageSize)).Decode(message); err != nil {
		return fmt.Errorf("receive a control message: %w", err)
	}
	return nil
}

type reply struct {
	Error string `json:"error,omitempty"`
}

// SendReply acknowledges a message, or reports why it was rejected.
func SendReply(conn net.Conn, failure error) {
	var message reply
	if failure != nil {
		message.Error = failure.Error()
	}
	_ = Send(conn, message) // the client that started the program does not wait
}

// ReceiveReply returns the error that SendReply was given.
func ReceiveReply(conn net.Conn) error {
	var message reply
	if err := Receive(conn, &message); err != nil {
		return err
	}
	if message.Error != "" {
		return errors.New(message.Error)
	}
	return nil
}
