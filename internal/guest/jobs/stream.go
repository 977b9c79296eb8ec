package jobs

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/berth/berth/internal/wire"
)

// maxReaderCount bounds the calls of wire.JobStream on one job.
const maxReaderCount = 64

// readerSet passes a job's output to its calls of wire.JobStream. Its zero value is empty.
type readerSet struct {
	mu sync.Mutex
	// readers is replaced on each change, so a writer may use it without the lock.
	readers []*outputReader
}

// outputReader is one call of wire.JobStream.
type outputReader struct {
	chunks chan outputChunk
	// ctx ends when the call does, or when the reader is disconnected for blocking a job's end.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

type outputChunk struct {
	channel wire.Channel
	data    []byte
}

func (s *readerSet) listReaders() []*outputReader {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.readers
}

func (s *readerSet) addReader(reader *outputReader) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.readers) >= maxReaderCount {
		return wire.Errorf(wire.TooLarge, "at most %d callers stream one job at once", maxReaderCount)
	}
	s.readers = append(slices.Clone(s.readers), reader)
	return nil
}

func (s *readerSet) removeReader(reader *outputReader) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readers = slices.DeleteFunc(slices.Clone(s.readers), func(other *outputReader) bool { return other == reader })
}

// broadcastWriter writes one channel of a run's output to the job's readers.
type broadcastWriter struct {
	readers *readerSet
	channel wire.Channel
	// terminating ends when the run has been told to end.
	terminating context.Context
}

// Write blocks while a reader does not read, as a pipe does. Once the run is terminating, it waits at most gracePeriod for each.
func (w broadcastWriter) Write(data []byte) (int, error) {
	readers := w.readers.listReaders()
	if len(readers) == 0 {
		return len(data), nil
	}
	chunk := outputChunk{w.channel, bytes.Clone(data)}
	for _, reader := range readers {
		select {
		case reader.chunks <- chunk:
			continue
		case <-reader.ctx.Done():
			continue
		case <-w.terminating.Done():
		}
		select {
		case reader.chunks <- chunk:
		case <-reader.ctx.Done():
		case <-time.After(gracePeriod):
			reader.cancel(wire.Errorf(wire.Failed, "the output is incomplete: it was not read for %v after the job was told to end", gracePeriod))
		}
	}
	return len(data), nil
}

// streamOutput answers wire.JobStream.
func (m *Manager) streamOutput(ctx context.Context, request wire.JobStreamRequest, stream *wire.Stream) (wire.JobStreamResult, error) {
	reader := &outputReader{chunks: make(chan outputChunk, 1)}
	reader.ctx, reader.cancel = context.WithCancelCause(ctx)
	defer reader.cancel(nil)
	j, notices, err := m.subscribeReader(ctx, request, reader)
	if err != nil {
		return wire.JobStreamResult{}, err
	}
	defer j.readers.removeReader(reader)
	message, _ := json.Marshal(j.snapshot()) // it has only strings, numbers and times
	if err := stream.Send(wire.Control, message); err != nil {
		return wire.JobStreamResult{}, err
	}
	writers := map[wire.Channel]io.Writer{wire.Data: stream.Writer(wire.Data), wire.Stderr: stream.Writer(wire.Stderr)}
	var maskers []*maskingWriter
	if request.Mask {
		for channel, writer := range writers {
			masker := newMaskingWriter(writer, m.Shells.Vars, j.env)
			maskers = append(maskers, masker)
			writers[channel] = masker
		}
	}
	if err := reader.copyChunks(writers, j.done); err != nil {
		return wire.JobStreamResult{}, err
	}
	for _, masker := range maskers {
		if err := masker.Flush(); err != nil {
			return wire.JobStreamResult{}, err
		}
	}
	return wire.JobStreamResult{Job: j.snapshot(), Notices: notices}, nil
}

// subscribeReader adds reader to the job that request names or describes.
func (m *Manager) subscribeReader(ctx context.Context, request wire.JobStreamRequest, reader *outputReader) (*job, []string, error) {
	if request.Start == nil {
		j, err := m.findJob(request.JobRef)
		if err != nil {
			return nil, nil, err
		}
		return j, nil, j.readers.addReader(reader)
	}
	if request.Start.Key != "" || request.Start.Restart {
		return nil, nil, wire.Errorf(wire.Invalid, "a job with a key or with restart must be started first, and streamed afterwards")
	}
	var j *job
	started, err := m.startJob(ctx, *request.Start, nil, func(created *job) {
		j = created
		j.readers.readers = []*outputReader{reader}
	})
	return j, started.Notices, err
}

// copyChunks writes each chunk to the writer of its channel, until done is closed and no chunk is left.
func (r *outputReader) copyChunks(writers map[wire.Channel]io.Writer, done <-chan struct{}) error {
	for r.ctx.Err() == nil {
		select {
		case chunk := <-r.chunks:
			if _, err := writers[chunk.channel].Write(chunk.data); err != nil {
				return err
			}
		case <-done:
			if len(r.chunks) == 0 {
				return context.Cause(r.ctx)
			}
		case <-r.ctx.Done():
		}
	}
	return context.Cause(r.ctx)
}
