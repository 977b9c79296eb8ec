package apply

import (
	"archive/tar"
	"fmt"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/wire/archive"
)

// The applier creates every name itself, in the archive's order, and a second goroutine fills the new files through their
// descriptors. So the two need no further ordering: a later entry may link to a file or replace it at any time.

// The queue is long enough to even out runs of large files, where the writer is slower, and of small ones, where the applier is.
const (
	bufferCount         = 32
	maxBatchChunkCount  = 24
	maxQueuedBatchCount = 32
	// maxOpenFileCount is above what the batches can hold, with the lower layers.
	maxOpenFileCount = 1000
)

// chunk is the next part of a file's content.
type chunk struct {
	fd     int
	header *tar.Header
	data   []byte
	offset int64
	isLast bool
}

type batch struct {
	chunks []chunk
	// releasedBuffer, if set, is free once chunks are written.
	releasedBuffer []byte
}

// contentWriter writes the content and the metadata of open files, and closes them. It owns the buffers that hold the content.
type contentWriter struct {
	pendingChunks []chunk
	batches       chan batch
	freeBuffers   chan []byte
	done          chan struct{}
	firstErr      atomic.Pointer[error]
}

func startContentWriter() *contentWriter {
	w := &contentWriter{
		batches: make(chan batch, maxQueuedBatchCount), freeBuffers: make(chan []byte, bufferCount), done: make(chan struct{}),
	}
	for range bufferCount {
		w.freeBuffers <- make([]byte, readBufferBytes)
	}
	go w.writeBatches()
	go growDescriptorTable()
	return w
}

// growDescriptorTable grows the table once, off the applier's path. Each doubling blocks a process with threads for milliseconds.
func growDescriptorTable() {
	if fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, maxOpenFileCount); err == nil {
		_ = unix.Close(fd)
	}
}

// queueChunk adds next to the current batch. The error is that of an earlier chunk.
func (w *contentWriter) queueChunk(next chunk) error {
	if w.pendingChunks = append(w.pendingChunks, next); len(w.pendingChunks) == maxBatchChunkCount {
		w.queueBatch(nil)
	}
	return w.getError()
}

func (w *contentWriter) queueBatch(releasedBuffer []byte) {
	w.batches <- batch{chunks: w.pendingChunks, releasedBuffer: releasedBuffer}
	w.pendingChunks = make([]chunk, 0, maxBatchChunkCount)
}

// swapBuffer returns a buffer that no chunk refers to, in exchange for usedBuffer, which may be nil.
func (w *contentWriter) swapBuffer(usedBuffer []byte) []byte {
	w.queueBatch(usedBuffer)
	return <-w.freeBuffers
}

// finish returns once every queued file is complete. After an error, files may stay open until the process exits.
func (w *contentWriter) finish() error {
	w.queueBatch(nil)
	close(w.batches)
	<-w.done
	return w.getError()
}

func (w *contentWriter) getError() error {
	if err := w.firstErr.Load(); err != nil {
		return *err
	}
	return nil
}

func (w *contentWriter) writeBatches() {
	defer close(w.done)
	for full := range w.batches {
		for _, next := range full.chunks {
			if err := next.write(); err != nil {
				w.firstErr.CompareAndSwap(nil, new(fmt.Errorf("write %.200q: %w", next.header.Name, err)))
			}
		}
		if full.releasedBuffer != nil {
			w.freeBuffers <- full.releasedBuffer
		}
	}
}

// write leaves a hole for each block of zeros, since the layers that engines exchange have their sparse files expanded.
func (c chunk) write() (err error) {
	endsInHole := false
	for start := 0; start < len(c.data); start += MaxWriteBytes {
		data := c.data[start:min(len(c.data), start+MaxWriteBytes)]
		if endsInHole, err = archive.WriteSparseAt(c.fd, data, c.offset+int64(start)); err != nil {
			return err
		}
	}
	if !c.isLast {
		return nil
	}
	if endsInHole {
		if err := unix.Ftruncate(c.fd, c.header.Size); err != nil {
			return err
		}
	}
	if err := setPermissions(c.fd, c.header); err != nil {
		return err
	}
	if err := archive.Futimens(c.fd, c.header.ModTime); err != nil {
		return err
	}
	return unix.Close(c.fd)
}
