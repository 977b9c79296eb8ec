package transfer

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/humanize"
	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/image/apply"
	"github.com/berth/berth/internal/wire"
)

// feedFunc writes a layer's uncompressed archive to pipe, which is the applier's input.
type feedFunc func(pipe *os.File) error

// copyLayer copies the uncompressed archive content to destination and to sum.
func copyLayer(destination io.Writer, content io.Reader, sum *digester) error {
	limited := io.LimitReader(content, image.MaxLayerBytes+1)
	_, err := io.CopyBuffer(io.MultiWriter(destination, sum), limited, make([]byte, copyBufferBytes))
	if err == nil && sum.byteCount > image.MaxLayerBytes {
		return wire.Errorf(wire.TooLarge, "it exceeds the limit of %s", humanize.FormatSize(image.MaxLayerBytes))
	}
	return err
}

// copyLayerThroughFile is copyLayer to both file and pipe. The pipe is filled from the file's pages, which copies nothing.
// The file is also a buffer without a bound, so the digest of large files is computed while the applier creates small ones.
func copyLayerThroughFile(pipe, file *os.File, content io.Reader, sum *digester) error {
	spool := &spoolWriter{file: file, hasGrown: make(chan struct{}, 1), senderDone: make(chan struct{})}
	go spool.runSender(pipe)
	err := copyLayer(spool, content, sum)
	close(spool.hasGrown)
	<-spool.senderDone
	if err != nil {
		return err
	}
	return spool.sendErr
}

// spoolWriter appends to a file, which runSender sends to a pipe.
type spoolWriter struct {
	file      *os.File
	byteCount atomic.Int64
	// hasGrown has a value if byteCount may be above what the sender has seen.
	hasGrown chan struct{}
	// senderDone is closed once sendErr is final.
	senderDone chan struct{}
	sendErr    error
}

func (w *spoolWriter) Write(data []byte) (int, error) {
	select {
	case <-w.senderDone:
		return 0, w.sendErr
	default:
	}
	for chunk := range slices.Chunk(data, apply.MaxWriteBytes) {
		if _, err := w.file.Write(chunk); err != nil {
			return 0, err
		}
	}
	w.byteCount.Add(int64(len(data)))
	select {
	case w.hasGrown <- struct{}{}:
	default:
	}
	return len(data), nil
}

// runSender returns after an error, or once hasGrown is closed and the whole file is sent.
func (w *spoolWriter) runSender(pipe *os.File) {
	defer close(w.senderDone)
	var sentBytes int64
	for range w.hasGrown {
		endOffset := w.byteCount.Load()
		if w.sendErr = sendFileRange(pipe, w.file, sentBytes, endOffset); w.sendErr != nil {
			return
		}
		sentBytes = endOffset
	}
}

// sendFileRange writes the bytes of file from offset to endOffset to pipe.
func sendFileRange(pipe, file *os.File, offset, endOffset int64) error {
	for offset < endOffset {
		count, err := unix.Sendfile(int(pipe.Fd()), int(file.Fd()), new(offset), int(endOffset-offset))
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err == nil && count == 0 {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return fmt.Errorf("send %s to the applier: %w", file.Name(), err)
		}
		offset += int64(count)
	}
	return nil
}
