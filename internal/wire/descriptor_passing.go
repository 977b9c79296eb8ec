package wire

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// Where host and guest share a kernel, the guest passes the host the pipe descriptor of a
// command that writes a lot. The host then reads it as it would its own child's,
// and the guest copies nothing. The guest revokes the pipe when the command
// ends; the host reads what is left in it, and releases it.

// MaxPipe is the most that a passed pipe may hold.
const MaxPipe = 1 << 20

// maxPassingFrames allows for a kindPipePassed and a kindPipeRevoked frame on each channel.
const maxPassingFrames = 4

// SendDescriptors writes message, which must not be empty, with descriptors.
func SendDescriptors(conn *net.UnixConn, message []byte, descriptors ...int) error {
	_, _, err := conn.WriteMsgUnix(message, syscall.UnixRights(descriptors...), nil)
	return err
}

// ParseDescriptors returns the descriptors in the ancillary data of a ReadMsgUnix.
func ParseDescriptors(ancillary []byte) (descriptors []int) {
	messages, _ := syscall.ParseSocketControlMessage(ancillary) // the kernel has written them
	for index := range messages {
		parsed, _ := syscall.ParseUnixRights(&messages[index]) // a message of another type has none
		descriptors = append(descriptors, parsed...)
	}
	return descriptors
}

// PipePasser is a Writer of a Stream.
type PipePasser interface {
	// PassPipe has the peer read a pipe in place of this writer's data, until ctx
	// ends or the peer declines. Nothing else may read the pipe meanwhile.
	PassPipe(ctx context.Context, pipe int)
}

// CanReceiveDescriptors reports whether calls on this connection can read passed pipes.
func (c *Conn) CanReceiveDescriptors() bool { return c.receiver != nil }

func (w channelWriter) PassPipe(ctx context.Context, pipe int) {
	s := w.stream
	pipeReleased := make(chan struct{})
	socket, ok := s.conn.transport.(*net.UnixConn)
	s.mu.Lock()
	if ok = ok && s.pipeReleased == nil && s.err == nil; ok { // one pipe at a time
		s.pipeReleased = pipeReleased
	}
	s.mu.Unlock()
	if !ok {
		return
	}
	encoded := appendFrame(nil, frame{kind: kindPipePassed, id: s.id, payload: []byte{byte(w.channel)}})
	_ = s.conn.withWriteLock(func() error { return SendDescriptors(socket, encoded, pipe) })
	defer context.AfterFunc(ctx, func() { _ = s.conn.write(frame{kind: kindPipeRevoked, id: s.id}) })()
	<-pipeReleased
}

// finishPipePassing unblocks PassPipe. It needs s.mu.
func (s *Stream) finishPipePassing() {
	if s.pipeReleased != nil {
		close(s.pipeReleased)
		s.pipeReleased = nil
	}
}

// descriptorReceiver reads a socket, and keeps the pipe that last came with its data.
type descriptorReceiver struct {
	socket *net.UnixConn
	oob    [32]byte
	pipe   *os.File
}

func (in *descriptorReceiver) Read(p []byte) (int, error) {
	n, oobSize, _, _, err := in.socket.ReadMsgUnix(p, in.oob[:])
	for _, fd := range ParseDescriptors(in.oob[:max(oobSize, 0)]) {
		_ = in.takePipe().Close()
		in.pipe = reopenPipe(fd)
		_ = syscall.Close(fd)
	}
	return max(n, 0), err
}

// takePipe returns nil if no pipe has come.
func (in *descriptorReceiver) takePipe() (pipe *os.File) {
	if in != nil {
		pipe = in.pipe
		in.pipe = nil
	}
	return pipe
}

// pipeCopier copies a passed pipe to the caller.
type pipeCopier struct {
	pipe *os.File
	done chan struct{}
}

// startPipeCopier starts copying the pipe that was passed. It ends the call if the writer
// fails. If no usable pipe came, the first read fails, which declines the pipe.
func (s *Stream) startPipeCopier(to io.Writer, writeMu *sync.Mutex) *pipeCopier {
	s.mu.Lock()
	pipe := s.receivedPipe
	s.receivedPipe = nil
	s.mu.Unlock()
	copier := &pipeCopier{pipe, make(chan struct{})}
	go func() {
		defer close(copier.done)
		buf := GetBuffer()
		defer PutBuffer(buf)
		deliver := func(n int) bool {
			writeMu.Lock()
			defer writeMu.Unlock()
			_, err := to.Write(buf[:n])
			if err != nil {
				s.end(nil, err)
			}
			return err == nil
		}
		if file, isFile := to.(*os.File); isFile {
			splice(pipe, file, writeMu)
		}
		n, err := pipe.Read(buf)
		for err == nil && deliver(n) {
			n, err = pipe.Read(buf)
		}
		if raw, rawErr := pipe.SyscallConn(); rawErr == nil && errors.Is(err, os.ErrDeadlineExceeded) {
			// Anything beyond one pipeful is from a child that outlives the command.
			_ = raw.Control(func(fd uintptr) {
				for left := MaxPipe; left > 0; left -= n {
					if n, _ = syscall.Read(int(fd), buf); n <= 0 || !deliver(n) {
						return
					}
				}
			})
		}
		_ = pipe.Close()
		_ = s.conn.write(frame{kind: kindPipeReleased, id: s.id})
	}()
	return copier
}

// drain waits until what was in the pipe has been delivered.
func (c *pipeCopier) drain() {
	if c != nil {
		_ = c.pipe.SetReadDeadline(time.Unix(1, 0))
		<-c.done
	}
}
