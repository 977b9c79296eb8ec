package wire

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
)

// spliceTarget is a transport to which the kernel can move a payload, so that this process copies nothing.
type spliceTarget interface {
	// prepareSplice returns the descriptor to which count bytes are about to be moved.
	prepareSplice(count int) (syscall.RawConn, error)
}

func (p *PipePair) prepareSplice(count int) (syscall.RawConn, error) {
	enlargeAtThreshold(p.Writer, &p.bytesWritten, count)
	return p.Writer.SyscallConn()
}

// IndirectSocket is a transport that leads to the guest through another process, so the guest can pass no descriptor over it.
type IndirectSocket struct{ *net.UnixConn }

func (s IndirectSocket) prepareSplice(int) (syscall.RawConn, error) { return s.SyscallConn() }

// SendFrom sends source on the Data channel, until its end. progress, which may be nil, gets the size of each piece.
// Behind an engine, whose processes need the CPU, it splices a regular file or a socket.
func (s *Stream) SendFrom(source io.Reader, progress func(size int)) error {
	buffer := GetBuffer()
	defer PutBuffer(buffer)
	var rawSource syscall.RawConn
	if _, isTarget := s.conn.transport.(spliceTarget); isTarget {
		rawSource = getSpliceSource(source)
	}
	for {
		var readErr, sendErr error
		size := min(countReadableBytes(rawSource), MaxData)
		if size > MaxData/2 { // a file in /sys claims the size of a page, which is no more than that
			sendErr = s.sendSpliced(source, rawSource, buffer[:size])
		} else {
			size, readErr = source.Read(buffer)
			sendErr = s.Send(Data, buffer[:size])
		}
		if sendErr == nil && size > 0 && progress != nil {
			progress(size)
		}
		if sendErr == nil && readErr == io.EOF { // a wrapped EOF is a failure
			return nil
		}
		if err := cmp.Or(sendErr, readErr); err != nil {
			return err
		}
	}
}

// getSpliceSource returns nil unless the bytes that source reports as readable can be read without waiting for another process.
func getSpliceSource(source io.Reader) (raw syscall.RawConn) {
	switch source := source.(type) {
	case *net.UnixConn:
		raw, _ = source.SyscallConn() // a read reports a closed one
	case *os.File:
		if info, err := source.Stat(); err == nil && info.Mode().IsRegular() {
			raw, _ = source.SyscallConn() // likewise
		}
	}
	return raw
}

// sendSpliced sends the next len(buffer) bytes of source as one frame. Those that the kernel does not move go through buffer.
func (s *Stream) sendSpliced(source io.Reader, rawSource syscall.RawConn, buffer []byte) error {
	if err := s.takeCredit(len(buffer)); err != nil {
		return err
	}
	transport := s.conn.transport
	var readErr error
	err := s.conn.withWriteLock(func() error {
		if _, err := transport.Write(appendHeader(nil, frame{kindData, s.id, buffer})); err != nil {
			return err
		}
		rest := buffer
		if target, err := transport.(spliceTarget).prepareSplice(len(buffer)); err == nil {
			rest = buffer[spliceBytes(target, rawSource, len(buffer)):]
		}
		if len(rest) == 0 {
			return nil
		}
		var n int
		n, readErr = io.ReadFull(source, rest)
		clear(rest[n:]) // the frame must be whole, and the caller abandons the call
		_, err := transport.Write(rest)
		return err
	})
	if errors.Is(readErr, io.EOF) || errors.Is(readErr, io.ErrUnexpectedEOF) {
		readErr = fmt.Errorf("the source shrank while it was read: %w", io.ErrUnexpectedEOF)
	}
	return cmp.Or(err, readErr)
}
