package netconfig

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

func encodeAttribute(kind uint16, value []byte) []byte {
	length := unix.SizeofNlAttr + len(value)
	attribute := make([]byte, (length+unix.NLA_ALIGNTO-1)&^(unix.NLA_ALIGNTO-1))
	binary.NativeEndian.PutUint16(attribute, uint16(length)) //nolint:gosec // an attribute has a few hundred bytes
	binary.NativeEndian.PutUint16(attribute[2:], kind)
	copy(attribute[unix.SizeofNlAttr:], value)
	return attribute
}

func encodeNested(kind uint16, attributes ...[]byte) []byte {
	return encodeAttribute(kind|unix.NLA_F_NESTED, slices.Concat(attributes...))
}

func encodeString(kind uint16, value string) []byte {
	return encodeAttribute(kind, []byte(value+"\x00"))
}

// encodeUint32 uses network byte order, as netfilter does.
func encodeUint32(kind uint16, value uint32) []byte {
	return encodeAttribute(kind, binary.BigEndian.AppendUint32(nil, value))
}

func toNativeBytes(value uint32) []byte { return binary.NativeEndian.AppendUint32(nil, value) }

func toPortBytes(port uint16) []byte { return binary.BigEndian.AppendUint16(nil, port) }

func encodeMessage(kind, flags uint16, parts ...[]byte) []byte {
	message := slices.Concat(make([]byte, unix.SizeofNlMsghdr), slices.Concat(parts...))
	binary.NativeEndian.PutUint32(message, uint32(len(message))) //nolint:gosec // a message has a few hundred bytes
	binary.NativeEndian.PutUint16(message[4:], kind)
	binary.NativeEndian.PutUint16(message[6:], flags|unix.NLM_F_REQUEST)
	return message
}

func openSocket(domain, kind, protocol int) (int, error) {
	descriptor, err := unix.Socket(domain, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
	return descriptor, os.NewSyscallError("socket", err)
}

// sendMessages returns the error of the first message that fails. The kernel handles them during the write, and answers only a failure.
func sendMessages(socket int, messages ...[]byte) error {
	if _, err := unix.Write(socket, slices.Concat(messages...)); err != nil {
		return os.NewSyscallError("write", err)
	}
	reply := make([]byte, unix.SizeofNlMsghdr+4)
	_, err := unix.Read(socket, reply)
	if errors.Is(err, unix.EAGAIN) {
		return nil
	}
	if err != nil {
		return os.NewSyscallError("read", err)
	}
	return os.NewSyscallError("netlink", syscall.Errno(-binary.NativeEndian.Uint32(reply[unix.SizeofNlMsghdr:])))
}
