// Package wire is the protocol between the host and the guest, and the only
// package that both import.
//
// One byte stream carries many calls. A call is a request, flow-controlled
// data in both directions, and one result. Requests and results are JSON, so
// that either side ignores fields it does not know; data is raw bytes.
//
// The framing is Berth's own, because one round trip on a new yamux or smux stream exceeds the latency target of a small read.
// The host does not trust the guest, so frame sizes are checked before allocation, and the guest cannot open calls.
//
// The stream is a unix socket if the kernel is shared, and otherwise the stdio of one `berth-guest relay`. During a call the
// client pings the guest, and queries the engine only if there is no reply, which detects a paused container.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// MaxData is the most data that one frame carries.
	MaxData = 128 << 10
	// MaxMessage is the largest encoded request or result.
	MaxMessage = 16 << 20

	// window is how much unread data a peer may have in flight for one call.
	window = 1 << 20
	// maxWindow is the size to which a receiver may grow the window.
	maxWindow  = 4 << 20
	headerSize = 9
	// minPooledSize is the payload size from which buffers are worth recycling.
	minPooledSize = 16 << 10
)

// ErrProtocol reports a peer that broke the protocol. The connection is closed.
var ErrProtocol = errors.New("protocol violation")

type frameKind uint8

// The values are part of the protocol: add new ones at the end.
const (
	kindOpen    frameKind = iota + 1 // method name, newline, request
	kindResult                       // ends a call with its result
	kindError                        // ends a call with an Error
	kindData                         // the main byte stream
	kindStderr                       // a second byte stream
	kindControl                      // one small message, never split
	kindEOF                          // the sender has no more data
	kindCredit                       // the receiver consumed this many bytes
	kindCancel                       // stop working, and still send the result
	kindReset                        // the caller has left
	kindPing
	kindPong
	kindPipePassed // the channel of the pipe that comes with this frame
	kindPipeRevoked
	kindPipeReleased
)

// frame is a kind byte, then a call id and a payload length as big-endian
// 32-bit integers, then the payload.
type frame struct {
	kind    frameKind
	id      uint32
	payload []byte
}

// getPayloadBounds gives the payload sizes that a kind allows.
func (k frameKind) getPayloadBounds() (minSize, maxSize uint32, known bool) {
	switch k {
	case kindOpen, kindResult, kindError:
		return 1, MaxMessage, true
	case kindData, kindStderr, kindControl:
		return 1, MaxData, true
	case kindPipePassed:
		return 1, 1, true
	case kindCredit:
		return 4, 4, true
	case kindEOF, kindCancel, kindReset, kindPing, kindPong, kindPipeRevoked, kindPipeReleased:
		return 0, 0, true
	}
	return 0, 0, false
}

func appendFrame(b []byte, f frame) []byte { return append(appendHeader(b, f), f.payload...) }

func appendHeader(b []byte, f frame) []byte {
	b = append(b, byte(f.kind))
	b = binary.BigEndian.AppendUint32(b, f.id)
	return binary.BigEndian.AppendUint32(b, uint32(len(f.payload)))
}

// readFrame checks the header before it allocates anything for the payload.
func readFrame(r io.Reader) (frame, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return frame{}, err
	}
	f := frame{kind: frameKind(header[0]), id: binary.BigEndian.Uint32(header[1:])}
	size := binary.BigEndian.Uint32(header[5:])
	if minSize, maxSize, known := f.kind.getPayloadBounds(); !known || size < minSize || size > maxSize {
		return frame{}, fmt.Errorf("%w: frame of kind %d and %d bytes", ErrProtocol, f.kind, size)
	}
	if size >= minPooledSize && size <= MaxData {
		f.payload = GetBuffer()[:size]
	} else {
		f.payload = make([]byte, size)
	}
	if _, err := io.ReadFull(r, f.payload); err != nil {
		return frame{}, err
	}
	return f, nil
}

var buffers sync.Pool

// GetBuffer returns a pooled buffer of MaxData bytes.
func GetBuffer() []byte {
	if buffer, isPooled := buffers.Get().(*[MaxData]byte); isPooled {
		return buffer[:]
	}
	return make([]byte, MaxData)
}

// ReleaseBufferPages returns the memory of the pool's unused buffers to the kernel, without a garbage collection.
func ReleaseBufferPages() {
	var released []*[MaxData]byte
	for item := buffers.Get(); item != nil; item = buffers.Get() {
		buffer := item.(*[MaxData]byte)
		_ = unix.Madvise(buffer[:], unix.MADV_DONTNEED) // it fails for a buffer that is not page-aligned
		released = append(released, buffer)
	}
	for _, buffer := range released {
		buffers.Put(buffer)
	}
}

// PutBuffer takes back a buffer from GetBuffer, and ignores any other.
func PutBuffer(b []byte) {
	if cap(b) == MaxData {
		buffers.Put((*[MaxData]byte)(b[:MaxData]))
	}
}
