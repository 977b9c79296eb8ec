package inject

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

// The fields of a frame's first two bytes, from RFC 6455.
const (
	finalBit     = 0x80
	reservedBits = 0x70
	controlBit   = 0x08
	opcodeBits   = 0x0f
	maskedBit    = 0x80
	// length16 and length64 in the second byte mean that the length follows, in that many bits.
	length16 = 126
	length64 = 127
)

// maxFramePayload is the size above which a frame is passed on in fragments.
const maxFramePayload = 256 << 10

var errInvalidFrame = errors.New("the server sent an invalid WebSocket frame, or one that uses an extension")

// frameMasker masks the messages that a WebSocket server sends, also where a value spans fragments.
type frameMasker struct {
	source *bufio.Reader
	masker streamMasker
	// opcode is that of the next data frame to be sent. It is zero for a continuation.
	opcode byte
	// remainingBytes and isFinal describe the data frame that is being read.
	remainingBytes uint64
	isFinal        bool
}

// newWebSocketReader masks the frames in source.
func (p patternSet) newWebSocketReader(source io.Reader) io.Reader {
	frames := &frameMasker{source: bufio.NewReader(source), masker: streamMasker{patterns: p}}
	return &chunkReader{readChunk: func([]byte) ([]byte, error) { return frames.readFrame() }}
}

// readFrame returns the next frame to send.
func (f *frameMasker) readFrame() ([]byte, error) {
	if f.remainingBytes == 0 {
		flags, length, err := f.readHeader()
		if err != nil {
			return nil, err
		}
		if flags&controlBit != 0 {
			payload := make([]byte, length)
			if _, err := io.ReadFull(f.source, payload); err != nil {
				return nil, err
			}
			return encodeFrame(flags, []byte(f.masker.patterns.maskText(string(payload)))), nil
		}
		f.opcode = flags & opcodeBits
		f.isFinal = flags&finalBit != 0
		f.remainingBytes = length
	}
	payload := make([]byte, min(f.remainingBytes, maxFramePayload))
	if _, err := io.ReadFull(f.source, payload); err != nil {
		return nil, err
	}
	f.remainingBytes -= uint64(len(payload))
	flags := f.opcode
	f.opcode = 0
	endsMessage := f.isFinal && f.remainingBytes == 0
	if endsMessage {
		flags |= finalBit
	}
	return encodeFrame(flags, f.masker.maskChunk(payload, endsMessage)), nil
}

func (f *frameMasker) readHeader() (flags byte, length uint64, err error) {
	var header [2]byte
	if _, err := io.ReadFull(f.source, header[:]); err != nil {
		return 0, 0, err
	}
	flags = header[0]
	if flags&reservedBits != 0 || header[1]&maskedBit != 0 || flags&controlBit != 0 && header[1] >= length16 {
		return 0, 0, errInvalidFrame
	}
	var extended [8]byte
	switch header[1] {
	case length16:
		_, err = io.ReadFull(f.source, extended[6:])
	case length64:
		_, err = io.ReadFull(f.source, extended[:])
	default:
		extended[7] = header[1]
	}
	return flags, binary.BigEndian.Uint64(extended[:]), err
}

func encodeFrame(flags byte, payload []byte) []byte {
	var header []byte
	switch length := uint64(len(payload)); {
	case length < length16:
		header = []byte{flags, byte(length)}
	case length <= math.MaxUint16:
		header = binary.BigEndian.AppendUint16([]byte{flags, length16}, uint16(length))
	default:
		header = binary.BigEndian.AppendUint64([]byte{flags, length64}, length)
	}
	return append(header, payload...)
}
